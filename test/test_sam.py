import multiprocessing
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from fractions import Fraction

import huggingface_hub
import numpy as np
import pytest
import torch

from ego_pose_ros import PoseTracker
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.virtual import VIEW_ANGLE, view_lookup, view_resamplers
from ego_pose_ros.mapping.sam import SamSegmenter, check_sam, hub_tensors
from ego_pose_ros.mapping.segmenter import open_segmenter

BASE = "facebook/sam-vit-base"


def test_importing_and_checking_leave_torch_alone():
    script = (
        "import sys; from ego_pose_ros.mapping.sam import check_sam; "
        f"check_sam('{BASE}'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("load", [check_sam, SamSegmenter])
def test_a_missing_library_names_the_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "segment_anything", None)
    with pytest.raises(InputError, match=r"needs segment_anything.*\[sam\]"):
        load(BASE)


@pytest.mark.parametrize("source", ["", "vit_b", "missing.pth", "facebook/sam2.1-hiera-tiny"])
def test_an_unknown_source_lists_the_known_ones(source):
    with pytest.raises(InputError, match=f"not a file or a known name.*{BASE}"):
        check_sam(source)


def test_a_download_that_was_cut_short_is_found_without_loading(tmp_path):
    path = tmp_path / "sam.pth"
    torch.save({"image_encoder.pos_embed": torch.zeros(768)}, path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        check_sam(str(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"model": Fraction(1, 3)}, "more than plain tensors"),
        ([1, 2], "does not hold the weights"),
        ({"fc.weight": torch.zeros(3)}, "does not hold the weights"),
        ({"image_encoder.pos_embed": torch.zeros(1, 64, 64, 384)}, "does not hold the weights"),
        ({"image_encoder.pos_embed": torch.zeros(1, 64, 64, 768)}, "does not hold the weights"),
    ],
)
def test_other_checkpoints_are_refused(content, cause, tmp_path):
    torch.save(content, tmp_path / "other.pth")
    with pytest.raises(InputError, match=cause):
        SamSegmenter(str(tmp_path / "other.pth"))


def test_a_failed_download_gives_its_cause(monkeypatch):
    def fail(*_):
        raise ConnectionError("no route\nto the hub")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(InputError, match=r"Hugging Face \(no route\).*checkpoint file"):
        SamSegmenter(BASE)


@pytest.mark.parametrize("wait", [True, False])
def test_a_killed_segmenter_is_reported_and_not_waited_for(rig, wait):
    pair, others = np.zeros((2, 64, 64, 3), np.uint8), set(multiprocessing.active_children())
    with open_segmenter("sam", BASE, rig, wait) as segmenter:
        (worker,) = set(multiprocessing.active_children()) - others
        worker.kill()
        with pytest.raises(InputError, match="memory runs out") if wait else nullcontext():
            while not segmenter.fault:
                segmenter.take(pair, None, print)
                segmenter.deliver()
        assert wait or "memory runs out" in segmenter.fault


def test_vit_b_finds_the_wearer(rig, frames, truth, tmp_path):
    """The hub's tensors, saved in the official layout, so that one run covers both sources."""
    try:
        huggingface_hub.hf_hub_download(BASE, "model.safetensors")
    except Exception as error:
        pytest.skip(f"{BASE} cannot be downloaded: {error}")
    checkpoint = tmp_path / "any name.pth"
    torch.save(hub_tensors(BASE), checkpoint)
    segment = SamSegmenter(str(checkpoint))
    checkpoint.unlink()

    frame = frames[truth["range_frames"][1]]
    body = PoseTracker(rig).step(frame.left, frame.right, frame.stamp).view
    left, right = view_resamplers(rig, 8 * body.masks.shape[1])
    # With no joint in the right view, only the left is encoded.
    body = replace(body, confidence=body.confidence * [[1], [0]])
    masks = segment(np.stack([left(frame.left), right(frame.right)]), body)
    assert (masks.shape[:2], masks.dtype) == ((2, len(left.covered)), bool)
    assert (masks[1, 4::8, 4::8] == body.masks[1]).all()

    rays = rig.lenses[0].scaled(0.25).rays(VIEW_ANGLE) @ rig.helmet_from_camera[0, :3, :3].T
    inside = np.isfinite(truth["scene_range"][1]) & (-rays[..., 2] > np.cos(VIEW_ANGLE))
    true = truth["body_mask"][1][inside]
    found = masks[0][view_lookup(rays[inside], masks.shape[1])]
    overlap = (found & true).sum() / (found | true).sum()
    assert overlap > 0.85
    assert (masks[0, 4::8, 4::8] != body.masks[0]).any()

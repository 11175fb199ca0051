"""Importing the authors' checkpoints, with random weights under their tensors' names."""

import json
import os

import numpy as np
import pytest
import torch
import unrealego_trees as trees
from PIL import Image

from ego_pose_ros import InputError, PoseTracker
from ego_pose_ros.networks.released import load_released
from ego_pose_ros.recordings.unrealego import open_sequence


@pytest.fixture(scope="module")
def checkpoints(shared, tmp_path_factory):
    torch.manual_seed(0)
    folder, states = tmp_path_factory.mktemp("released"), {}
    for line in (shared / "reference/unrealego2_checkpoint_tensors.tsv").read_text().splitlines():
        file, name, shape = line.split("\t")
        tensor = torch.randn(json.loads(shape))
        tensor = tensor / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.1 * tensor
        if tensor.ndim == 1 and name.endswith(("weight", "running_var")):
            tensor += 1
        states.setdefault(file, {})[f"_orig_mod.{name}"] = tensor
    for file, state in states.items():
        torch.save(state, folder / file)
    return folder / "best_net_HeatMap.pth", folder / "best_net_Pose.pth"


def test_tracking_an_import_gives_its_networks_output(
    checkpoints, cli, tmp_path, truth, rig, frames
):
    cli("import-model", *checkpoints, "--out", tmp_path / "model")
    folder = trees.write_set(tmp_path, truth, "2", 2, pictures=(rig, frames), size=384)
    maps = np.random.default_rng(0).integers(255, size=(2, 2, 64, 64), dtype=np.uint8)
    trees.write_depth(tmp_path, 1, *maps)
    cli(
        "track",
        folder,
        "--model",
        tmp_path / "model",
        "--no-mapping",
        "--predictions",
        tmp_path / "p",
    )
    found = json.loads(next((tmp_path / "p").rglob("frame_1.json")).read_text())

    sequence, (heatmaps, lifter) = open_sequence(folder), load_released(*checkpoints)
    pairs = [
        [Image.fromarray(sequence.image(i, s)).resize((256, 256)) for s in (0, 1)] for i in (0, 1)
    ]
    with torch.no_grad():
        heat, features = (p[None, [0, 0, 0, 0, 1]] for p in heatmaps(torch.tensor(np.array(pairs))))
        depth = (torch.tensor(maps).transpose(0, 1) / 127.5 - 1).expand(1, 5, -1, -1, -1, -1)
        expected, without = (
            100 * lifter.decode(heat, features.flatten(4), depth, torch.arange(5)[None] == n)[0, -1]
            for n in (4, 5)
        )
    np.testing.assert_allclose(list(found.values()), expected, atol=1e-4)
    assert (expected - without).abs().max() > 1e-3
    with pytest.raises(InputError, match="only UnrealEgo's rig"):
        PoseTracker(rig, tmp_path / "model")


def test_wrong_files_are_refused_and_no_code_in_them_runs(checkpoints, refusal, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Code()}, tmp_path / "code.pth")
    out = ["--out", tmp_path / "model"]
    assert "plain tensors" in refusal("import-model", tmp_path / "code.pth", checkpoints[1], *out)
    assert "then their best_net_Pose" in refusal("import-model", *checkpoints[::-1], *out)
    assert [path.name for path in tmp_path.iterdir()] == ["code.pth"]

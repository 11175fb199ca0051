import pickle
from dataclasses import fields

import cv2
import numpy as np
import pytest
import unrealego_trees as trees

from ego_pose_ros import InputError
from ego_pose_ros.files import write_arrays
from ego_pose_ros.geometry.derived_joints import complete
from ego_pose_ros.geometry.virtual import depth_rays, view_resamplers
from ego_pose_ros.simulation.clips import Clip
from ego_pose_ros.training.clip_sources import SimulatedClip
from ego_pose_ros.training.unrealego import read_split_clips


def clips_of(base, truth, kind, count, **options):
    trees.write_set(base, truth, kind, count, **options)
    return read_split_clips(trees.split_file(base, kind))


@pytest.mark.parametrize(("count", "clips"), [(1, 3), (10, 3), (24, 3), (31, 6)])
def test_clips_hold_every_frame_three_apart(tmp_path, truth, count, clips):
    numbers = np.array([clip.numbers for clip in clips_of(tmp_path, truth, "1", count)])
    assert numbers.shape == (clips, 8) and set(numbers.flat) == set(range(count))
    assert (np.diff(numbers)[numbers[:, :-1] > 0] == 3).all()


def test_labels_are_the_simulators_with_mappings_lag(tmp_path, truth):
    clip = pickle.loads(pickle.dumps(clips_of(tmp_path, truth, "2", 27)[3]))  # as for a loader
    labels, frames = clip.labels(), np.arange(3, 27, 3)
    assert labels.mapped and np.isnan(labels.scene_range).all()
    assert labels.baseline == pytest.approx(trees.BASELINE)
    np.testing.assert_allclose(labels.positions, truth["positions"][frames], atol=1e-6)
    poses = truth["map_from_helmet"][frames[:, None] - (0, 2, 3)]
    poses[..., :2, 3] -= truth["map_from_helmet"][3, :2, 3]
    np.testing.assert_allclose(labels.map_from_helmet, poses, atol=1e-5)
    assert [clip.view(frame, 1).image[128, 128, 0] for frame in range(8)] == frames.tolist()


@pytest.mark.parametrize("kind", ["2", "rw"])
def test_views_are_the_recordings_own_virtual_views(tmp_path, truth, rig, frames, kind):
    clip = clips_of(tmp_path, truth, kind, 2, pictures=(rig, frames), size=384)[2]
    for side, source in enumerate((frames[1].left, frames[1].right)):
        view, expected = clip.view(7, side), view_resamplers(rig, 256)[side](source)
        errors = [
            np.abs(np.roll(expected, shift, (0, 1)).astype(int) - view.image)[40:-40, 40:-40].mean()
            for shift in [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
        ]
        assert errors[0] < 3 and errors[0] == min(errors)
        assert not view.segmented and view.slots[128, 128] and not view.slots[0, 0]
        offsets = truth["positions"][1] - (0, (0.5 - side) * trees.BASELINE, 0)
        np.testing.assert_allclose(view.offsets[14:], offsets[14:], atol=1e-6)


def test_a_simulated_clip_of_the_same_frames_gives_the_same_view(tmp_path, truth):
    clip = clips_of(tmp_path, truth, "2", 8)[2]
    labels, view = clip.labels(), clip.view(6, 1)
    pictures = {"image_6_1": view.image[..., ::-1], "slots_6_1": view.slots}
    write_arrays(tmp_path / "c.npz", {k: cv2.imencode(".png", v)[1] for k, v in pictures.items()})
    stored = Clip(*(getattr(labels, field.name) for field in fields(Clip)))
    simulated = SimulatedClip(tmp_path / "c.npz", stored).view(6, 1)
    for key, value in (vars(view) | {"segmented": True}).items():
        np.testing.assert_allclose(getattr(simulated, key), value, atol=1e-6)


def test_what_the_real_set_lacks_is_derived(tmp_path, truth):
    labels = clips_of(tmp_path, truth, "rw", 2)[0].labels()
    assert np.isfinite(labels.positions).all()
    assert not labels.mapped and np.isfinite(labels.map_from_helmet).all()

    positions = truth["positions"].copy()
    positions[:, :4] = positions[:, 12:14] = np.nan
    errors = np.linalg.norm(complete(positions) - truth["positions"], axis=-1).mean(axis=0)
    assert errors[:4].max() < 0.04 and errors[12:14].max() < 0.1 and errors[14:].max() == 0


@pytest.mark.parametrize("meaning", ["range", "z", "inverse"])
def test_the_floor_gives_metashapes_depth_its_scale(tmp_path, truth, meaning):
    floor = truth["map_from_helmet"][0, 2]

    def ranges(rays):
        """A floor, with a table half way down under the rays that point well to the left."""
        heights = floor[3] + floor[1] * trees.BASELINE * np.array([0.5, -0.5])
        found = heights[:, None, None] / np.maximum(-rays @ floor[:3], 1e-3)
        return found * np.where(rays[..., 1] > 0.5, 0.5, 1)

    rays = trees.lens(128).rays()
    true = ranges(rays @ trees.DEVICE_FROM_HELMET)
    grey = {"range": 60 * true, "z": 90 * true * rays[..., 2], "inverse": 200 / true}[meaning]
    masks = np.stack([255 * (rays[..., 0] > -0.6)] * 2)
    trees.write_depth(tmp_path, 0, *np.clip([grey.round(), masks], 0, 255).astype(np.uint8))
    found = clips_of(tmp_path, truth, "2", 1)[0].labels().scene_range[0]
    if meaning == "inverse":
        assert np.isnan(found).all()
    else:
        known, sideways = np.isfinite(found), depth_rays(16)[..., 1]
        errors = np.abs(found / ranges(depth_rays(16)) - 1)
        assert known[:, sideways > 0.55].any() and not known[:, sideways < -0.65].any()
        assert known.sum() > 100 and np.percentile(errors[known], 90) < 0.04


def test_a_split_with_a_missing_label_or_lens_is_refused_at_once(tmp_path, truth):
    trees.write_set(tmp_path, truth, "rw", 3)
    next(tmp_path.glob("*left*.json")).unlink()
    with pytest.raises(InputError, match="lenses are in"):
        read_split_clips(tmp_path / "test.txt")
    next(tmp_path.rglob("frame_1.json")).unlink()
    with pytest.raises(InputError, match=r"frame_1\.json"):
        read_split_clips(tmp_path / "test.txt")

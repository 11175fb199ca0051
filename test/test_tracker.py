import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError, PoseTracker, Status
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import advance, rigid, twist_between
from ego_pose_ros.geometry.virtual import to_view
from ego_pose_ros.pose.manifest import SHIPPED
from ego_pose_ros.pose.model import Detections, providers
from ego_pose_ros.pose.window import Window
from ego_pose_ros.records import SceneDepth
from ego_pose_ros.training.export import to_onnx


@pytest.fixture
def tracker(rig):
    return PoseTracker(rig)


def track(tracker, frames):
    return [tracker.step(frame.left, frame.right, frame.stamp) for frame in frames]


def level_scene(stamp, twist=(0, 0, 0, 0, 0, 0)):
    pose = advance(np.array([0, 0, 1.6, 0, 0, 0]), 1)
    ranges = np.full((2, 64, 64), 2.0)
    return SceneDepth(stamp, "", ranges, ranges < 0, pose[2], 1, pose, pose, np.array(twist, float))


def test_joints_are_near_the_truth_and_sigma_is_of_their_size(tracker, frames, truth):
    poses = track(tracker, frames)
    errors = np.linalg.norm([pose.positions for pose in poses] - truth["positions"][:60], axis=-1)
    assert errors.mean() < 0.09
    assert 0.4 < np.sqrt(np.mean((errors / [pose.sigma for pose in poses]) ** 2)) < 2
    assert not any(pose.used_depth for pose in poses)


def test_a_second_pass_equals_the_first(tracker, frames):
    first, second = track(tracker, frames[:15]), track(tracker, frames[:15])
    np.testing.assert_array_equal([p.positions for p in first], [p.positions for p in second])


def test_each_frame_aims_the_next_unless_it_is_old_or_shows_nobody(tracker, rig, frames):
    images, black = (frames[20].left, frames[20].right), 0 * frames[20].left

    def joints(stamp):
        return tracker.look(*images, stamp).found.joints

    first = joints(0)
    assert np.abs(joints(0.04) - first).max() > 1e-3
    np.testing.assert_array_equal(joints(1), first)
    tracker.look(black, black, 1.04)
    np.testing.assert_array_equal(joints(1.08), first)
    tracker.reset()
    np.testing.assert_array_equal(joints(1.12), first)


def test_a_rig_turned_far_from_the_trunk_is_followed_within_a_few_frames(rig, frames, truth):
    turn = rigid(Rotation.from_euler("y", 40, degrees=True).as_matrix())
    turned = PoseTracker(Rig(rig.lenses, turn @ rig.helmet_from_camera))
    errors = [
        np.linalg.norm(pose.positions - true @ turn[:3, :3].T, axis=-1).mean()
        for pose, true in zip(track(turned, frames[:25]), truth["positions"], strict=False)
    ]
    assert np.mean(errors[5:]) < 0.1


def test_only_valid_depth_changes_the_pose(tracker, frames):
    def last_pose(scene):
        track(tracker, frames[:8])
        tracker.add_depth(scene)
        return track(tracker, frames[8:9])[0]

    scene = level_scene(frames[5].stamp)
    plain = track(tracker, frames[:9])[-1]
    for useless in (
        replace(scene, reason="lost"),
        replace(scene, stamp=99.0),
        replace(scene, twist=np.full(6, np.nan)),
    ):
        np.testing.assert_array_equal(last_pose(useless).positions, plain.positions)
    assert last_pose(scene).used_depth
    assert np.abs(last_pose(scene).positions - plain.positions).max() > 1e-3


@pytest.mark.parametrize("level", [0, 12, 128, 255])
def test_covered_lenses_give_no_joints(tracker, frames, level):
    noise = (
        np.random.default_rng(0)
        .normal(level, 6, frames[0].left.shape)
        .clip(0, 255)
        .astype(np.uint8)
    )
    track(tracker, frames[:2])
    pose = tracker.step(noise, noise, 1.0)
    assert pose.status is Status.LENS_COVERED
    assert np.isnan(pose.positions).all()
    assert tracker.step(frames[2].left, frames[2].right, 2.0).status is Status.TRACKING


@pytest.mark.parametrize("side", [0, 1])
def test_one_camera_is_enough_and_is_reported(tracker, frames, truth, side):
    for frame in frames[:20]:
        pair = [frame.left, frame.right]
        pair[side] = np.full_like(frame.left, 9)
        pose = tracker.step(*pair, frame.stamp)
    assert pose.status is Status.ONE_CAMERA
    assert not pose.view.confidence[side].any()
    assert np.linalg.norm(pose.positions - truth["positions"][19], axis=-1).mean() < 0.12


def test_scaled_images_give_the_same_pose(tracker, frames):
    pair = frames[0].left, frames[0].right
    expected = tracker.step(*pair, 0).positions
    for size in (384, 1022):
        found = tracker.step(*(cv2.resize(image, (size, size)) for image in pair), 0).positions
        assert np.median(np.linalg.norm(found - expected, axis=-1)) < 0.015


def test_a_gpu_is_preferred_only_when_asked_for_and_present():
    cpu, cuda = "CPUExecutionProvider", "CUDAExecutionProvider"
    assert providers("auto", ["TensorrtExecutionProvider", cuda, cpu]) == [cuda, cpu]
    assert providers("auto", ["AzureExecutionProvider", cpu]) == providers("cpu", [cuda]) == [cpu]
    with pytest.raises(InputError, match="auto or cpu"):
        providers("/dev/video0", [cpu])


def test_a_photographed_room_has_no_wearer(shared):
    pair = [cv2.imread(str(path)) for path in sorted((shared / "real/mynteye").glob("*.png"))]
    lens = Lens(752, 480, 366.0, 366.0, 376.0, 240.0)
    rig = Rig.from_stereo(lens, lens, rigid(np.eye(3), (-0.12, 0, 0)))
    assert PoseTracker(rig).step(*pair, 0).status is Status.NO_WEARER


def test_bad_images_and_stamps_are_refused(tracker, frames):
    left, right = frames[0].left, frames[0].right
    with pytest.raises(
        InputError, match="right camera: The image is 512x100, but the calibration is for 512x512"
    ):
        tracker.step(left, right[:100], 0)
    with pytest.raises(InputError, match="uint8"):
        tracker.step(left / 255, right, 0)
    with pytest.raises(InputError, match="stamp"):
        tracker.step(left, right, np.nan)


def test_a_missing_damaged_or_newer_model_is_an_error(rig, tmp_path):
    with pytest.raises(InputError, match="is not a model"):
        PoseTracker(rig, tmp_path / "model")
    model = shutil.copytree(SHIPPED / "default", tmp_path / "model")
    (model / "lifter.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"lifter\.onnx"):
        PoseTracker(rig, model)
    (model / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        PoseTracker(rig, model)


def filled_window(stamps):
    window = Window(0.1)
    for stamp in stamps:
        window.add_frame(
            stamp, Detections(np.zeros((2, 22, 6)), np.full((2, 1), stamp), np.zeros(0))
        )
    return window


@pytest.mark.parametrize("fps", [15, 25, 90])
def test_the_window_spans_the_same_time_at_any_rate(fps):
    chosen = filled_window(np.arange(2 * fps + 1) / fps).lifter_input().features[0, :, 0, 0]
    np.testing.assert_allclose(chosen, [1.52, 1.64, 1.76, 1.88, 2.0], atol=0.51 / fps)


def test_the_floor_is_carried_forward_but_not_for_long():
    window = filled_window([0.0, 0.04, 0.08, 0.12])
    later = advance(np.array([0, 0, -0.1, 0, 0.3, 0]), 1)  # 10 cm lower, and nodding
    window.add_scene(level_scene(0.0, twist_between(np.eye(4), later, 0.12)))
    np.testing.assert_allclose(
        window.lifter_input().floor[0], (-np.sin(0.3), 0, np.cos(0.3), 1.5), atol=1e-6
    )
    assert window.lifter_input().depth_valid.tolist() == [[True, True, True, True, False]]

    stale = filled_window([0.0, 0.4])
    stale.add_scene(level_scene(0.0))
    assert not stale.lifter_input().floor.any()
    assert not stale.lifter_input().depth_valid.any()


class Unaimed(torch.nn.Module):
    """A detector as in formats 1 and 2, that always finds the same joints."""

    def __init__(self, found):
        super().__init__()
        joints = np.concatenate([to_view(found.joints[..., :3]), found.joints[..., 3:]], -1)
        self.outputs = [joints, found.features, found.mask_logits, np.zeros((2, 22, 24, 24))]

    def forward(self, views):
        nothing = 0 * views.float().mean()
        return tuple(torch.from_numpy(np.float32(output)) + nothing for output in self.outputs)


@pytest.mark.parametrize(("version", "outputs"), [(1, 3), (2, 4)])
def test_models_of_earlier_formats_still_track(tracker, rig, frames, tmp_path, version, outputs):
    """Their detectors take virtual views and give view coordinates. The first has no heatmaps."""
    images = frames[0].left, 0 * frames[0].right  # one camera, so that no wrists are matched
    sight = tracker.look(*images, 0)
    sight.found.descriptors[:] = 0  # which those detectors lack
    views = {"views": np.zeros((2, 192, 192, 3), np.uint8)}
    detector = to_onnx(Unaimed(sight.found), views, ["joints", "features", "mask", "heatmaps"])
    del detector.graph.output[outputs:]
    (tmp_path / "detector.onnx").write_bytes(detector.SerializeToString())
    shutil.copy(SHIPPED / "default/lifter.onnx", tmp_path)
    (tmp_path / "model.json").write_text(f'{{"format_version": {version}, "detector_steps": 6}}')
    old = PoseTracker(rig, tmp_path).step(*images, 0)
    np.testing.assert_allclose(old.positions, tracker.follow(sight).positions, atol=2e-3)

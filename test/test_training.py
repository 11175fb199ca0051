import copy
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import safetensors.torch
import torch

from ego_pose_ros import PoseTracker
from ego_pose_ros.geometry.aim import Aimed
from ego_pose_ros.geometry.dense_range import dense_range
from ego_pose_ros.geometry.skeleton import WRISTS
from ego_pose_ros.geometry.transforms import apply, invert, rigid, twist_between
from ego_pose_ros.geometry.virtual import to_view, view_lookup
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.networks.prior import steady
from ego_pose_ros.pose.manifest import SHIPPED
from ego_pose_ros.pose.model import Detections, DetectorSession, LifterInput, Model, blind
from ego_pose_ros.pose.window import Window
from ego_pose_ros.records import SceneDepth
from ego_pose_ros.simulation.clips import carried_forward
from ego_pose_ros.training.augmentation import Remount
from ego_pose_ros.training.designs import choose
from ego_pose_ros.training.flaws import spoiled
from ego_pose_ros.training.paths import path_to
from ego_pose_ros.training.precision import mixed_precision
from ego_pose_ros.training.recipe import as_started
from ego_pose_ros.training.weights import WEIGHTS_FILE, load_weights
from ego_pose_ros.training.windows import mirrored


@pytest.fixture(scope="module")
def networks():
    return networks_of(SHIPPED / "default")


def networks_of(model):
    lifter = as_started(choose(["default"])[0], model).build(Detector)
    pair = torch.nn.ModuleDict({"detector": Detector(imagenet=False), "lifter": lifter})
    for name, network in pair.items():
        load_weights(name, network, model)
    return pair.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def views(rig, frames):
    return PoseTracker(rig).virtual_views(frames[0].left, frames[0].right)


@pytest.fixture
def window(views):
    return window_of(views)


def window_of(views):
    detect, window = (
        DetectorSession(SHIPPED / "default/detector.onnx", 1),
        Window(0.11, heatmaps=True),
    )
    window.add_frame(0, detect(views), views)
    return window.lifter_input()


def aimed(views):
    sides = Aimed(np.eye(3)), Aimed(np.eye(3), mirror=True)
    pictures = [side(view) for side, view in zip(sides, views, strict=True)]
    return torch.tensor(np.array(pictures)), torch.tensor(np.array([side.rays for side in sides]))


def lift(networks, window):
    return networks["lifter"](*map(torch.from_numpy, window[:9]))[0][0].numpy()


def test_the_shipped_onnx_files_are_the_shipped_weights(networks, views, window):
    model = Model(None, 1)
    joints = networks["detector"].pair(*(part[None] for part in aimed(views))).joints[0].numpy()
    assert np.median(np.abs(joints - model.detect(views).joints)[..., :3]) < 0.02
    assert np.abs(lift(networks, window) - model.lift(window)[0]).mean() < 2e-3


def test_a_mirrored_window_is_that_of_the_mirrored_pictures(views, monkeypatch):
    # Sampling in a mirror rounds a few pixels the other way, and int8 would magnify that.
    plain, draw = Aimed(np.eye(3)), Aimed.__call__

    def exactly(side, view):
        return draw(plain, view if np.array_equal(side.rays, plain.rays) else view[:, ::-1].copy())

    monkeypatch.setattr(Aimed, "__call__", exactly)
    window, flipped = window_of(views), views[::-1, :, ::-1].copy()
    ranges = [dense_range(v, 0.11, 24) for v in (views, flipped)]
    found = mirrored(LifterInput(*(part[0] for part in window[:-1]), ranges[0]))
    assert np.median(np.abs(found.stereo_range - ranges[1])) < 0.02
    for part, expected in zip(found[:-1], window_of(flipped)[:-1], strict=True):
        np.testing.assert_allclose(part, expected[0], atol=1e-4)


def test_a_sure_match_draws_its_own_wrist_along_the_ray(networks, rig, frames):
    """A match also tells of the wearer's size, so the other wrist follows: in some frames, far."""
    tracker, ranges = PoseTracker(rig), []
    for frame in frames[::6]:
        window = window_of(tracker.virtual_views(frame.left, frame.right))
        for wrist, correction in product((0, 1), (-0.1, 0.1)):
            matches = window.wrist_matches.copy()
            matches[..., wrist, :] = (correction, 0.95)
            positions = lift(networks, window._replace(wrist_matches=matches))
            ranges.append(np.linalg.norm(positions[WRISTS], axis=-1))
    moved = np.diff(np.reshape(ranges, (-1, 2, 2, 2)), axis=2)[:, :, 0]  # frame, matched, moved
    own, other = moved[:, [0, 1], [0, 1]], moved[:, [0, 1], [1, 0]]
    assert (own.mean(axis=0) > 0.02).all() and np.abs(other).mean() < 0.7 * own.mean()


@pytest.fixture(scope="module")
def format_3(tmp_path_factory):
    """Release 0.3.1's default model."""
    folder = tmp_path_factory.mktemp("format_3")
    for name in ("model.json", "detector.onnx", "lifter.onnx", WEIGHTS_FILE):
        command = ["git", "show", f"3dd7549:ego_pose_ros/models/default/{name}"]
        shown = subprocess.run(command, cwd=SHIPPED, capture_output=True)
        if shown.returncode:
            pytest.skip("needs the repository's history")
        (folder / name).write_bytes(shown.stdout)
    return folder


def test_a_model_of_format_3_tracks_and_loads_into_todays_networks(format_3, views, truth):
    networks, model, window = networks_of(format_3), Model(format_3, 1), Window(0.11)
    found = model.detect(views, model.detect(views))
    window.add_frame(0, found, views)
    positions = model.lift(window.lifter_input())[0]
    assert np.linalg.norm(positions - truth["positions"][0], axis=-1).mean() < 0.12
    described = window.lifter_input()._replace(descriptors=np.ones((1, 2, 22, 16), np.float32))
    assert np.abs(lift(networks, described) - positions).mean() < 2e-3
    joints = networks["detector"].pair(*(part[None] for part in aimed(views))).joints[0].numpy()
    assert np.median(np.abs(joints - model.detect(views).joints)[..., :3]) < 0.02


def test_weights_of_format_1_load_and_matches_then_change_nothing(format_3, window, tmp_path):
    state = safetensors.torch.load_file(format_3 / WEIGHTS_FILE)
    old = {key: value for key, value in state.items() if "use_matches" not in key}
    safetensors.torch.save_file(old, tmp_path / WEIGHTS_FILE)
    (tmp_path / "model.json").write_text('{"format_version": 1}')
    networks = networks_of(tmp_path)
    without = window._replace(wrist_matches=0 * window.wrist_matches)
    np.testing.assert_array_equal(*(lift(networks, w) for w in (window, without)))


def flawless(count):
    joints = torch.rand(count, 5, 2, 22, 6)
    joints[..., :3] /= joints[..., :3].norm(dim=-1, keepdim=True)
    return {
        "joints": joints,
        "features": torch.ones(count, 5, 2, 8),
        "scene_range": torch.ones(count, 5, 2, 16, 16),
        "depth_valid": torch.ones(count, 5, dtype=torch.bool),
        "floor": torch.tensor([0, 0, 1, 1.5]).repeat(count, 1),
        "now_from_past": torch.eye(3, 4).repeat(count, 8, 1, 1),
        "baseline": torch.full((count,), 0.1),
        "wrist_matches": torch.ones(count, 5, 2, 2, 2),
        "descriptors": torch.ones(count, 2, 22, 16),
    }


def test_a_dead_camera_in_training_is_one_in_use():
    torch.manual_seed(0)
    batch = spoiled(flawless(1) | {"dead": torch.tensor([[False, True]])})
    parts = batch["joints"][0, -1], batch["features"][0, -1], batch["descriptors"][0]
    joints, features, descriptors = (part.numpy().copy() for part in parts)
    blind(Detections(joints, features, None, None, descriptors), 1)
    for part, expected in zip(parts, (joints, features, descriptors), strict=True):
        np.testing.assert_array_equal(part, expected)
    assert features[0].any() and descriptors[0].any()
    assert not any(batch[key].any() for key in ("wrist_matches", "floor", "depth_valid"))


def test_mapping_fails_as_a_whole_and_is_mostly_near_the_truth():
    torch.manual_seed(0)
    batch = spoiled(flawless(500))
    mapped = batch["floor"].any(1)
    assert 0.65 < mapped.float().mean() < 0.85
    assert not any(batch[key][~mapped].any() for key in ("now_from_past", "depth_valid"))
    assert not batch["scene_range"][~batch["depth_valid"]].any()
    errors = (batch["floor"][mapped, 3] - 1.5).abs()
    assert errors.median() < 0.02 and errors.max() > 0.06


def test_scaling_sigma_leaves_the_joints(networks, window):
    lifter, inputs = copy.deepcopy(networks["lifter"]), list(map(torch.from_numpy, window[:9]))
    positions, sigma = lifter(*inputs)
    lifter.scale_sigma(1.5)
    torch.testing.assert_close(lifter(*inputs), (positions, 1.5 * sigma))


def test_the_padding_mask_hides_depth_and_only_then(networks, window):
    changed = window._replace(scene_range=window.scene_range + 1)
    np.testing.assert_array_equal(lift(networks, changed), lift(networks, window))
    window.depth_valid[0, 2] = True
    assert np.abs(lift(networks, changed) - lift(networks, window)).max() > 1e-5


def test_the_tracker_and_training_describe_the_same_path(truth):
    poses, window = truth["map_from_helmet"], Window(0.1)
    for index in range(41):
        window.add_frame(index / 25, Detections(np.zeros((2, 22, 6)), np.zeros((2, 1)), None))
        if 0 < index <= 38:
            window.add_scene(
                replace(
                    SceneDepth.invalid(index / 25, ""),
                    floor=poses[index, 2],
                    odom_from_helmet=rigid(np.eye(3), (5, 0, 1)) @ poses[index],
                    twist=twist_between(poses[index - 1], poses[index], 1 / 25),
                )
            )
    assumed, live = carried_forward(poses[[40, 38, 37]]), window.lifter_input()
    np.testing.assert_allclose(live.floor[0], assumed[2], atol=1e-5)
    np.testing.assert_allclose(live.now_from_past[0], path_to(assumed, poses[19:41:3]), atol=1e-5)


def test_a_planted_foot_stands_still_in_the_body_frame_and_hidden_legs_have_no_effect(
    networks, truth
):
    poses, points = truth["map_from_helmet"][19:41:3], truth["positions"][28:41:3].copy()
    points[:, -1] = apply(invert(poses[3:]), np.array([[1.0, 0.5, 0]]))[:, 0]
    parts = points, path_to(poses[-1], poses), poses[-1, 2].astype(np.float32)
    window = steady(*(torch.from_numpy(part)[None] for part in parts))
    assert np.ptp(window.points[0, :, -1].numpy(), axis=0).max() < 1e-5
    assert window.points[0, 0, -1, 2] == pytest.approx(-poses[-1, 2, 3], abs=1e-5)

    moved = window._replace(points=window.points + (torch.arange(22) == 21)[:, None])
    for seen in (False, True):
        first, second = (
            networks["lifter"].prior(w, torch.full((1, 5, 22), seen))[0] for w in (window, moved)
        )
        assert torch.equal(first, second) != seen


@pytest.mark.parametrize("remount", [Remount(3, -6, 6), Remount(0, 4, -3, mirror=True)])
def test_remounting_moves_pixels_and_labels_alike(remount):
    direction, image = np.array([0.3, 0.5, -0.8]), np.zeros((256, 256), np.float32)
    image[view_lookup(direction, 256)] = 1
    found = np.unravel_index(remount.redraw(image, 192).argmax(), (192, 192))[::-1]
    np.testing.assert_allclose(
        found, (to_view(remount.matrix @ direction) + 1) * 192 / 2 - 0.5, atol=1
    )


def test_mixed_precision_keeps_the_detectors_gradient(networks, views):
    detector, gradients = copy.deepcopy(networks["detector"]).requires_grad_(True), []
    for convolutional in (False, True):
        with mixed_precision(torch.device("cpu"), convolutional):
            found = detector(aimed(views)[0])
        depthwise = detector.middle[1][0].weight
        gradients += torch.autograd.grad(found.rays[..., :2].sum(), depthwise)
    assert torch.cosine_similarity(*(g.flatten() for g in gradients), dim=0) > 0.98

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError, PoseTracker, SceneMapper
from ego_pose_ros.evaluation.scenes import score_scenes
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import advance, apply, invert, rigid
from ego_pose_ros.geometry.virtual import depth_rays, virtual_rig
from ego_pose_ros.mapping.features import FeatureTracker
from ego_pose_ros.mapping.solver import Keyframe, Solver
from ego_pose_ros.records import SceneDepth


@pytest.fixture(scope="module")
def views(rig, frames):
    tracker = PoseTracker(rig)
    return [tracker.step(frame.left, frame.right, frame.stamp).view for frame in frames]


@pytest.fixture(scope="module")
def scenes(rig, frames, views):
    mapper = SceneMapper(rig)
    return [
        mapper.step(frame.left, frame.right, view)
        for frame, view in zip(frames, views, strict=True)
    ]


def test_the_path_is_metric_and_level(scenes, truth):
    valid = [index for index, scene in enumerate(scenes) if scene.valid]
    assert len(valid) >= 57
    found, true = (
        np.array([scenes[i].map_from_helmet for i in valid]),
        truth["map_from_helmet"][valid],
    )
    paths = [poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (found, true)]
    assert np.ptp(paths[1], axis=0).max() > 0.5
    assert Rotation.align_vectors(*paths)[1] / np.sqrt(len(valid)) < 0.01
    np.testing.assert_allclose(found[:, 2], true[:, 2], atol=0.03)


def test_depth_matches_the_room_also_behind_the_body(rig, scenes, truth):
    pixels = rig.lenses[0].scaled(0.25).project(depth_rays() @ rig.helmet_from_camera[0, :3, :3])
    pixels = np.nan_to_num(pixels, nan=-9).astype(np.float32)
    true, hidden = (
        cv2.remap(truth[key][11].astype(np.float32), pixels, None, cv2.INTER_NEAREST)
        for key in ("scene_range", "body_mask")
    )
    scene = scenes[truth["range_frames"][11]]
    found = scene.range[0]
    for region in ((true > 0) & (true < 3) & (hidden == flag) for flag in (0, 1)):
        assert np.isfinite(found[region]).mean() > 0.6
        assert np.nanmedian(np.abs(found[region] / true[region] - 1)) < 0.025
    assert scene.filled[0][hidden == 1].mean() > 2 * scene.filled[0][hidden == 0].mean()
    filled = depth_rays()[scene.filled[0]] * found[scene.filled[0], None] + (0, rig.baseline / 2, 0)
    np.testing.assert_allclose(apply(scene.map_from_helmet, filled)[:, 2], 0, atol=1e-4)


def remapped(rig, frames, views, dark=(), order=range(60)):
    mapper, black = SceneMapper(rig), np.zeros_like(frames[0].left)
    return mapper, [
        mapper.step(*((black, black) if i in dark else (frames[i].left, frames[i].right)), views[i])
        for i in order
    ]


def test_after_darkness_it_returns_to_the_same_map_without_a_jump_in_odom(
    rig, frames, views, scenes
):
    again = remapped(rig, frames, views, dark=range(20, 35))[1]
    assert again[19].valid
    assert all(scene.reason and np.isnan(scene.range).all() for scene in again[20:35])
    resumed = next(index for index in range(35, 42) if again[index].valid)
    assert again[-1].map_number == again[19].map_number == 1
    np.testing.assert_allclose(again[-1].map_from_helmet, scenes[-1].map_from_helmet, atol=0.05)
    moved = (invert(again[19].odom_from_helmet) @ again[resumed].odom_from_helmet)[:3, 3]
    assert (
        np.linalg.norm(moved)
        < 0.25
        < np.linalg.norm((again[resumed].map_from_helmet - again[19].map_from_helmet)[:3, 3])
    )


def test_an_unknown_place_begins_a_new_map(rig, frames, views):
    mapper, scenes = remapped(rig, frames, views, order=range(10))
    for frame, view in zip(frames[40:50], views[40:50], strict=True):
        scenes.append(mapper.step(255 - frame.left, 255 - frame.right, view))
    assert (scenes[9].map_number, scenes[-1].map_number) == (1, 2)


def test_dropped_and_repeated_frames_keep_the_map(rig, frames, views, scenes):
    order = [*range(8), 7, *(i for i in range(8, 60) if i % 7 not in (0, 1, 4))]
    again = remapped(rig, frames, views, order=order)[1]
    assert [scene.reason for scene in again[4:] if not scene.valid] == ["the stamp repeats"]
    np.testing.assert_allclose(again[-1].map_from_helmet, scenes[59].map_from_helmet, atol=0.04)


def test_a_sudden_turn_is_found(rig, frames):
    turn = Rotation.from_euler("xyz", (4, -9, 12), degrees=True).as_matrix()
    turned = Rig(rig.lenses, rigid(turn) @ rig.helmet_from_camera)
    greys, masks = [cv2.cvtColor(frames[0].left, cv2.COLOR_RGB2GRAY)] * 2, np.zeros((2, 8, 8), bool)
    old, new = (FeatureTracker(mount).prepare(greys, masks)[0] for mount in (rig, turned))
    found = FeatureTracker(rig).search_turn(old, new, np.eye(3))
    assert Rotation.from_matrix(found.T @ turn).magnitude() < np.radians(4.5)


def test_a_stamp_that_goes_back_begins_a_new_map(rig, frames, views, scenes):
    again = remapped(rig, frames, views, order=[*range(15), *range(15)])[1]
    assert again[-1].map_number == 2
    np.testing.assert_allclose(again[-1].map_from_helmet, scenes[14].map_from_helmet, atol=1e-6)


def test_scores_have_known_values(rig, truth):
    poses = rigid(np.eye(3), (3, 0, 0.01)) @ truth["map_from_helmet"]
    poses[:, 0, 3] += 0.004 * (-1) ** np.arange(150)
    pixels = rig.lenses[0].scaled(0.25).project(depth_rays() @ rig.helmet_from_camera[0, :3, :3])
    scenes = [SceneDepth.invalid(0, "lost")] * 150
    for index in range(30, 150):
        ranges = truth["scene_range"][index // 5].astype(np.float32)
        ranges = cv2.remap(ranges, np.nan_to_num(pixels).astype(np.float32), None, cv2.INTER_LINEAR)
        factor = 1.2 if index < 60 else 1.02
        scenes[index] = replace(
            scenes[index], reason="", range=factor * ranges[None], map_from_helmet=poses[index]
        )
    scores = score_scenes(scenes, rig, truth)
    found = scores.valid_percent, scores.path_mm, scores.height_mm, scores.range_percent
    assert found == pytest.approx((80, 4, 10, 2), abs=0.05)
    assert (scores.wrong_frames_percent, scores.covered_percent) == (25, 100)
    with pytest.raises(InputError, match="length"):
        score_scenes(scenes[:60], rig, truth)


def test_a_masked_scene_cannot_be_mapped(rig, frames, views):
    mapper = SceneMapper(rig)
    for frame, view in zip(frames[:12], views, strict=False):
        assert not mapper.step(
            frame.left, frame.right, replace(view, masks=np.ones_like(view.masks))
        ).valid


def test_bundle_adjustment_restores_the_baselines_scale():
    rig, rng = virtual_rig(0.12, 384), np.random.default_rng(0)
    points = rng.uniform((-1.2, -1.2, -1.8), (1.2, 1.2, -1.0), (80, 3))
    poses = [advance(np.array([1.0, 0.2, 0, 0.1, 0, 0.5]), 0.2 * step) for step in range(3)]
    keyframes = [
        Keyframe(
            rigid(pose[:3, :3], 1.05 * pose[:3, 3]),
            np.arange(80),
            rig.project(apply(invert(pose), points)),
        )
        for pose in poses
    ]
    solver = Solver(rig)
    refined = solver.adjust(keyframes, solver.adjust(keyframes, 1.05 * points))
    np.testing.assert_allclose(refined, points, atol=2e-3)
    np.testing.assert_allclose(keyframes[2].world_from_helmet, poses[2], atol=1e-3)

    pixels = keyframes[2].pixels.copy()
    pixels[0, :10] += 9
    pose, inliers = solver.locate(points, pixels)
    np.testing.assert_allclose(pose, poses[2], atol=1e-4)
    assert inliers.sum(axis=1).tolist() == [70, 80]

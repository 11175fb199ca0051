from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ego_pose_ros import PoseTracker, SceneMapper
from ego_pose_ros.geometry.stereo import grid_rays, range_towards
from ego_pose_ros.geometry.transforms import advance, apply, invert, rigid
from ego_pose_ros.geometry.virtual import depth_rays, virtual_rig
from ego_pose_ros.mapping.floor import Floor
from ego_pose_ros.mapping.solver import Keyframe, Solver
from ego_pose_ros.mapping.surface import Surface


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
    assert len(valid) >= 50
    found, true = (
        np.array([scenes[i].map_from_helmet for i in valid]),
        truth["map_from_helmet"][valid],
    )
    paths = [poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (found, true)]
    assert np.ptp(paths[1], axis=0).max() > 0.5
    assert Rotation.align_vectors(*paths)[1] / np.sqrt(len(valid)) < 0.02
    np.testing.assert_allclose(found[:, 2], true[:, 2], atol=0.05)


def test_depth_matches_the_room_also_behind_the_body(rig, scenes, truth):
    pixels = rig.lenses[0].scaled(0.25).project(depth_rays() @ rig.helmet_from_camera[0, :3, :3])
    pixels = np.nan_to_num(pixels, nan=-9).astype(np.float32)
    true, hidden = (
        cv2.remap(truth[key][11].astype(np.float32), pixels, None, cv2.INTER_NEAREST)
        for key in ("scene_range", "body_mask")
    )
    found = scenes[truth["range_frames"][11]].range[0]
    for region in ((true > 0) & (true < 3) & (hidden == flag) for flag in (0, 1)):
        assert np.isfinite(found[region]).mean() > 0.35
        assert np.nanmedian(np.abs(found[region] / true[region] - 1)) < 0.04


def test_darkness_is_invalid_and_mapping_recovers_without_a_jump_in_odom(rig, frames, views):
    mapper, black, scenes = SceneMapper(rig), np.zeros_like(frames[0].left), []
    for index, (frame, view) in enumerate(zip(frames, views, strict=True)):
        images = (black, black) if 20 <= index < 35 else (frame.left, frame.right)
        scenes.append(mapper.step(*images, view))
    assert scenes[19].valid
    assert all(scene.reason and np.isnan(scene.range).all() for scene in scenes[20:35])
    resumed = next(scene for scene in scenes[35:] if scene.valid)
    assert (
        np.linalg.norm((invert(scenes[19].odom_from_helmet) @ resumed.odom_from_helmet)[:3, 3])
        < 0.5
    )


def test_a_stamp_that_goes_back_begins_a_new_map(rig, frames, views, scenes):
    mapper = SceneMapper(rig)
    for _ in range(2):
        again = [
            mapper.step(f.left, f.right, view) for f, view in zip(frames[:15], views, strict=False)
        ]
    np.testing.assert_allclose(again[14].map_from_helmet, scenes[14].map_from_helmet, atol=1e-6)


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


def test_the_floor_is_found_under_a_larger_table():
    rng = np.random.default_rng(0)
    levels = [
        rng.uniform((-1, -1, z - 0.01), (1, 1, z + 0.01), (n, 3))
        for z, n in ((-0.8, 900), (-1.55, 600))
    ]
    tilt, floor = Rotation.from_euler("y", 0.3), Floor()
    for _ in range(2):
        assert not floor.known
        floor.update(tilt.apply(np.concatenate(levels)), np.zeros(3), np.array([0, 0, 1.0]))
    assert floor.known
    np.testing.assert_allclose(
        apply(floor.map_from_world, tilt.apply(levels[1]))[:, 2], 0, atol=0.015
    )


def test_the_surface_remembers_what_is_near_and_forgets_what_is_far():
    rays, surface, down = grid_rays(), Surface(), np.array([[0, 0, -1.0]])
    ranges = np.where(rays[..., 2] < -0.6, 1.5 / -rays[..., 2], np.nan)
    np.testing.assert_allclose(range_towards(ranges, down), 1.5, atol=1e-3)
    points = (rays * ranges[..., None])[np.isfinite(ranges)][::7]
    for x in (0.0, 20.0):
        for _ in range(2):
            surface.fuse(ranges, points + np.array([x, 0, 0]), rigid(np.eye(3), (x, 0, 0)))
        surface.remesh(np.array([x, 0, 0]))
        np.testing.assert_allclose(surface.cast(np.array([x + 0.1, 0.1, 0]), down), 1.5, atol=0.01)
    assert np.isinf(surface.cast(np.array([0.1, 0.1, 0]), down))

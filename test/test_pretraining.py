"""The GPU's pipeline, built for the CPU, against the ray tracer and the tracker's own geometry."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.spatial.transform import Rotation

from ego_pose_ros import PoseTracker
from ego_pose_ros.geometry import aim, virtual
from ego_pose_ros.geometry.patch_range import patch_range
from ego_pose_ros.geometry.skeleton import MIRRORED, WRISTS
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.pose.manifest import SHIPPED
from ego_pose_ros.pose.model import LifterInput, Model
from ego_pose_ros.pretraining import sightlines
from ego_pose_ros.pretraining.pool import Pool
from ego_pose_ros.pretraining.scenes import random_scenes
from ego_pose_ros.pretraining.stills import Stills, look
from ego_pose_ros.pretraining.studio import Studio
from ego_pose_ros.pretraining.videos import Videos, watch
from ego_pose_ros.simulation import remix
from ego_pose_ros.simulation.appearance import Slot, is_wearer
from ego_pose_ros.simulation.body import random_body
from ego_pose_ros.simulation.mesh import BALL, BOX, Mesh, merge
from ego_pose_ros.simulation.motion import retarget
from ego_pose_ros.simulation.renderer import Tracer
from ego_pose_ros.simulation.workers import Source
from ego_pose_ros.training.designs import choose
from ego_pose_ros.training.paths import path_to
from ego_pose_ros.training.weights import load_weights


@pytest.fixture(scope="module")
def studio(shared):
    with ThreadPoolExecutor(1) as workers:
        return Studio(Pool(Source(shared / "assets", "val", 0), workers, 3, 3, torch.device("cpu")))


@pytest.fixture(scope="module")
def detector():
    network = Detector(imagenet=False)
    load_weights("detector", network, SHIPPED / "default")
    return network.eval().requires_grad_(False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


def test_directions_land_where_the_trackers_do():
    rays = unit(np.random.default_rng(0).normal((0, 0, -0.5), 1, (200, 22, 3)))
    np.testing.assert_allclose(sightlines.aim_at(tensor(rays)), aim.aim_at(rays), atol=2e-3)
    coordinates = aim.to_aimed(rays)
    np.testing.assert_allclose(sightlines.to_aimed(tensor(rays)), coordinates, atol=1e-4)
    back = sightlines.from_aimed(tensor(coordinates))
    np.testing.assert_allclose(back, aim.from_aimed(coordinates), atol=1e-4)
    found, inside = sightlines.to_view(tensor(rays)), -rays[..., 2] > np.cos(virtual.VIEW_ANGLE)
    np.testing.assert_allclose(found[inside], virtual.to_view(rays)[inside], atol=1e-5)
    assert (found[~inside].norm(dim=-1) > 1).all()


def test_wrists_match_as_in_the_tracker(rig, frames):
    tracker, detect = PoseTracker(rig), Model(None, 1).detect
    for frame in frames[::15]:
        views = tracker.virtual_views(frame.left, frame.right)
        wrists = detect(views).joints[:, WRISTS]
        parts = views, wrists[..., :3], wrists[..., 3], rig.baseline
        found = sightlines.match(*(tensor(part)[None] for part in parts))[0]
        np.testing.assert_allclose(found, patch_range(*parts), atol=0.02)


def traced(studio, scenes, row, frame):
    """Embree's view of a scene with the wearer, and of its room, from the left camera."""
    cast = {key: rows[scenes.casts[row]].numpy() for key, rows in studio.pool.arrays.items()}
    take, (vertices, triangles) = scenes.takes[row], cast["counts"]
    blend = np.einsum("vb,vbij->vij", cast["weights"], cast["poses"][take, frame][cast["bones"]])
    points = (blend[..., :3] @ cast["vertices"][:, :3, None])[:vertices, :, 0] + blend[
        :vertices, :, 3
    ]
    corners = cast["triangles"][:triangles].astype(int)
    room = []
    for solid in (s for s in scenes.solids[row].numpy() if s[3]):
        shape, unit_from_map = (BOX, BALL)[int(solid[17])], solid[4:16].reshape(3, 4)
        placed = np.linalg.solve(unit_from_map[:, :3], (shape.vertices - unit_from_map[:, 3]).T).T
        room.append(Mesh(placed, placed, shape.triangles, shape.slots + Slot.PROP))
    helmet = cast["map_from_helmet"][take, frame]
    origin = helmet[:3, 3] + helmet[:3, 1] * cast["baseline"] / 2
    figure = Mesh(points, points, corners[:, :3], corners[:, 3])
    return [
        Tracer(merge(meshes)).cast(origin, virtual.depth_rays(size) @ helmet[:3, :3].T)
        for meshes, size in (([*room, figure], 256), (room, 16))
    ]


def test_the_wearer_and_the_room_are_where_the_ray_tracer_sees_them(studio):
    scenes = random_scenes(studio.pool, 6, unworn=1)
    scenes.dead[:] = False
    shot = studio.shoot(scenes, torch.arange(6))
    assert not shot.views[5, ..., 3].any() and not shot.seen[5].any()
    for row in range(5):
        whole, room = traced(studio, scenes, row, row)
        middle = virtual.depth_rays(256)[..., 2] < -0.5  # within every lens
        found, true = shot.views[row, 0, ..., 3].numpy()[middle] > 0, is_wearer(whole.slots)[middle]
        assert (found & true).sum() > 0.97 * (found | true).sum()
        errors = np.abs(shot.scene_range[row, 0].numpy() - np.nan_to_num(room.range))
        assert np.percentile(errors, 90) < 1e-3


def test_aimed_views_are_the_trackers(studio):
    views = studio.shoot(random_scenes(studio.pool, 1), torch.tensor([0])).views
    aims = Rotation.from_rotvec([(0.2, -0.3, 0.4), (0.1, 0.5, -0.6)]).as_matrix()
    found, rays = studio.aimed(views, tensor(aims)[None])
    for side in range(2):
        aimed = aim.Aimed(aims[side], mirror=side == 1)
        np.testing.assert_allclose(rays[0, side], aimed.rays, atol=1e-5)
        expected = aimed(views[0, side].numpy()).astype(int)
        assert np.abs(found[0, side].numpy() - expected)[16:-16, 16:-16].mean() < 0.5


def test_the_shipped_detector_finds_the_labelled_joints_in_both_views(studio, detector):
    batch = Stills(studio, 12)()
    figures, (joints, _, _) = look(detector, batch)
    assert figures["seen_degrees"] < 10 and figures["mask_iou"] > 0.85  # untrained: 40 and 0.25
    offsets = batch["positions"][:, None] - torch.tensor(virtual.camera_centres(0.11))[:, None]
    cosines = torch.cosine_similarity(joints[..., :3], offsets, dim=-1)
    assert (cosines.transpose(0, 1).flatten(1).median(1).values > np.cos(0.1)).all()


def test_windows_are_those_that_the_shipped_lifter_expects(studio, detector):
    takes = watch(studio, detector, 3)
    windows, model, errors = Videos([dict(takes)], 24)(), Model(None, 1), []
    for row in range(24):
        parts = {key: part[row : row + 1].numpy() for key, part in windows.items()}
        true = parts["positions"][0, -1]
        take, last = np.argwhere((takes["positions"].numpy() == true).all(axis=(2, 3)))[0]
        if last >= 7:
            poses = takes["map_from_helmet"][take, last - 7 : last + 1].numpy()
            path = path_to(takes["assumed"][take, last].numpy(), poses)
            np.testing.assert_allclose(parts["now_from_past"][0], path, atol=1e-4)
            window = LifterInput(*(parts.get(key) for key in LifterInput._fields))
            errors.append(np.linalg.norm(model.lift(window)[0] - true, axis=-1).mean())
    assert len(errors) > 10 and np.median(errors) < 0.1


def test_a_mirrored_performance_is_the_mirror_image(studio):
    assets, rng = studio.pool.source.assets, np.random.default_rng(0)
    body, walk = random_body(assets, rng), assets.performance(assets.clips[0])
    plain, flipped = (
        retarget(p, body, 0, 20, {}, rng).joints for p in (walk, remix.mirrored(walk))
    )
    assert np.abs(plain - flipped).max() > 0.1
    assert np.abs(plain[:, MIRRORED] * (1, -1, 1) - flipped)[:, 14:].max() < 0.02


def test_a_run_goes_on_from_its_checkpoint_to_a_model_that_tracks(
    shared, cli, refusal, tmp_path, rig, frames, truth, detector
):
    clips, run = tmp_path / "clips", tmp_path / "run"
    cli("simulate", shared / "assets", "--split", "val", "--clips", 1, "--out", clips)
    lifter = choose(["default"])[0].build(detector)
    state = torch.nn.ModuleDict({"detector": detector, "lifter": lifter}).state_dict()
    run.mkdir()
    safetensors.torch.save_file(state | {"steps": torch.tensor(5)}, run / "stills.safetensors")
    command = ["pretrain", shared / "assets", "--validation", clips, "--out", run, "--batch", 2]
    command += ["--takes", 2, "--lifter-steps", 1, "--workers", 2]
    assert "at step 5 already" in refusal(*command, "--steps", 4)
    cli(*command, "--steps", 6)
    pose = PoseTracker(rig, run / "model").step(frames[0].left, frames[0].right, 0)
    offsets = truth["positions"][0] - virtual.camera_centres(rig.baseline)[:, None]
    assert np.median(np.abs(pose.view.joints - virtual.to_view(offsets))) < 0.05
    assert np.isfinite(pose.positions).all()
    assert json.loads((run / "model/model.json").read_text())["training"]["detector_steps"] == 6
    assert "already holds a finished model" in refusal(*command)

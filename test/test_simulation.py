from functools import partial

import cv2
import numpy as np
import pytest

from ego_pose_ros import PoseTracker, Status
from ego_pose_ros.geometry.skeleton import BONES, JOINT
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.geometry.virtual import camera_centres, depth_rays, view_lookup
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.simulation.appearance import Slot, is_wearer, random_appearance
from ego_pose_ros.simulation.assets import Assets
from ego_pose_ros.simulation.clips import read_clips, read_view
from ego_pose_ros.simulation.mesh import BOX, merge, mesh_of, solid
from ego_pose_ros.simulation.renderer import Renderer, Tracer
from ego_pose_ros.simulation.repertoire import random_motion
from ego_pose_ros.simulation.room import random_room
from ego_pose_ros.simulation.sensor import EXPOSURE_SECONDS, expose
from ego_pose_ros.simulation.take import Take
from ego_pose_ros.simulation.textures import Atlas


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("textures"), np.random.default_rng(0)
    for kind in ("fabric", "floor", "ground", "wall"):
        (folder / kind).mkdir()
        cv2.imwrite(
            str(folder / kind / "a.png"),
            rng.integers(70, 170, (12, 12, 1), np.uint8) + np.uint8([0, 20, 40]),
        )
    return Atlas(folder)


def test_ranges_to_a_floor_and_a_box_are_the_known_ones():
    tracer = Tracer(
        merge(
            [
                solid(BOX, (0, 0, -0.5), (99, 99, 1), Slot.FLOOR),
                solid(BOX, (0, 0, 0.5), (0.4, 0.4, 1), Slot.PROP),
            ]
        )
    )
    rays = depth_rays()
    hits = tracer.cast(np.array([0, 0, 1.5]), rays)
    on_box = (np.abs(rays[..., :2] / rays[..., 2:]) * 0.5 < 0.2).all(axis=-1)
    np.testing.assert_allclose(hits.range, np.where(on_box, 0.5, 1.5) / -rays[..., 2], rtol=1e-4)
    np.testing.assert_array_equal(hits.slots == Slot.PROP, on_box)


def test_an_empty_room_has_no_wearer(atlas, rig):
    tracker = PoseTracker(rig)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        room = mesh_of(random_room(np.zeros((1, 3)), rng))
        renderer = Renderer(
            Tracer(room),
            room.texture_coordinates(),
            atlas,
            random_appearance(atlas, np.zeros(3), rng),
        )
        left, right = (
            renderer.render(
                pose[:3, 3] + (0, 0, 1.5), lens.rays(1.5) @ pose[:3, :3].T, 1 / lens.fx, rng
            )[0]
            for lens, pose in zip(rig.lenses, rig.helmet_from_camera, strict=True)
        )
        pose = tracker.step(left, right, seed)
        assert pose.status is Status.NO_WEARER
        assert np.isnan(pose.positions).all()


def test_splits_share_no_performer_or_body(shared):
    train, *held_out = (Assets(shared / "assets", split) for split in ("train", "val", "test"))
    for other in held_out:
        assert not {c["subject"] for c in train.clips} & {c["subject"] for c in other.clips}
        assert not set(train.body_indices) & set(other.body_indices)


def test_a_walker_keeps_their_bones_and_their_feet_on_the_floor(shared, rig):
    walking = partial(random_motion, category="walk")
    motion = Take(
        Assets(shared / "assets", "val"), rig, 50, np.random.default_rng(1), walking
    ).motion
    limbs = BONES[
        np.isin(
            BONES[:, 1], [JOINT[f"left_{part}"] for part in ("elbow", "wrist", "knee", "ankle")]
        )
    ]
    lengths = np.linalg.norm(motion.joints[:, limbs[:, 0]] - motion.joints[:, limbs[:, 1]], axis=-1)
    assert np.ptp(lengths, axis=0).max() < 1e-5
    assert np.median(motion.joints[..., 2].min(axis=1)) == pytest.approx(0.02, abs=0.04)
    assert (
        np.median(
            motion.positions[:, JOINT["left_hip"], 1] - motion.positions[:, JOINT["right_hip"], 1]
        )
        > 0.1
    )


@pytest.mark.parametrize(
    ("category", "pelvis", "knees"),
    [
        ("seated", 0.55, 0.45),
        ("kneeling", 0.4, 0.07),
        ("crawling", 0.45, 0.07),
        ("lying", 0.12, 0.25),
    ],
)
def test_scripted_postures_rest_on_the_floor(shared, rig, category, pelvis, knees):
    choose = partial(random_motion, category=category)
    take = Take(Assets(shared / "assets", "val"), rig, 25, np.random.default_rng(0), choose)
    heights = np.median(take.motion.joints[..., 2], axis=0)
    assert heights.min() == pytest.approx(0.05, abs=0.09)
    assert heights[[JOINT["pelvis"], JOINT["left_knee"]]] == pytest.approx((pelvis, knees), abs=0.2)


def test_a_long_walk_joins_up_and_stairs_are_under_its_feet(shared, rig):
    choose = partial(random_motion, category="stairs")
    take = Take(Assets(shared / "assets", "val"), rig, 200, np.random.default_rng(0), choose)
    pelvis = take.motion.joints[:, JOINT["pelvis"]]
    assert np.linalg.norm(np.diff(take.motion.joints, axis=0), axis=-1).max() < 0.3
    assert pelvis[-1, 2] - pelvis[0, 2] == pytest.approx(1.36, abs=0.08)
    camera = take.motion.map_from_helmet[-1] @ rig.helmet_from_camera[0]
    assert take.scene_range(199, 0, -camera[2:3, :3]) == pytest.approx(
        camera[2, 3] - 1.36, abs=0.01
    )


def test_blur_is_as_long_as_the_turn_during_the_exposure(rig):
    lens, dot = rig.lenses[0], np.zeros((512, 512, 3), np.uint8)
    dot[254:258, 254:258] = 255
    twist = np.array([0, 0, 0, 0, 12 / lens.fx / EXPOSURE_SECONDS, 0])
    lit = expose(dot, 2 * lens.rays(), lens, twist, np.random.default_rng(0)).mean(axis=-1) > 20
    assert (lit.any(axis=0).sum(), lit.any(axis=1).sum()) == pytest.approx((15, 5), abs=2)


def test_clips_are_seeded_and_their_labels_fit_their_pixels(shared, cli, tmp_path):
    for workers in (1, 2):
        cli(
            "simulate",
            shared / "assets",
            "--clips",
            2,
            "--workers",
            workers,
            "--out",
            tmp_path / str(workers),
        )
    on_body = []
    for path, clip in read_clips([tmp_path / "1"]).items():
        for frame, side in np.ndindex(8, 2):
            image, slots = read_view(path, frame, side)
            np.testing.assert_array_equal(
                image, read_view(tmp_path / "2" / path.name, frame, side)[0]
            )
            offsets = clip.positions[frame] - camera_centres(float(clip.baseline))[side]
            shown = offsets[(offsets[:, 2] < 0) & clip.unobstructed[frame, side]]
            on_body += is_wearer(slots[view_lookup(shown, len(slots))]).tolist()
    assert np.mean(on_body) > 0.9


def test_stills_are_of_several_people_and_a_clip_of_one(shared, cli, tmp_path):
    for kind in ([], ["--stills"]):
        cli("simulate", shared / "assets", "--clips", 1, *kind, "--out", tmp_path)
    knee, ankle = JOINT["left_knee"], JOINT["left_ankle"]
    shins = [
        np.linalg.norm(clip.positions[:, knee] - clip.positions[:, ankle], axis=-1)
        for clip in read_clips([tmp_path]).values()
    ]
    assert [1 + (np.abs(np.diff(each)) > 1e-5).sum() for each in shins] == [1, 4]


def test_a_recording_on_a_random_rig(shared, cli, tmp_path):
    cli("simulate", shared / "assets", "--split", "val", "--seconds", 0.24, "--out", tmp_path / "r")
    recording, truth = open_recording(tmp_path / "r"), np.load(tmp_path / "r/truth.npz")
    assert len(list(recording)) == 6
    columns, rows = (truth["pixels"][0, 0, truth["visible"][0, 0]] / 4).astype(int).T
    assert truth["body_mask"][0, rows, columns].mean() > 0.7
    points = recording.rig.lenses[0].scaled(0.25).rays() * truth["scene_range"][0][..., None]
    heights = apply(truth["map_from_helmet"][0] @ recording.rig.helmet_from_camera[0], points)[
        ..., 2
    ]
    assert np.nanpercentile(heights, 5) == pytest.approx(0, abs=0.005)


def test_a_wrong_folder_is_named(refusal, tmp_path):
    assert "has no motion/index.csv" in refusal(
        "simulate", tmp_path, "--clips", 1, "--out", tmp_path / "out"
    )

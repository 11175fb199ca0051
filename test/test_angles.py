from types import SimpleNamespace

import numpy as np
import pytest
from figures import posed
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.angles import ANGLE_NAMES, joint_angles
from ego_pose_ros.geometry.skeleton import JOINT_NAMES, MIRRORED
from ego_pose_ros.messages.body import joint_states
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import TYPES
from ego_pose_ros.messages.typestore import build
from ego_pose_ros.records import Status

SEEDS = st.integers(0, 2**32 - 1)
ELBOW, KNEE = {"left_elbow": (-90, 0, 0)}, {"left_knee": (60, 0, 0)}


def degrees(positions):
    return dict(zip(ANGLE_NAMES, np.degrees(joint_angles(positions)), strict=True))


def random_pose(seed):
    turns = np.random.default_rng(seed).uniform(-50, 50, (len(JOINT_NAMES), 3))
    return posed(**dict(zip(JOINT_NAMES, turns, strict=True)))


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ({}, {}),
        ({"spine_mid": (30, 0, 0)}, {"trunk_flexion": 30}),
        ({"neck": (-25, 0, 0)}, {"neck_flexion": -25}),
        ({"left_shoulder": (-170, 0, 0)}, {"left_shoulder_flexion": 170}),
        ({"left_shoulder": (40, 0, 0)}, {"left_shoulder_flexion": -40}),
        (ELBOW, {"left_elbow_flexion": 90}),
        (KNEE, {"left_knee_flexion": 60}),
        ({"right_knee": (-8, 0, 0)}, {"right_knee_flexion": -8}),
        (
            {"left_shoulder": (0, 90, 0), **ELBOW},
            {"left_shoulder_abduction": 90, "left_elbow_flexion": 90},
        ),
        (
            {"left_shoulder": (0, 150, 40), **ELBOW},
            {
                "left_shoulder_abduction": 150,
                "left_shoulder_rotation": -40,
                "left_elbow_flexion": 90,
            },
        ),
        (  # The forearm across the belly.
            {"right_shoulder": (0, 0, 70), "right_elbow": (-90, 0, 0)},
            {"right_shoulder_rotation": 70, "right_elbow_flexion": 90},
        ),
        (
            {"left_hip": (-100, 20, -15), **KNEE},
            {
                "left_hip_flexion": 100,
                "left_hip_abduction": 20,
                "left_hip_rotation": 15,
                "left_knee_flexion": 60,
            },
        ),
    ],
)
def test_known_poses(turns, expected):
    assert degrees(posed(**turns)) == pytest.approx(
        dict.fromkeys(ANGLE_NAMES, 0) | expected, abs=1e-6
    )


def test_the_spine_bends_and_turns_to_the_left():
    found = degrees(posed(spine_mid=(20, -10, 30)))
    assert [found[name] for name in ANGLE_NAMES[:3]] == pytest.approx([20, 10, 30])
    # The helmet turns with the head, so in its frame it is the body that turns.
    found = degrees(posed(pelvis=(0, 20, 0), neck=(0, -20, 0)))
    assert found["neck_bend"] == pytest.approx(20)
    found = degrees(posed(pelvis=(0, 0, -60), neck=(0, 0, 60)))
    assert [found[name] for name in ANGLE_NAMES[3:6]] == pytest.approx([0, 0, 60], abs=1e-6)


@given(SEEDS)
def test_a_mirror_swaps_the_sides_and_reverses_the_spine(seed):
    positions = random_pose(seed)
    angles = joint_angles(positions)
    expected = [*angles[:6] * [1, -1, -1, 1, -1, -1], *angles[14:], *angles[6:14]]
    np.testing.assert_allclose(joint_angles(positions[MIRRORED] * (1, -1, 1)), expected, atol=1e-9)


@given(SEEDS, st.floats(-1, 1), st.floats(0.5, 2))
def test_only_the_neck_depends_on_the_helmet_and_not_on_its_tilt(seed, tilt, scale):
    positions = random_pose(seed)
    angles = joint_angles(positions)
    tilted = Rotation.from_euler("y", tilt).apply(positions) * scale + (0.1, 0, -0.3)
    np.testing.assert_allclose(joint_angles(tilted), angles, atol=1e-9)
    turned = joint_angles(Rotation.random(random_state=seed).apply(positions))
    np.testing.assert_allclose(np.delete(turned - angles, [3, 4, 5]), 0, atol=1e-9)


def test_frames_are_independent_and_a_gap_stays_one():
    poses = np.stack([random_pose(1), np.full((22, 3), np.nan), random_pose(2)])
    angles = joint_angles(poses)
    np.testing.assert_allclose(angles[2], joint_angles(poses[2]))
    assert np.isnan(angles[1]).all()


def test_joint_states_are_radians_and_absent_without_a_skeleton():
    pose = SimpleNamespace(status=Status.ONE_CAMERA, positions=posed(**KNEE))
    message = build(TYPES["joint_states"], joint_states(Frames(), 7, pose)["joint_states"])
    assert message.position[message.name.index("left_knee_flexion")] == pytest.approx(np.pi / 3)
    assert joint_states(Frames(), 7, SimpleNamespace(status=Status.NO_WEARER)) == {}

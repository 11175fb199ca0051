import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry import transforms, virtual
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT, JOINT_NAMES, MIRRORED, orientations

LENS = Lens(800, 640, 190.0, 191.0, 402.0, 318.0, (-0.02, 0.003, -0.0004, 0.00002))
seeds = st.integers(0, 2**32 - 1)


def ray(angle, around):
    return np.array([np.sin(angle) * np.cos(around), np.sin(angle) * np.sin(around), np.cos(angle)])


@given(st.floats(0, 1.5), st.floats(0, 6.3))
def test_projection_agrees_with_opencv(angle, around):
    matrix = np.array([[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]])
    point = 2 * ray(angle, around)
    expected, _ = cv2.fisheye.projectPoints(
        point[None, None], np.zeros(3), np.zeros(3), matrix, np.array(LENS.distortion)
    )
    np.testing.assert_allclose(LENS.project(point), expected.ravel(), atol=1e-6)


@given(st.floats(0, 2.0), st.floats(0, 6.3))
def test_unprojection_inverts_projection_beyond_ninety_degrees(angle, around):
    np.testing.assert_allclose(
        LENS.unproject(LENS.project(ray(angle, around))), ray(angle, around), atol=1e-6
    )


def test_a_ray_behind_an_ideal_lens_has_the_known_pixel():
    lens = Lens(512, 512, 100, 100, 255.5, 255.5)
    np.testing.assert_allclose(lens.project(ray(2.0, 0)), (455.5, 255.5))


def test_a_lens_gives_nothing_where_its_polynomial_turns_back():
    lens = Lens(512, 512, 100, 100, 255.5, 255.5, (-0.2, 0, 0, 0))
    assert lens.max_angle == pytest.approx(np.sqrt(1 / 0.6), abs=1e-3)
    assert np.isnan(lens.project(ray(1.4, 0))).all()
    assert np.isnan(lens.unproject(np.array([500.0, 255.5]))).all()


@pytest.mark.parametrize(("shift", "forward"), [(-0.1, (0, -1, 0)), (0.1, (0, 1, 0))])
def test_helmet_frame_for_the_wearer_at_the_bottom_and_at_the_top(shift, forward):
    rig = Rig.from_stereo(LENS, LENS, transforms.rigid(np.eye(3), (shift, 0, 0)))
    np.testing.assert_allclose(
        rig.helmet_from_camera[:, :3, 3], [(0, 0.05, 0), (0, -0.05, 0)], atol=1e-12
    )
    np.testing.assert_allclose(
        rig.helmet_from_camera[0, :3, :3] @ (0, 0, 1), (0, 0, -1), atol=1e-12
    )
    np.testing.assert_allclose(rig.helmet_from_camera[0, :3, :3] @ forward, (1, 0, 0), atol=1e-12)


def turned_rig(seed):
    rng = np.random.default_rng(seed)
    spins = Rotation.from_euler("z", rng.uniform(0, 6.3, (2, 1))) * Rotation.from_rotvec(
        rng.normal(0, 0.1, (2, 3))
    )
    left, right = transforms.rigid(
        virtual.HELMET_FROM_VIEW @ spins.as_matrix(), virtual.camera_centres(0.1)
    )
    return Rig.from_stereo(LENS, LENS, transforms.invert(right) @ left)


@given(seeds)
def test_helmet_frame_of_any_mounting(seed):
    rig = turned_rig(seed)
    axis = rig.helmet_from_camera[:, :3, 2].mean(axis=0)
    assert axis[0] == pytest.approx(0, abs=1e-9)
    assert axis[2] < 0
    np.testing.assert_allclose(
        rig.helmet_from_camera[:, :3, 3], virtual.camera_centres(0.1), atol=1e-9
    )


@pytest.mark.parametrize("shift", [(120, 0, 0), (0, 0, 0), (0, 0, 0.1)])
def test_impossible_rigs_are_refused(shift):
    with pytest.raises(InputError, match="The cameras"):
        Rig.from_stereo(LENS, LENS, transforms.rigid(np.eye(3), shift))


@pytest.mark.parametrize("seed", range(4))
def test_a_point_lands_in_the_same_place_of_the_virtual_view_from_any_camera(seed):
    rig, point = turned_rig(seed), np.array([[0.3, 0.2, -0.6]])
    for side, resample in enumerate(virtual.view_resamplers(rig, 128)):
        offsets = (
            np.moveaxis(np.mgrid[: LENS.height, : LENS.width][::-1], 0, -1)
            - rig.project(point)[side]
        )
        view = resample(np.exp(-(offsets**2).sum(axis=-1) / 128).astype(np.float32))
        found = (np.mgrid[:128, :128][::-1] * view).sum(axis=(1, 2)) / view.sum()
        expected = virtual.to_view(point[0] - virtual.camera_centres(0.1)[side])
        assert (expected < 0).all()  # forward is up, and left is left
        np.testing.assert_allclose(found, (expected + 1) * 64 - 0.5, atol=0.15)


@given(st.floats(0, 1.65), st.floats(0, 6.3))
def test_view_coordinates_round_trip(angle, around):
    direction = virtual.HELMET_FROM_VIEW @ ray(angle, around)
    np.testing.assert_allclose(virtual.from_view(virtual.to_view(direction)), direction, atol=1e-5)


@given(seeds)
def test_advance_follows_the_matrix_exponential_and_twist_undoes_it(seed):
    twist = np.random.default_rng(seed).normal(0, 1, 6)
    generator = np.zeros((4, 4))
    generator[:3, :3], generator[:3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
    step = transforms.advance(twist, 0.01)
    np.testing.assert_allclose(step, expm(0.01 * generator), atol=1e-3)
    start = transforms.advance(twist[::-1], 1)
    np.testing.assert_allclose(
        transforms.twist_between(start, start @ step, 0.01), twist, atol=1e-8
    )


def standing():
    heights = {
        "pelvis": 0.95,
        "spine_low": 1.05,
        "spine_mid": 1.2,
        "spine_upper": 1.35,
        "neck": 1.5,
        "head": 1.6,
    }
    heights |= {"shoulder": 1.45, "elbow": 1.15, "wrist": 0.9, "fingertip": 0.7}
    heights |= {
        "hip": 0.93,
        "knee": 0.5,
        "ankle": 0.08,
        "toe": 0.08 - 0.15 * np.tan(np.radians(20)),
    }
    positions = []
    for name in JOINT_NAMES:
        side = name.startswith("left") - name.startswith("right")
        part = name.split("_")[1] if side else name
        positions.append((0.15 * (part == "toe"), 0.15 * side, heights[part] - 1.65))
    return np.array(positions)


def test_standing_upright_every_joint_has_the_helmets_axes():
    assert Rotation.from_quat(orientations(standing())).magnitude().max() < 1e-6


@pytest.mark.parametrize(
    ("hinge", "moved", "degrees"),
    [
        ("left_elbow", ("left_wrist", "left_fingertip"), -90),
        ("right_knee", ("right_ankle", "right_toe"), 120),
    ],
)
def test_a_bent_limb_turns_about_its_hinge(hinge, moved, degrees):
    positions, bend = standing(), Rotation.from_euler("y", degrees, degrees=True)
    rows, pivot = [JOINT[name] for name in moved], positions[JOINT[hinge]]
    positions[rows] = pivot + bend.apply(positions[rows] - pivot)
    turns = Rotation.from_quat(orientations(positions))
    assert (turns[[JOINT[hinge], *rows]] * bend.inv()).magnitude().max() < 1e-6
    assert (turns.magnitude() > 1e-6).sum() == 3


def test_mirrored_joints_swap_sides():
    for name, twin in zip(JOINT_NAMES, MIRRORED, strict=True):
        assert JOINT_NAMES[twin] == name.replace("left", "#").replace("right", "left").replace(
            "#", "right"
        )

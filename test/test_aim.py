"""The aimed view, against known answers and SciPy's rotations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry import aim
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.geometry.virtual import to_view, view_lookup

TURNS = st.tuples(*[st.floats(-0.5, 0.5)] * 3).map(lambda v: Rotation.from_rotvec(v).as_matrix())
COORDINATES = st.tuples(*[st.floats(-1, 1)] * 2).map(np.array)
HAND = unit(np.array([0.4, 0.3, -0.8]))


def level_head():
    """Rays to a trunk that is 20 degrees behind the helmet's vertical."""
    rays = np.tile([-np.sin(np.radians(20)), 0, -np.cos(np.radians(20))], (22, 1))
    rays[[JOINT["left_shoulder"], JOINT["right_shoulder"]], 1] = (0.6, -0.6)
    return unit(rays)


def centre(picture):
    """The mean position of a square picture's light, from -1 to 1."""
    return (picture[..., None] * aim.cell_centres(len(picture))).sum((0, 1)) / picture.sum()


@given(TURNS)
def test_the_aim_turns_with_the_trunk(turn):
    np.testing.assert_allclose(aim.aim_at(level_head() @ turn.T), turn, atol=1e-5)


def test_a_trunk_seen_back_to_front_or_as_a_point_gives_a_rotation_within_the_limit():
    backward = level_head() @ Rotation.from_euler("z", 170, degrees=True).as_matrix().T
    aims = aim.aim_at(np.stack([backward, np.tile([0, 0, -1.0], (22, 1))]))
    np.testing.assert_allclose(np.linalg.det(aims), 1)
    angles = np.degrees(Rotation.from_matrix(aims).magnitude())
    assert angles[0] == pytest.approx(80) and angles[1] < 80.001


@given(COORDINATES)
def test_coordinates_survive_a_round_trip(coordinates):
    ray = aim.from_aimed(coordinates)
    assert np.linalg.norm(ray) == pytest.approx(1)
    np.testing.assert_allclose(aim.to_aimed(ray), coordinates, atol=1e-6)


def test_forward_is_at_the_top_and_the_middle_is_magnified():
    top = aim.from_aimed(np.array([0, -1.0]))
    np.testing.assert_allclose(top, [np.sin(1.7), 0, -np.cos(1.7)], atol=1e-9)
    near = unit(np.array([0, 0.05, -1]))
    assert aim.to_aimed(near)[0] / to_view(near)[0] == pytest.approx(1.5, abs=0.05)


@given(TURNS, st.booleans())
def test_pictures_and_heatmaps_go_where_their_rays_do(turn, mirror):
    aimed = aim.Aimed(turn, mirror)
    gaps = aim.cell_centres(aim.VIRTUAL_SIZE) - to_view(HAND)
    spot = np.exp(-(gaps**2).sum(-1) / 0.03**2).astype(np.float32)
    expected = aim.to_aimed(HAND @ turn) * (-1 if mirror else 1, 1)
    np.testing.assert_allclose(centre(aimed(spot)), expected, atol=0.005)

    weights = np.exp(500 * (aimed.rays @ HAND - 1)).reshape(1, -1)
    weights = np.float32(weights == weights.max())
    heatmap = aim.virtual_heatmaps(weights / weights.sum(), aimed.blobs())[0]
    np.testing.assert_allclose(centre(heatmap), to_view(HAND), atol=0.06)
    assert 0.67 < heatmap.max() <= 1


@given(TURNS, st.booleans())
def test_a_mask_comes_back_to_the_same_rays(turn, mirror):
    aimed = aim.Aimed(turn, mirror)
    back = aimed.unaimed(aimed.rays[..., 1].copy())
    for ray in (HAND, unit(np.array([-0.5, -0.6, -0.5]))):
        assert back[view_lookup(ray, aim.GRID)] == pytest.approx(ray[1], abs=0.04)
    assert (back[[0, 0, -1, -1], [0, -1, 0, -1]] < -1).all()  # outside the lens

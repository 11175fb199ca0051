"""Stereo, the floor, the surface and its file, on scenes with known answers."""

import signal
import subprocess
import sys

import cv2
import numpy as np
import open3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.stereo import RangeImage, StereoMatcher, grid_rays
from ego_pose_ros.geometry.transforms import apply, rigid
from ego_pose_ros.geometry.virtual import virtual_rig
from ego_pose_ros.mapping import surface as surface_module
from ego_pose_ros.mapping.atlas import Atlas
from ego_pose_ros.mapping.export import mesh_path, write_mesh
from ego_pose_ros.mapping.floor import Floor, Sighting
from ego_pose_ros.mapping.places import Place
from ego_pose_ros.mapping.surface import Surface

EYE = rigid(np.eye(3), (0, 0, 1.5))
DOWN = np.array([[0, 0, -1.0]])


@pytest.mark.parametrize(("baseline", "height"), [(0.06, 1.7), (0.16, 0.4)])
def test_stereo_measures_a_floor_without_bias_at_unequal_exposure(baseline, height):
    rig = virtual_rig(baseline, 512)
    texture = cv2.GaussianBlur(np.random.default_rng(0).random((999, 999), np.float32), (0, 0), 2)
    greys = []
    for pose, gain in zip(rig.helmet_from_camera, (1.0, 0.7), strict=True):
        rays = np.nan_to_num(rig.lenses[0].rays(1.2) @ pose[:3, :3].T, nan=-1)
        spots = 500 + 120 * (rays[..., :2] / -rays[..., 2:] + pose[:2, 3] / height)
        levels = cv2.remap(texture, spots.astype(np.float32), None, cv2.INTER_LINEAR)
        greys.append(cv2.convertScaleAbs(gain * (128 + 700 * (levels - 0.5))))
    found = StereoMatcher(rig)(greys)
    steep = grid_rays()[..., 2] < -0.8
    errors = (found.range * -grid_rays()[..., 2] / height - 1)[steep]
    assert np.isfinite(errors).mean() > 0.8
    assert abs(np.nanmedian(errors)) < 0.006
    masks = np.array([np.zeros((48, 48), bool), np.ones((48, 48), bool)])
    assert np.isnan(found.without(masks).range).all()


def slab(low, high, count):
    return np.random.default_rng(count).uniform(low, high, (count, 3))


def sighting(stamp, points, eye, body, world_from_room=None):
    moved = [np.array(x, float) for x in ([eye], points, np.linspace(eye, body, 22))]
    eye, points, joints = (
        moved if world_from_room is None else [apply(world_from_room, x) for x in moved]
    )
    return Sighting(stamp, eye[0], points, np.ones(len(points)), np.empty((2, 0, 3)), joints)


FLOOR = slab((-1, -1, -0.01), (1, 1, 0.01), 300)
TABLE = slab((0.2, -1, 0.74), (1.2, 1, 0.76), 2000)
WALL = slab((2.3, -1, 0), (2.32, 1, 2), 900)


@pytest.mark.parametrize(
    ("others", "eye", "feet"),
    [(TABLE, (0, 0, 1.2), (0.4, 0, 0.04)), (WALL, (0, 0, 0.3), (1.6, 0, 0.05))],
    ids=["seated at a table", "lying toward a wall"],
)
def test_the_floor_is_what_the_body_rests_on(others, eye, feet):
    tilt = rigid(Rotation.from_rotvec((0.2, 1.0, 0)).as_matrix(), (1, 2, 3))
    floor = Floor.find(sighting(0, np.vstack([FLOOR, others]), eye, feet, tilt), tilt[:3, 1])
    np.testing.assert_allclose((floor.map_from_world @ tilt)[2], (0, 0, 1, 0), atol=0.01)


@pytest.mark.parametrize(("eye", "found"), [((1, 0, 0.25), False), ((0, 0, 1.6), True)])
def test_a_few_points_are_no_floor_close_to_the_eye(eye, found):
    seen = sighting(0, FLOOR[:60], eye, (0, 0, 0.04))
    assert (Floor.find(seen, np.eye(3)[1]) is not None) == found


def test_a_table_alone_is_no_floor():
    assert Floor.find(sighting(0, TABLE, (0, 0, 1.2), (0.4, 0, 0.04)), np.eye(3)[1]) is None


@pytest.mark.parametrize("rise", [1.7, -1.7])
def test_stairs_lead_to_another_floor_and_leave_the_map_level(rise):
    ground = slab((-2, -1, -0.01), (9, 1, 0.01), 3000)

    def level(x):
        return rise * np.clip(np.ceil((x - 2) / 0.3), 0, 10) / 10

    ground[:, 2] += level(ground[:, 0])
    floor, heights = None, []
    for stamp, x in enumerate(np.arange(0, 7, 0.2)):
        near = ground[np.abs(ground[:, 0] - x - 0.5) < 1.3]
        seen = sighting(stamp / 4, near, (x, 0, level(x) + 1.6), (x, 0, level(x) + 0.04))
        floor = floor or Floor.find(seen, np.eye(3)[1])
        floor.update(seen)
        heights.append(floor.height)
    assert heights[0] == 0
    assert None in heights
    assert heights[-1] == pytest.approx(rise, abs=0.04)
    np.testing.assert_allclose(floor.map_from_world[2, :3], (0, 0, 1), atol=0.01)


def test_the_first_tread_does_not_tilt_a_new_map():
    ground, tread = (
        slab((0.2, -1, -0.02), (1.2, 1, 0.02), 300),
        slab((1.2, -1, 0.15), (1.5, 1, 0.19), 150),
    )
    seen = sighting(0, np.vstack([ground, tread]), (0, 0, 1.6), (0, 0, 0.04))
    floor = Floor.find(seen, np.eye(3)[1])
    for _ in range(4):
        floor.update(seen)
    np.testing.assert_allclose(floor.map_from_world[2], (0, 0, 1, 0), atol=0.015)


@pytest.mark.parametrize(("height", "rough"), [(1.05, 0.08), (1.6, 0)], ids=["seated", "falling"])
def test_a_wearer_who_does_not_balance_can_have_a_floor(height, rough):
    ground = slab((-1, -1, -rough), (1, 1, rough), 900)
    floor = Floor.find(sighting(0, ground, (0, 0, height), (0.8, 0, 0.04)), np.eye(3)[1])
    assert floor.map_from_world[2, 2] > np.cos(np.radians(4))


def test_the_slope_of_stairs_is_no_floor():
    flight = slab((-1, -1, -0.01), (2, 1, 0.01), 2000)
    flight[:, 2] += 0.17 * np.round(flight[:, 0] / 0.3)
    floor = Floor.find(sighting(0, flight, (0, 0, 1.6), (0, 0, 0.04)), np.eye(3)[1])
    assert floor is None or floor.map_from_world[2, 2] > np.cos(np.radians(3))


@pytest.mark.parametrize(
    ("metres", "hand", "found"), [(0.3, 0.1, True), (0.9, 0.1, False), (0.6, 0.3, False)]
)
def test_a_wall_that_a_hand_reaches_for_is_no_floor(metres, hand, found):
    """Without gravity, only its distance tells a body beside a wall from one that lies on it."""
    seen = sighting(0, FLOOR, (0, 0, metres), (1.6, 0, metres))
    seen.joints[JOINT["left_fingertip"], 2] = hand
    assert (Floor.find(seen, np.eye(3)[1]) is not None) == found


def test_a_wall_at_a_seated_wearers_toes_is_no_floor():
    seen = sighting(0, FLOOR, (0, 0, 0.75), (1.6, 0, 0.1))
    assert Floor.find(seen, np.eye(3)[1]) is None


def test_a_lost_floor_is_found_again_under_feet_that_seem_to_float():
    """Without a floor, the pose of a tall wearer has the feet 30 cm up."""
    floor, heights = Floor.find(sighting(0, FLOOR, (0, 0, 1.8), (0, 0, 0.04)), np.eye(3)[1]), []
    for stamp, feet in enumerate([0.6, 0.6, 0.35], 1):
        floor.update(sighting(stamp, FLOOR, (0, 0, 1.8), (0, 0, feet)))
        heights.append(floor.height)
    assert heights == [None, None, 0]


def flat(distance):
    down = -grid_rays()[..., 2]
    ranges = np.where(down > 0.6, distance / down, np.nan).astype(np.float32)
    return RangeImage(ranges, np.ones_like(ranges), None)


def room_of(walls):
    nearness = (grid_rays() @ np.array([(0, 0, -1 / 1.5), *walls]).T).max(-1)
    ranges = np.float32(1 / np.where(nearness > 0.35, nearness, np.nan))
    return RangeImage(ranges, np.ones_like(ranges), None)


def place(seed):
    rng = np.random.default_rng(seed)
    return Place(0, np.zeros(3), rng.uniform(-1, 1, (50, 2)), rng.integers(0, 256, (50, 32), "u1"))


@pytest.mark.parametrize(
    ("walls", "number"),
    [([(1, 0, 0)], 2), ([(1, 0, 0), (0, 1, 0)], 1)],
    ids=["beside a wall", "in a corner"],
)
def test_a_known_floor_leads_back_only_where_the_room_fixes_the_place(walls, number):
    atlas, room = Atlas(), room_of(walls)
    for _ in range(2):
        atlas.begin()
        atlas.current.surface.fuse(room, EYE)
        atlas.visit(place(0), room.samples(3, 3.5)[0], EYE, thorough=True)
    assert atlas.current.number == number


def test_later_visits_try_every_place_of_every_earlier_map_in_turn():
    atlas, room = Atlas(), room_of([(1, 0, 0), (0, 1, 0)])
    for seed in range(3):
        atlas.begin()
        atlas.current.surface.fuse(room, EYE)
        for other in range(3):
            atlas.current.places.add(place(10 * seed + other))
    atlas.begin()
    visits = (atlas.visit(place(12), room.samples(3, 3.5)[0], EYE, False) for _ in range(9))
    assert next(count for count, move in enumerate(visits) if move is not None) > 2
    assert atlas.current.number == 2


def test_the_surface_forgets_the_furthest_part_when_it_is_full(monkeypatch):
    monkeypatch.setattr(surface_module, "MAX_BLOCKS", 500)
    surface = Surface()
    for x in range(0, 100, 20):
        surface.fuse(flat(1.5), rigid(np.eye(3), (x, 0, 0)))
        surface.remesh(np.array([x, 0, 0]))
        np.testing.assert_allclose(surface.cast(np.array([x + 0.1, 0.1, 0]), DOWN), 1.5, atol=0.01)
    assert 17 < surface.mesh(whole=True).vertices[:, 0].min() < 63
    assert surface.mesh(whole=False).vertices[:, 0].min() > 75


def test_what_has_walked_away_wears_off():
    surface = Surface()
    for distance in (0.7, 1.5, 1.5, 1.5):
        surface.fuse(flat(distance), np.eye(4))
    surface.remesh(np.zeros(3))
    np.testing.assert_allclose(surface.cast(np.array([0.1, 0.1, 0]), DOWN), 1.5, atol=0.01)


def test_open3d_reads_the_saved_mesh(tmp_path):
    surface, path = Surface(), mesh_path(tmp_path, "lab-1.PLY")
    with pytest.raises(InputError, match="no map"):
        write_mesh(path, surface.mesh(whole=True))
    surface.fuse(flat(1.5), np.eye(4))
    mesh = surface.mesh(whole=True)
    write_mesh(path, mesh)
    read = open3d.io.read_triangle_mesh(tmp_path / "lab-1.ply")
    np.testing.assert_allclose(read.vertices, mesh.vertices, atol=1e-6)
    np.testing.assert_array_equal(read.triangles, mesh.triangles)
    with pytest.raises(InputError, match="never overwritten"):
        write_mesh(path, mesh)


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_during_a_save_leaves_earlier_maps_whole(tmp_path, killed):
    # The kernel fails the write that passes the limit, or ends the process there with no clean-up.
    program = f"""
import pathlib, resource, signal, numpy
from ego_pose_ros.mapping.export import SurfaceMesh, write_mesh
mesh = SurfaceMesh(numpy.ones((999, 3)), numpy.ones((999, 3), int))
write_mesh(pathlib.Path("first.ply"), mesh)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
write_mesh(pathlib.Path("second.ply"), mesh)
"""
    done = subprocess.run([sys.executable, "-Bc", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or b"File too large" in done.stderr
    assert len(list(tmp_path.glob(".partial-*/second.ply"))) == killed
    assert [path.name for path in tmp_path.glob("*.ply")] == ["first.ply"]
    assert len(open3d.io.read_triangle_mesh(tmp_path / "first.ply").triangles) == 999


@given(name=st.text("ab./\\~\0\n", max_size=6))
def test_a_name_cannot_leave_its_folder(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    if name and set(name) <= set("ab"):
        assert mesh_path(folder, name) == folder / f"{name}.ply"
    else:
        with pytest.raises(InputError, match="not a map's name"):
            mesh_path(folder, name)

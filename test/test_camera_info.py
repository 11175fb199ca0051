import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.messages.camera_info import (
    camera_info,
    info_topic,
    read_edges,
    read_rig,
)
from ego_pose_ros.messages.fields import Frames, edge, pose
from ego_pose_ros.messages.topics import TYPES
from ego_pose_ros.messages.typestore import build

MOUNT = rigid(Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix(), [0.1, 0.2, 1.7])


def read(rig, links=None, **changes):
    left, right = rig.helmet_from_camera
    links = links or [("base", "l", MOUNT @ left), ("/base", "link", MOUNT), ("link", "/r", right)]
    edges = [edge(Frames(""), 0, parent, child, pose(placed)) for parent, child, placed in links]
    infos = [camera_info({"frame_id": f}, n) for f, n in zip("lr", rig.lenses, strict=True)]
    messages = [build(TYPES["left/camera_info"], info) for info in (infos[0], infos[1] | changes)]
    return read_rig(*messages, read_edges(build(TYPES["/tf"], {"transforms": edges})))


def projection(baseline):
    return np.array([100, 0, 0, -100 * baseline, 0, 100, 0, 0, 0, 0, 1, 0.0])


def test_the_rig_comes_from_any_path_through_tf(rig):
    direct = [("l", "r", invert(rig.right_from_left))]
    for found in (read(rig), read(rig, direct), read(rig, p=projection(rig.baseline))):
        np.testing.assert_allclose(found.helmet_from_camera, rig.helmet_from_camera, atol=1e-9)
        assert found.lenses == rig.lenses


def test_a_region_of_interest_moves_the_centre(rig):
    lens = read(rig, roi={"x_offset": 16, "y_offset": 6, "width": 480, "height": 500}).lenses[1]
    whole = rig.lenses[1]
    assert (lens.width, lens.height, lens.cx, lens.cy) == (480, 500, whole.cx - 16, whole.cy - 6)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"links": [("base", "l", MOUNT)], "p": projection(0.12)}, "baseline is unknown"),
        ({"links": [("l", "r", MOUNT), ("r", "l", MOUNT)]}, "loop"),
        ({"links": [("l", "r", np.eye(4))]}, "0 m apart"),
        ({"links": [("l", "r", np.full((4, 4), np.nan))]}, "NaN"),
        ({"header": {"frame_id": "l"}}, "its own optical frame"),
        ({"k": np.zeros(9)}, "right camera's CameraInfo is not calibrated"),
        ({"distortion_model": "plumb_bob"}, "not a fisheye"),
        ({"p": projection(0.3)}, "CameraInfo 0.300 m"),
    ],
)
def test_nothing_is_guessed(rig, changes, reason):
    with pytest.raises(InputError, match=reason):
        read(rig, **changes)


def test_camera_info_is_beside_the_images():
    assert info_topic("/a/image_raw") == info_topic("/a/image/compressed") == "/a/camera_info"

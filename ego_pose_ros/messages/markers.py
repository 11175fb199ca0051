"""The skeleton and the surface as RViz draws them."""

import numpy as np

from ego_pose_ros.geometry.skeleton import BONES, JOINT_COLOURS
from ego_pose_ros.messages.fields import Fields, Frames, Message, read_xyz, time, xyzw
from ego_pose_ros.messages.topics import Outbox
from ego_pose_ros.records import Pose, SurfaceMesh

# visualization_msgs/Marker and sensor_msgs/PointField constants
_LINE_LIST, _SPHERE_LIST, _TRIANGLE_LIST = 5, 7, 11
_DELETE_ALL = 3
_FLOAT32 = 7
_LIFETIME_NS = 300_000_000


def skeleton_markers(frames: Frames, stamp: int, pose: Pose) -> Fields:
    """A MarkerArray of bones and joints, which clears itself when tracking stops."""
    header = frames.header("helmet", stamp)
    if not pose.status.has_skeleton:
        return {"markers": [{"header": header, "action": _DELETE_ALL}]}
    points = [xyzw(position) for position in pose.positions]
    colours = [_colour(*rgb) for rgb in JOINT_COLOURS / 255]
    # Frame-locked markers use the newest TF: the map's edges for this stamp are not out yet.
    shared = {"lifetime": time(_LIFETIME_NS), "frame_locked": True}
    bones = _marker(header, "bones", _LINE_LIST, 0.025) | {
        "points": [points[joint] for joint in BONES.ravel()],
        "colors": [colours[child] for child in BONES[:, 1].repeat(2)],
    }
    joints = _marker(header, "joints", _SPHERE_LIST, 0.05) | {"points": points, "colors": colours}
    return {"markers": [bones | shared, joints | shared]}


def surface_messages(frames: Frames, stamp: int, mesh: SurfaceMesh) -> Outbox:
    """The surface as a triangle Marker, and its vertices as a PointCloud2."""
    header = frames.header("map", stamp)
    corners = [xyzw(vertex) for vertex in mesh.vertices]
    return {
        "map/mesh": _marker(header, "surface", _TRIANGLE_LIST, 1.0)
        | {
            "color": _colour(0.7, 0.7, 0.7),
            "frame_locked": True,
            "points": [corners[i] for i in mesh.triangles.ravel().tolist()],
        },
        "map/points": {
            "header": header,
            "height": 1,
            "width": len(corners),
            "fields": [
                {"name": name, "offset": 4 * index, "datatype": _FLOAT32, "count": 1}
                for index, name in enumerate("xyz")
            ],
            "point_step": 12,
            "row_step": 12 * len(corners),
            "data": mesh.vertices.astype("<f4").reshape(-1).view(np.uint8),
            "is_dense": True,
        },
    }


def read_triangles(marker: Message) -> np.ndarray:
    """The corners of a triangle Marker, (F, 3, 3)."""
    return np.array([read_xyz(point) for point in marker.points]).reshape(-1, 3, 3)


def _marker(header: Fields, name: str, kind: int, scale: float) -> Fields:
    return {
        "header": header,
        "ns": name,
        "type": kind,
        "pose": {"orientation": {"w": 1.0}},
        "scale": xyzw(np.full(3, scale)),
        "color": _colour(1.0, 1.0, 1.0),
    }


def _colour(red: float, green: float, blue: float) -> Fields:
    return {"r": float(red), "g": float(green), "b": float(blue), "a": 1.0}

"""The skeleton and the surface as RViz draws them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.geometry.skeleton import JOINT, JOINT_COLOURS
from ego_pose_ros.geometry.transforms import axes_from
from ego_pose_ros.messages.fields import Fields, Frames, Message, read_xyz, time, xyzw
from ego_pose_ros.messages.topics import Outbox
from ego_pose_ros.records import Pose, SurfaceMesh

# visualization_msgs/Marker and sensor_msgs/PointField constants
_SPHERE, _SPHERE_LIST, _TRIANGLE_LIST = 2, 7, 11
_DELETE_ALL = 3
_FLOAT32 = 7
_LIFETIME_NS = 300_000_000

# The body is ellipsoids: from a joint, to a joint, and the depth, width and added length in metres.
_PARTS = [
    ("pelvis", "spine_low", 0.2, 0.31, 0.16),
    ("spine_low", "spine_upper", 0.18, 0.25, 0.14),
    ("spine_mid", "neck", 0.21, 0.32, 0.04),
    ("neck", "head", 0.09, 0.09, 0.08),
    ("head", "head", 0.2, 0.16, 0.22),
] + [
    (start if start == "neck" else f"{side}_{start}", f"{side}_{end}", depth, width, extra)
    for start, end, depth, width, extra in (
        ("neck", "shoulder", 0.1, 0.1, 0.06),
        ("shoulder", "elbow", 0.095, 0.095, 0.06),
        ("elbow", "wrist", 0.075, 0.075, 0.05),
        ("wrist", "fingertip", 0.08, 0.04, 0.01),
        ("hip", "knee", 0.15, 0.15, 0.1),
        ("knee", "ankle", 0.105, 0.105, 0.06),
        ("ankle", "toe", 0.07, 0.09, 0.1),
    )
    for side in SIDES
]
_STARTS, _ENDS = np.array([(JOINT[part[0]], JOINT[part[1]]) for part in _PARTS]).T
_SIZES = np.array([part[2:] for part in _PARTS])
_HEAD = _STARTS == _ENDS
_SKULL = np.array([0.02, 0.0, 0.06])  # its centre, from the head joint
_DOUBTED = [JOINT[f"{side}_{part}"] for part in ("wrist", "ankle") for side in SIDES]
_INFERRED_BRIGHTNESS, _DOUBT_ALPHA = 0.5, 0.22
# See-through, or a near wall would hide the body.
_SURFACE_COLOUR = {"r": 0.62, "g": 0.68, "b": 0.76, "a": 0.45}


def skeleton_markers(frames: Frames, stamp: int, pose: Pose) -> Fields:
    """A MarkerArray of the body, which clears itself when tracking stops.

    What no camera sees is dim. The wrists and ankles are in spheres whose radius is their sigma.
    """
    header = frames.header("helmet", stamp)
    if not pose.status.has_skeleton:
        return {"markers": [{"header": header, "action": _DELETE_ALL}]}
    starts, ends = pose.positions[_STARTS], pose.positions[_ENDS]
    across = Rotation.from_quat(pose.orientations[_STARTS]).as_matrix()[..., 1]
    along = np.where(_HEAD[:, None], (0, 0, 1), ends - starts)
    turns = Rotation.from_matrix(axes_from(along, across)).as_quat()
    centres = (starts + ends) / 2 + np.outer(_HEAD, _SKULL)
    sizes = _SIZES + np.outer(np.linalg.norm(ends - starts, axis=1), (0, 0, 1))
    colours = JOINT_COLOURS / 255 * np.where(pose.seen, 1, _INFERRED_BRIGHTNESS)[:, None]

    body = [
        _marker(header, "body", _SPHERE, size, _colour(rgb))
        | {"pose": {"position": xyzw(centre), "orientation": xyzw(turn)}}
        for centre, turn, size, rgb in zip(centres, turns, sizes, colours[_ENDS], strict=True)
    ]
    joints = _marker(header, "joints", _SPHERE_LIST, 0.06, _colour(np.ones(3))) | {
        "points": [xyzw(position) for position in pose.positions],
        "colors": [_colour(rgb) for rgb in colours],
    }
    doubts = [
        _marker(header, "uncertainty", _SPHERE, 2 * pose.sigma[j], _colour(rgb, _DOUBT_ALPHA))
        | {"pose": {"position": xyzw(pose.positions[j]), "orientation": {"w": 1.0}}}
        for j, rgb in zip(_DOUBTED, JOINT_COLOURS[_DOUBTED] / 255, strict=True)
    ]
    lifetime = time(_LIFETIME_NS)
    markers = enumerate([*body, joints, *doubts])
    return {
        "markers": [marker | {"id": number, "lifetime": lifetime} for number, marker in markers]
    }


def surface_messages(frames: Frames, stamp: int, mesh: SurfaceMesh) -> Outbox:
    """The surface as a triangle Marker, and its vertices as a PointCloud2."""
    header = frames.header("map", stamp)
    corners = [xyzw(vertex) for vertex in mesh.vertices]
    return {
        "map/mesh": _marker(header, "surface", _TRIANGLE_LIST, 1.0, _SURFACE_COLOUR)
        | {"points": [corners[i] for i in mesh.triangles.ravel().tolist()]},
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


def _marker(header: Fields, name: str, kind: int, scale: ArrayLike, colour: Fields) -> Fields:
    return {
        "header": header,
        "ns": name,
        "type": kind,
        "pose": {"orientation": {"w": 1.0}},
        "scale": xyzw(np.full(3, scale)),
        "color": colour,
        # Frame-locked markers use the newest TF: the map's edges for this stamp are not out yet.
        "frame_locked": True,
    }


def _colour(rgb: np.ndarray, alpha: float = 1.0) -> Fields:
    return dict(zip("rgba", [*rgb.tolist(), alpha], strict=True))

"""The small parts that messages share.

Encoders return `Fields`: nested dicts named as a message's fields are, from which either rclpy's
or rosbags' class is built. Decoders read attributes, which the two have in common.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from transforms3d.quaternions import mat2quat, quat2mat

from ego_pose_ros.geometry.transforms import rigid

Fields = dict[str, Any]
Message = Any


@dataclass(frozen=True)
class Frames:
    """TF frame names, each behind a prefix."""

    prefix: str = "ego_pose/"

    def __getitem__(self, name: str) -> str:
        return self.prefix + name

    def header(self, name: str, stamp_ns: int) -> Fields:
        """A std_msgs/Header in the named frame."""
        return {"stamp": time(stamp_ns), "frame_id": self[name]}


def time(nanoseconds: int) -> Fields:
    """A builtin_interfaces/Time or Duration."""
    return dict(zip(("sec", "nanosec"), divmod(nanoseconds, 10**9), strict=True))


def stamp_ns(message: Message) -> int:
    """The stamp in a message's header."""
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def xyzw(values: np.ndarray) -> Fields:
    """A point or vector from three values, or a quaternion from four."""
    return dict(zip("xyzw", values.tolist(), strict=False))


def read_xyz(message: Message) -> list[float]:
    """A point or vector."""
    return [message.x, message.y, message.z]


def read_xyzw(message: Message) -> list[float]:
    """A quaternion."""
    return [*read_xyz(message), message.w]


def pose(transform: np.ndarray) -> Fields:
    """A geometry_msgs/Pose from a (4, 4) transform, which may be NaN."""
    known = np.isfinite(transform).all()
    turn = np.roll(mat2quat(transform[:3, :3]), -1) if known else np.full(4, np.nan)
    return {"position": xyzw(transform[:3, 3]), "orientation": xyzw(turn)}


def read_pose(message: Message) -> np.ndarray:
    """The (4, 4) transform of a geometry_msgs/Pose."""
    return _transform(message.orientation, message.position)


def read_edge(message: Message) -> np.ndarray:
    """The (4, 4) `parent_from_child` of a geometry_msgs/TransformStamped."""
    return _transform(message.transform.rotation, message.transform.translation)


def _transform(turn: Message, shift: Message) -> np.ndarray:
    return rigid(quat2mat(np.roll(read_xyzw(turn), 1)), read_xyz(shift))


def edge(frames: Frames, stamp: int, parent: str, child: str, placement: Fields) -> Fields:
    """A geometry_msgs/TransformStamped, from the child's pose in the parent frame."""
    return {
        "header": frames.header(parent, stamp),
        "child_frame_id": frames[child],
        "transform": {"translation": placement["position"], "rotation": placement["orientation"]},
    }

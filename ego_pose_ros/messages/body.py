"""The wearer's pose, to and from messages."""

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.angles import ANGLE_NAMES, joint_angles
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.geometry.skeleton import JOINT, JOINT_COUNT, JOINT_NAMES
from ego_pose_ros.messages.fields import (
    Fields,
    Frames,
    Message,
    edge,
    read_xyz,
    read_xyzw,
    stamp_ns,
    xyzw,
)
from ego_pose_ros.messages.images import image, read_image
from ego_pose_ros.messages.topics import Outbox
from ego_pose_ros.records import BodyView, Pose


def pose_messages(frames: Frames, stamp: int, pose: Pose) -> Outbox:
    """The skeleton, the body view and, while tracking, the joints' TF."""
    header = frames.header("helmet", stamp)
    joints: list[Fields] = [
        {
            "name": name,
            "pose": {
                "position": xyzw(pose.positions[j]),
                "orientation": xyzw(pose.orientations[j]),
            },
            "sigma": float(pose.sigma[j]),
            "seen": bool(pose.seen[j]),
        }
        for j, name in enumerate(JOINT_NAMES if pose.status.has_skeleton else ())
    ]
    view = pose.view
    views = {
        side: {
            "x": view.joints[index, :, 0],
            "y": view.joints[index, :, 1],
            "confidence": view.confidence[index],
            "mask": image(
                frames.header(f"{side}_virtual_optical", stamp),
                view.masks[index] * np.uint8(255),
                "mono8",
            ),
        }
        for index, side in enumerate(SIDES)
    }
    outbox: Outbox = {
        "skeleton": {
            "header": header,
            "status": int(pose.status),
            "used_depth": pose.used_depth,
            "joints": joints,
        },
        "body_view": {
            "header": header,
            "joint_names": list(JOINT_NAMES),
            "positions": view.positions.ravel(),
            **views,
        },
    }
    if joints:
        edges = [edge(frames, stamp, "helmet", joint["name"], joint["pose"]) for joint in joints]
        outbox["/tf"] = {"transforms": edges}
    return outbox


def joint_states(frames: Frames, stamp: int, pose: Pose) -> Outbox:
    """The anatomical angles in radians; no message without a skeleton."""
    if not pose.status.has_skeleton:
        return {}
    angles = {"name": list(ANGLE_NAMES), "position": joint_angles(pose.positions)}
    return {"joint_states": {"header": frames.header("helmet", stamp), **angles}}


def read_joint_table(skeleton: Message) -> np.ndarray:
    """A Skeleton's joints, (22, 9): position, orientation, sigma, seen. NaN for those it lacks."""
    table = np.full((JOINT_COUNT, 9), np.nan)
    for joint in skeleton.joints:
        pose = *read_xyz(joint.pose.position), *read_xyzw(joint.pose.orientation)
        table[JOINT[joint.name]] = *pose, joint.sigma, joint.seen
    return table


def read_positions(skeleton: Message) -> np.ndarray:
    """A Skeleton's joint positions, (22, 3); NaN for those it lacks."""
    return read_joint_table(skeleton)[:, :3].copy()


def read_body_view(message: Message) -> BodyView:
    """A BodyView message as a record."""
    views = (message.left, message.right)
    masks = [read_image(view.mask, "mono8") > 0 for view in views]
    columns = [column for view in views for column in (view.x, view.y, view.confidence)]
    if masks[0].shape != masks[1].shape or any(len(column) != JOINT_COUNT for column in columns):
        raise InputError("A BodyView is malformed. Run the pose and mapping nodes of one release.")
    values = np.array(columns).reshape(2, 3, JOINT_COUNT)
    return BodyView(
        stamp_ns(message) / 1e9,
        values[:, :2].swapaxes(1, 2),
        values[:, 2],
        np.stack(masks),
        np.reshape(message.positions, (JOINT_COUNT, 3)),
    )

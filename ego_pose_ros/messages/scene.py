"""Scene depth and the helmet's path, to and from messages."""

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.geometry.transforms import invert
from ego_pose_ros.geometry.virtual import depth_rays, virtual_lens
from ego_pose_ros.messages.camera_info import camera_info
from ego_pose_ros.messages.fields import (
    Frames,
    Message,
    edge,
    pose,
    read_pose,
    read_xyz,
    stamp_ns,
    xyzw,
)
from ego_pose_ros.messages.images import image, read_image
from ego_pose_ros.messages.topics import Outbox
from ego_pose_ros.records import DEPTH_SIZE, SceneDepth


def scene_messages(frames: Frames, stamp: int, scene: SceneDepth) -> Outbox:
    """SceneDepth and the depth images; while valid, also odometry and the TF down to the helmet."""
    depths = (scene.range * -depth_rays()[..., 2]).astype(np.float32)
    in_odom = pose(scene.odom_from_helmet)
    velocity = {"linear": xyzw(scene.twist[:3]), "angular": xyzw(scene.twist[3:])}
    outbox: Outbox = {
        "scene_depth": {
            "header": frames.header("helmet", stamp),
            "valid": scene.valid,
            "reason": scene.reason,
            "floor": scene.floor,
            "map_number": scene.map_number,
            "map_from_helmet": pose(scene.map_from_helmet),
            "odom_from_helmet": in_odom,
            "velocity": velocity,
        }
    }
    for side, depth, filled in zip(SIDES, depths, scene.filled * np.uint8(255), strict=True):
        header = frames.header(f"{side}_virtual_optical", stamp)
        picture = image(header, depth, "32FC1")
        outbox["scene_depth"][f"{side}_depth"] = outbox[f"{side}/depth/image"] = picture
        picture = image(header, filled, "mono8")
        outbox["scene_depth"][f"{side}_filled"] = outbox[f"{side}/depth/filled"] = picture
        outbox[f"{side}/depth/camera_info"] = camera_info(header, virtual_lens(DEPTH_SIZE))
    if scene.valid:
        map_from_odom = scene.map_from_helmet @ invert(scene.odom_from_helmet)
        outbox["/tf"] = {
            "transforms": [
                edge(frames, stamp, "map", "odom", pose(map_from_odom)),
                edge(frames, stamp, "odom", "helmet", in_odom),
            ]
        }
        outbox["odometry"] = {
            "header": frames.header("odom", stamp),
            "child_frame_id": frames["helmet"],
            "pose": {"pose": in_odom},
            "twist": {"twist": velocity},
        }
    return outbox


def read_scene(message: Message) -> SceneDepth:
    """A SceneDepth message as a record."""
    stamp = stamp_ns(message) / 1e9
    if not message.valid:
        return SceneDepth.invalid(stamp, message.reason or "no reason given")
    depths = [read_image(picture, "32FC1") for picture in (message.left_depth, message.right_depth)]
    fills = [
        read_image(picture, "mono8") for picture in (message.left_filled, message.right_filled)
    ]
    if any(pixels.shape != (DEPTH_SIZE, DEPTH_SIZE) for pixels in depths + fills):
        raise InputError(
            f"A SceneDepth's images are not {DEPTH_SIZE}x{DEPTH_SIZE}. "
            "Run the pose and mapping nodes of one release."
        )
    return SceneDepth(
        stamp=stamp,
        reason="",
        range=np.stack(depths) / -depth_rays()[..., 2],
        filled=np.stack(fills) > 0,
        floor=np.array(message.floor),
        map_number=message.map_number,
        map_from_helmet=read_pose(message.map_from_helmet),
        odom_from_helmet=read_pose(message.odom_from_helmet),
        twist=np.array(read_xyz(message.velocity.linear) + read_xyz(message.velocity.angular)),
    )

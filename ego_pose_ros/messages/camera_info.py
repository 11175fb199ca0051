"""A rig to and from messages: each camera's CameraInfo and the TF between them, or a camchain."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import format_rig, parse_rig
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.transforms import invert
from ego_pose_ros.geometry.virtual import virtual_rig
from ego_pose_ros.messages.fields import Fields, Frames, Message, edge, pose, read_edge
from ego_pose_ros.messages.topics import COMPRESSED, Outbox
from ego_pose_ros.records import DEPTH_SIZE

# Each child frame's geometry_msgs/TransformStamped.
Edges = Mapping[str, Message]
_BASELINE_TOLERANCE = 0.05


def camera_info(header: Fields, lens: Lens) -> Fields:
    """A sensor_msgs/CameraInfo."""
    matrix = np.array([[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0]], float)
    return {
        "header": header,
        "height": lens.height,
        "width": lens.width,
        "distortion_model": "equidistant",
        "d": np.array(lens.distortion, float),
        "k": matrix[:, :3].ravel(),
        "r": np.eye(3).ravel(),
        "p": matrix.ravel(),
    }


def calibration(rig: Rig) -> Outbox:
    """The rig as the text of a camchain."""
    return {"calibration": {"data": format_rig(rig)}}


def camera_frames(frames: Frames, stamp: int, rig: Rig) -> Outbox:
    """The static edges from the helmet to its real and virtual cameras."""
    rigs = {"camera": rig, "virtual": virtual_rig(rig.baseline, DEPTH_SIZE)}
    edges = [
        edge(frames, stamp, "helmet", f"{side}_{kind}_optical", pose(helmet_from_camera))
        for kind, cameras in rigs.items()
        for side, helmet_from_camera in zip(SIDES, cameras.helmet_from_camera, strict=True)
    ]
    return {"/tf_static": {"transforms": edges}}


def info_topic(image_topic: str) -> str:
    """Where a driver publishes the CameraInfo of an image topic's full name."""
    return image_topic.removesuffix(COMPRESSED).rpartition("/")[0] + "/camera_info"


def read_edges(message: Message) -> dict[str, Message]:
    """The `Edges` of a TFMessage."""
    return {edge.child_frame_id.lstrip("/"): edge for edge in message.transforms}


def read_rig(left: Message, right: Message, edges: Edges) -> Rig:
    """The rig of two CameraInfo messages.

    Drivers disagree on what the projection matrices say of the baseline, so they only check TF.
    """
    chain = {f"cam{n}": _camera(SIDES[n], info) for n, info in enumerate((left, right))}
    frames = [info.header.frame_id.lstrip("/") for info in (left, right)]
    if frames[0] == frames[1]:
        raise InputError(
            f"Both cameras' CameraInfo is in the frame '{frames[0]}', so TF cannot say where they "
            "are. Give each driver its own optical frame, and publish the transform between them."
        )
    (root, root_from_left), (other, root_from_right) = (_climb(name, edges) for name in frames)
    if root != other:
        raise InputError(
            f"TF does not join '{frames[0]}' and '{frames[1]}', so the baseline is unknown. "
            "Publish the transform between these optical frames on /tf_static."
        )
    chain["cam1"]["T_cn_cnm1"] = (invert(root_from_right) @ root_from_left).tolist()
    rig = parse_rig(json.dumps(chain), "in CameraInfo and TF")
    shifts = [info.p[3] / info.p[0] if info.p[0] else 0.0 for info in (left, right)]
    stated = abs(shifts[1] - shifts[0])
    if stated and abs(stated / rig.baseline - 1) > _BASELINE_TOLERANCE:
        raise InputError(
            f"TF has the cameras {rig.baseline:.3f} m apart, and CameraInfo {stated:.3f} m. "
            "Correct the one that is wrong."
        )
    return rig


def _camera(side: str, info: Message) -> dict[str, Any]:
    """One camera of a camchain. Binning only scales the images, which needs no telling."""
    if not info.k[0]:
        raise InputError(
            f"The {side} camera's CameraInfo is not calibrated. Set its driver's camera_info_url."
        )
    if info.distortion_model.lower() not in ("equidistant", "fisheye"):
        raise InputError(
            f"The {side} camera's CameraInfo has a '{info.distortion_model}' lens, which is not a "
            "fisheye. Calibrate it with the equidistant model."
        )
    fx, fy, cx, cy = (float(info.k[index]) for index in (0, 4, 2, 5))
    return {
        "camera_model": "pinhole",
        "distortion_model": "equidistant",
        "intrinsics": [fx, fy, cx - info.roi.x_offset, cy - info.roi.y_offset],
        "distortion_coeffs": [float(value) for value in info.d],
        "resolution": [info.roi.width or info.width, info.roi.height or info.height],
    }


def _climb(frame: str, edges: Edges) -> tuple[str, np.ndarray]:
    """The root of a frame's tree, and the frame's pose in it."""
    root_from_frame = np.eye(4)
    for _ in range(len(edges) + 1):
        if frame not in edges:
            return frame, root_from_frame
        root_from_frame = read_edge(edges[frame]) @ root_from_frame
        frame = edges[frame].header.frame_id.lstrip("/")
    raise InputError(f"TF has a loop through '{frame}'. Give each frame one parent.")

"""Every node's parameters and their defaults. Empty text means not set."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ego_pose_ros.choices import CAM0_SIDES, DEVICES, SAM_WEIGHTS, SEGMENTERS
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import CAMERA_TOPICS

Paths = str | list[str]
_KEYWORDS = ("cam0", "device", "segmenter", "camera_format")
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


@dataclass(frozen=True)
class CameraTopics:
    """The two image topics. Each may also be there with `/compressed` added."""

    left_topic: str = CAMERA_TOPICS[0]
    right_topic: str = CAMERA_TOPICS[1]


@dataclass(frozen=True)
class RigSettings:
    """What the nodes that know the rig have in common."""

    calibration: Paths = ""
    cam0: str = CAM0_SIDES[0]  # the wearer's side that the files' first camera is on
    frame_prefix: str = Frames.prefix


@dataclass(frozen=True)
class StereoSettings(RigSettings, CameraTopics):
    """Without a calibration file, the node takes the rig from topics."""


@dataclass(frozen=True)
class PoseSettings(StereoSettings):
    """The pose node's."""

    model: str = ""  # a shipped model's name, or a model folder
    threads: int = 0  # for the detector; 0 chooses by the number of cores
    device: str = DEVICES[0]


@dataclass(frozen=True)
class MappingSettings(StereoSettings):
    """The mapping node's."""

    segmenter: str = SEGMENTERS[0]
    sam_weights: str = SAM_WEIGHTS
    map_folder: str = "~/ego_pose_maps"


@dataclass(frozen=True)
class CameraSettings(RigSettings):
    """The camera node's. Without a calibration file, it takes the recording's own."""

    input: Paths = ""  # a recording, a side-by-side camera, or the left and the right camera
    input_left_topic: str = ""  # in a bag; found by their names when empty
    input_right_topic: str = ""
    loop: bool = False
    subscribers: int = 0  # processes to wait for, before a recording's first frame
    camera_size: str = ""  # WIDTHxHEIGHT of a device's picture; the calibration's when empty
    camera_fps: int = 0  # the device's own when 0
    camera_format: str = ""  # FFmpeg's name; mjpeg when empty, if the device has it


@dataclass(frozen=True)
class RecorderSettings(CameraTopics):
    """The recorder's."""

    bag: str = ""  # the folder to create
    images: bool = True  # when false, nothing that shows the wearer or the room is stored


SETTINGS = {
    "camera": CameraSettings,
    "pose": PoseSettings,
    "mapping": MappingSettings,
    "recorder": RecorderSettings,
}


def paths(value: Paths) -> list[Path]:
    """The files of a parameter that takes one or several."""
    return [
        Path(name).expanduser() for name in ([value] if isinstance(value, str) else value) if name
    ]


def sift(kind: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The given parameters that a settings class takes, and what is wrong with the others.

    Another node's parameter is no fault, since one section of a file may serve them all.
    """
    own = {field.name: field for field in fields(kind)}
    known = {field.name for other in SETTINGS.values() for field in fields(other)}
    values, faults = {}, []
    for name, value in given.items():
        if name in own:
            default, several = own[name].default, own[name].type == Paths
            items = value if several and isinstance(value, list) else [value]
            if not all(type(item) is type(default) for item in items):
                faults.append(f"The parameter '{name}' must be like {default!r}, not {value!r}.")
            elif hasattr(CameraTopics, name) and not _is_topic(value):
                faults.append(f"'{value}' is not a topic's name. See `ros2 topic list`.")
            else:
                values[name] = value.lower() if name in _KEYWORDS else value
        elif name not in known and not name.startswith(_ROS_PARAMETERS):
            faults.append(f"There is no parameter '{name}'. This node has {', '.join(own)}.")
    if (topic := values.get("left_topic")) and topic == values.get("right_topic"):
        faults.append(f"{topic} cannot be both cameras. Name two image topics.")
    return values, faults


def _is_topic(name: str) -> bool:
    # The graph is described without ROS too.
    from rclpy.exceptions import NameValidationException
    from rclpy.expand_topic_name import expand_topic_name
    from rclpy.validate_full_topic_name import validate_full_topic_name

    try:
        return validate_full_topic_name(expand_topic_name(name, "node", "/"))
    except (NameValidationException, ValueError):
        return False

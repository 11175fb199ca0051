"""Every node's parameters and their defaults. Empty text means not set."""

from dataclasses import dataclass

from ego_pose_ros.choices import DEVICES, SAM_WEIGHTS, SEGMENTERS
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import CAMERA_TOPICS


@dataclass(frozen=True)
class CameraTopics:
    """The two image topics. Each may also be there with `/compressed` added."""

    left_topic: str = CAMERA_TOPICS[0]
    right_topic: str = CAMERA_TOPICS[1]


@dataclass(frozen=True)
class RigSettings:
    """What the nodes that know the rig have in common."""

    calibration: str = ""  # a Kalibr camchain
    frame_prefix: str = Frames.prefix


@dataclass(frozen=True)
class StereoSettings(RigSettings, CameraTopics):
    """Without a calibration file, the node takes the rig from the `calibration` topic."""


@dataclass(frozen=True)
class PoseSettings(StereoSettings):
    """The pose node's."""

    model: str = ""  # a model folder; the shipped one when empty
    threads: int = 2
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

    input: str = ""  # a bag, a folder of two videos, or a side-by-side video or V4L2 device
    input_left_topic: str = ""  # in a bag; found by their names when empty
    input_right_topic: str = ""
    loop: bool = False
    subscribers: int = 0  # to wait for, before the first frame


@dataclass(frozen=True)
class RecorderSettings(CameraTopics):
    """The recorder stores compressed images where the driver offers them."""

    bag: str = ""  # the folder to create


SETTINGS = {
    "camera": CameraSettings,
    "pose": PoseSettings,
    "mapping": MappingSettings,
    "recorder": RecorderSettings,
}

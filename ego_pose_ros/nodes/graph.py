"""Which nodes run, and with what. The launch files and `ego-pose demo` both start from this."""

import logging
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ego_pose_ros.diagnosis.setup import shared_memory_findings
from ego_pose_ros.mapping import can_map
from ego_pose_ros.messages.topics import CAMERA_TOPICS
from ego_pose_ros.nodes.settings import Paths

PACKAGE = "ego_pose_ros"
CONFIG = Path(__file__).parents[1] / "config"
DEMO_RECORDING = Path(__file__).parents[1] / "demo"
SKELETON_ONLY = "skeleton"
log = logging.getLogger(__name__)


def _option(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Options:
    """The choices of one run. Empty text leaves a parameter to its file or its default."""

    input: Paths = _option(  # noqa: RUF009
        "", "Recording to play: a bag, a folder of two videos, or a side-by-side video"
    )
    loop: bool = _option(False, "Play the recording again and again")
    calibration: Paths = _option(  # noqa: RUF009
        "", "The rig's file, or [FILE, FILE, ...]; else the recording's, or CameraInfo with TF"
    )
    cam0: str = _option("", "The wearer's side that the files' first camera is on: left or right")
    left_topic: str = _option(
        "", "The left camera's image topic, raw or with /compressed beside it"
    )
    right_topic: str = _option("", "The right camera's image topic")
    model: str = _option("", "A shipped model's name, or a model folder")
    device: str = _option("", "Where the detector runs: auto, which prefers a GPU, or cpu")
    mapping: bool = _option(True, "Run the mapping node")
    segmenter: str = _option("", "Where mapping's body masks come from: detector or sam")
    sam_weights: str = _option("", "An official SAM checkpoint, or facebook/sam-vit-*")
    map_folder: str = _option("", "Where the save_map service writes")
    rviz: bool = _option(False, "Open RViz2")
    record: bool | str = _option(
        False, f"Record images, calibration and results; {SKELETON_ONLY} leaves out every picture"
    )
    bag: str = _option("", "The new bag folder to record to; named by the time by default")
    use_sim_time: bool = _option(
        False, "Follow /clock; a played recording then keeps its stamps and drives it"
    )
    params_file: str = _option("", "YAML file of node parameters, as config/params.yaml")


@dataclass(frozen=True)
class NodeSpec:
    """One process. Its executable is `NAME_node`, and it is in the package's namespace."""

    name: str
    parameters: dict[str, Paths | int | bool]


def describe(options: Options) -> list[NodeSpec]:
    """The nodes of a run. The run is over when the camera node, if there is one, has finished."""
    topics = {"left_topic": options.left_topic, "right_topic": options.right_topic}
    rig = {"calibration": options.calibration, "cam0": options.cam0}
    # The camera node republishes a recording's images under our own names.
    inputs = dict(zip(topics, CAMERA_TOPICS, strict=True)) if options.input else topics

    nodes: dict[str, dict[str, Any]] = {
        "pose": {**inputs, **rig, "model": options.model, "device": options.device}
    }
    if options.mapping and can_map():
        nodes["mapping"] = {**inputs, **rig} | {
            name: getattr(options, name) for name in ("segmenter", "sam_weights", "map_folder")
        }
    if options.record:
        nodes["recorder"] = {
            **inputs,
            "bag": options.bag or time.strftime("ego_pose_%Y-%m-%d_%H-%M-%S"),
            "images": options.record != SKELETON_ONLY,
        }
    if options.input:
        watchers = len(nodes) - (options.record == SKELETON_ONLY)
        playing = {"input": options.input, "loop": options.loop, "subscribers": watchers}
        nodes["camera"] = {f"input_{name}": topic for name, topic in topics.items()} | rig | playing
    clock = {"use_sim_time": True} if options.use_sim_time else {}
    return [
        NodeSpec(name, {key: value for key, value in (parameters | clock).items() if value != ""})
        for name, parameters in nodes.items()
    ]


def environment() -> dict[str, str]:
    """Variables for the nodes' processes. Those that the user has set are left alone."""
    wanted = {
        # Without these, glibc returns and remaps the memory of every image.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**27),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    if findings := shared_memory_findings():
        log.warning("%s", findings[0])
    else:
        wanted["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(CONFIG / "fastdds.xml")
    return {name: value for name, value in wanted.items() if name not in os.environ}

"""The time of a pose step and of its stages, beside a yardstick, and for each kind of input."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ego_pose_ros.benchmarks.clock import Figures, Stopwatch, peak_megabytes
from ego_pose_ros.benchmarks.scaling import Pair, rescaled, write_side_by_side
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.messages import images
from ego_pose_ros.messages.topics import COMPRESSED_IMAGE, IMAGE
from ego_pose_ros.messages.typestore import build
from ego_pose_ros.pose.lifting import Sight
from ego_pose_ros.pose.manifest import ModelName
from ego_pose_ros.pose.model import Model
from ego_pose_ros.pose.tracker import PoseTracker, open_lifting
from ego_pose_ros.recordings.inputs import Recording, open_recording
from ego_pose_ros.records import DEPTH_LAG_FRAMES, SceneDepth

_THREADS = 2
_FRAMES, _INPUT_FRAMES, _YARDSTICK_RUNS = 150, 15, 21
_PERIOD = 0.04
_SIZES = ((640, 480), (872, 872), (2048, 2048))
_RAW: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rgb8": lambda rgb: rgb,
    "bgr8": lambda rgb: rgb[..., ::-1],
    "mono8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY),
}


def stages(recording: Recording, model: ModelName, size: int) -> dict[str, Figures]:
    """The whole step with scene depth, then its main stages. Only frames with joints count."""
    rig, pairs = rescaled(recording, (size, size), _FRAMES)
    tracker, networks = (
        PoseTracker(rig, model, _THREADS, "cpu"),
        Model(model, _THREADS, "cpu"),
    )
    watches = {name: Stopwatch() for name in ("step", "remap", "detector", "lifter")}
    worn = []
    for index, pair in enumerate(pairs):
        scene = _level_scene((index - DEPTH_LAG_FRAMES) * _PERIOD)
        with watches["step"].lap():
            tracker.add_depth(scene)
            pose = tracker.step(*pair, index * _PERIOD)
        worn.append(pose.status.has_skeleton)
    if not any(worn):
        raise InputError(f"Nobody wears the helmet in {recording.path}. Give another recording.")
    lifting, found = open_lifting(networks, rig, _THREADS, "cpu"), None
    for index, pair in enumerate(pairs):
        with watches["remap"].lap():
            views = tracker.virtual_views(*pair)
        with watches["detector"].lap():
            found = networks.detect(views, found)
        with watches["lifter"].lap():
            lifting.step(Sight(index * _PERIOD, pair, views, found))
    for watch in watches.values():
        watch.laps = np.array(watch.laps)[worn].tolist()
    table = {name: watch.figures() for name, watch in watches.items()}
    table["step"]["peak_mb"] = peak_megabytes() - 2 * len(pairs) * pairs[0][0].nbytes / 2**20
    if find_spec("timm"):
        table["yardstick"] = _yardstick()
        for row in table.values():
            row["yardsticks"] = row["median_ms"] / table["yardstick"]["median_ms"]
    return table


def _level_scene(stamp: float) -> SceneDepth:
    """The time that depth takes does not depend on its values."""
    blank, pose = SceneDepth.invalid(stamp, ""), rigid(np.eye(3), (0, 0, 1.5))
    ranges = np.full(blank.range.shape, 2, np.float32)
    return replace(blank, range=ranges, floor=pose[2], odom_from_helmet=pose, twist=np.zeros(6))


def _yardstick() -> Figures:
    """A plain float32 ResNet-18 on two images of 256 pixels."""
    import timm
    import torch

    torch.set_num_threads(_THREADS)
    network, batch = timm.create_model("resnet18").eval(), torch.rand(2, 3, 256, 256)
    watch = Stopwatch()
    with torch.inference_mode():
        network(batch)
        for _ in range(_YARDSTICK_RUNS):
            with watch.lap():
                network(batch)
    return watch.figures()


def inputs(recording: Recording, model: ModelName) -> dict[str, Figures]:
    """Median milliseconds from a pair as it arrives to the skeleton, by size and encoding."""
    table = {}
    for size in _SIZES:
        rig, pairs = rescaled(recording, size, _INPUT_FRAMES)
        tracker = PoseTracker(rig, model, _THREADS, "cpu")
        row = {
            encoding: _from_messages(
                tracker,
                rig,
                pairs,
                IMAGE,
                lambda rgb, e=encoding: images.image({}, _RAW[e](rgb), e),
            )
            for encoding in _RAW
        }
        row["jpeg"] = _from_messages(
            tracker, rig, pairs, COMPRESSED_IMAGE, lambda rgb: images.compressed_image({}, rgb)
        )
        row["side_by_side_h264"] = _from_video(tracker, rig, pairs)
        table["{}x{}".format(*size)] = row
    return table


def _from_messages(
    tracker: PoseTracker, rig: Rig, pairs: list[Pair], kind: str, encode: Callable[..., Any]
) -> float:
    watch, decode = Stopwatch(), images.PairDecoder(rig, tracker.pixels_per_radian)
    for index, pair in enumerate(pairs):
        messages = [build(kind, encode(image)) for image in pair]
        with watch.lap():
            frame = decode(*messages)
            tracker.step(frame.left, frame.right, index * _PERIOD)
    return watch.figures()["median_ms"]


def _from_video(tracker: PoseTracker, rig: Rig, pairs: list[Pair]) -> float:
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        frames = iter(open_recording(*write_side_by_side(Path(folder), rig, pairs, 25)))
        for _ in pairs:
            with watch.lap():
                frame = next(frames)
                tracker.step(frame.left, frame.right, frame.stamp)
    return watch.figures()["median_ms"]

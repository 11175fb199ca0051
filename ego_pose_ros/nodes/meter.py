"""Measures the live graph from outside: rate, latency, memory, start-up and mapping's accuracy."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor

from ego_pose_ros.benchmarks.clock import Figures
from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.scenes import misfit
from ego_pose_ros.messages.fields import Message, read_xyz, stamp_ns
from ego_pose_ros.messages.topics import TYPES, absolute
from ego_pose_ros.nodes.graph import NodeSpec
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.nodes.wire import message_class, qos

_PATIENCE_SECONDS = 90
_WARM_UP_SECONDS = 2.0
_PATH_FRAMES = 125


class _Meter:
    def __init__(self, context: rclpy.Context) -> None:
        self._node = rclpy.create_node("ego_pose_meter", context=context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self._node)
        self.frames: list[int] = []
        self.latencies: dict[int, float] = {}
        self.places: dict[int, list[float]] = {}
        for topic, callback in {
            "left/camera_info": lambda message: self.frames.append(stamp_ns(message)),
            "skeleton": self._on_skeleton,
            "odometry": self._on_place,
        }.items():
            kind = message_class(TYPES[topic])
            self._node.create_subscription(kind, absolute(topic), callback, qos(topic, 100))

    def _on_skeleton(self, message: Message) -> None:
        if message.joints:
            self.latencies[stamp_ns(message)] = (time.time_ns() - stamp_ns(message)) / 1e6

    def _on_place(self, message: Message) -> None:
        self.places[stamp_ns(message)] = read_xyz(message.pose.pose.position)

    def listen(self, seconds: float, until: Callable[[], object] = bool) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not until():
            self._executor.spin_once(0.05)

    def await_skeleton(self) -> None:
        since = time.time_ns()
        self.listen(_PATIENCE_SECONDS, lambda: next(reversed(self.latencies), 0) > since)
        if next(reversed(self.latencies), 0) <= since:
            raise InputError("No skeleton came from the nodes. See their messages above.")


def measure(specs: list[NodeSpec], seconds: float, path: np.ndarray | None) -> Figures:
    """Run a graph whose camera loops. `path` (T, 3) is the helmet's true one over a loop."""
    context = rclpy.Context()
    context.init(args=[])
    try:
        meter = _Meter(context)
        with running([spec for spec in specs if spec.name == "camera"]):
            with running([spec for spec in specs if spec.name != "camera"]) as processes:
                meter.await_skeleton()
                meter.listen(_WARM_UP_SECONDS)
                first = len(meter.frames)
                meter.listen(seconds)
                stamps = meter.frames[first:]
                meter.listen(0.5)
                memory = {f"{name}_mb": _peak_megabytes(p) for name, p in processes.items()}
            start = time.monotonic()
            with running([spec for spec in specs if spec.name == "pose"]):
                meter.await_skeleton()
                start_seconds = time.monotonic() - start
    finally:
        context.shutdown()

    latencies = [meter.latencies[stamp] for stamp in stamps if stamp in meter.latencies] or [np.nan]
    places = np.array([meter.places.get(stamp, [np.nan] * 3) for stamp in stamps])
    figures = {
        "fps": len(stamps) / seconds,
        "skeleton_percent": 100 * float(np.mean([stamp in meter.latencies for stamp in stamps])),
        "median_ms": float(np.median(latencies)),
        "p99_ms": float(np.percentile(latencies, 99)),
        "late_median_ms": float(np.median(latencies[len(latencies) * 9 // 10 :])),
        "pose_start_s": start_seconds,
        "mapped_percent": 100 * float(np.isfinite(places[:, 0]).mean()),
    }
    if path is not None and meter.places:
        figures["odom_mm"] = path_error(places, path)
    return figures | memory


def path_error(found: np.ndarray, loop: np.ndarray) -> float:
    """RMS millimetres of consecutive frames' places, NaN if unknown, from a `loop` (T, 3) of them.

    No message says which frame of the loop it is, and a count is spoilt by any that we missed. So
    each stretch is aligned by itself, in place and in time.
    """
    known = np.flatnonzero(np.isfinite(found[:, 0]))
    squares = [
        min(
            np.sum(misfit(found[part], loop[(part + k) % len(loop)]) ** 2) for k in range(len(loop))
        )
        for part in np.split(known, range(_PATH_FRAMES, len(known), _PATH_FRAMES))
        if len(part)
    ]
    return 1000 * float(np.sqrt(sum(squares) / len(known))) if squares else np.nan


def _peak_megabytes(process: Popen[bytes]) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else np.nan

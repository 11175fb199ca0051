"""From each frame's detections to a steady skeleton: the window, the lifter, the wearer."""

from typing import NamedTuple

import numpy as np

from ego_pose_ros.geometry.dense_range import dense_range
from ego_pose_ros.pose.model import Detections, Model
from ego_pose_ros.pose.wearer import Wearer
from ego_pose_ros.pose.window import Window
from ego_pose_ros.records import BenchmarkFrame, SceneDepth, Status


class Sight(NamedTuple):
    """One frame, as far as the tracker has taken it."""

    stamp: float
    images: tuple[np.ndarray, np.ndarray]
    views: np.ndarray | None  # both virtual views; None while a camera is out
    found: Detections
    benchmark: BenchmarkFrame | None = None
    status: Status = Status.TRACKING


class Lifted(NamedTuple):
    """One frame's skeleton, in the helmet frame."""

    positions: np.ndarray  # (22, 3)
    sigma: np.ndarray  # (22,)
    used_depth: bool


class Lifting:
    """Gives a model's lifter what it asks for."""

    def __init__(self, model: Model, baseline: float) -> None:
        self._model, self._baseline = model, baseline
        self._window = Window(baseline, model.frames, "heatmaps" in model.inputs)
        self._wearer = Wearer()

    def clear(self, wearer_too: bool) -> None:
        """Forget earlier frames, and perhaps the wearer's bones."""
        self._window.clear()
        if wearer_too:
            self._wearer = Wearer()

    def add_scene(self, scene: SceneDepth) -> None:
        """Join depth to an earlier frame."""
        self._window.add_scene(scene)

    def step(self, sight: Sight) -> Lifted:
        """Lift the next frame."""
        inputs, stamp, found, views = self._model.inputs, sight.stamp, sight.found, sight.views
        self._window.add_frame(stamp, found, views if "wrist_matches" in inputs else None)
        window = self._window.lifter_input()
        if "stereo_range" in inputs and found.heatmaps is not None:
            size = found.heatmaps.shape[-1]
            ranges = np.zeros((1, 2, size, size), np.float32)
            if views is not None:
                ranges[0] = dense_range(views, self._baseline, size)
            window = window._replace(stereo_range=ranges)
        positions, sigma = self._model.lift(window)
        used_depth = window.floor.any() if "floor" in inputs else window.depth_valid.any()
        return Lifted(
            self._wearer.step(positions, sigma, stamp),
            sigma,
            bool(used_depth and "scene_range" in inputs),
        )

"""Mapping's CPU time and accuracy on a recording, and its endurance."""

import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import cycle, islice

import cv2
import numpy as np

from ego_pose_ros.benchmarks.clock import Figures, Stopwatch, peak_megabytes
from ego_pose_ros.benchmarks.scaling import to_and_fro
from ego_pose_ros.benchmarks.stock import WINDOW_FRAMES, reconstruct_window
from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.scenes import read_truth, score_scenes
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.mapping.mapper import SceneMapper
from ego_pose_ros.pipeline import process
from ego_pose_ros.pose.manifest import ModelName
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.records import BodyView, SceneDepth

# The endurance run keeps this many frames in memory, as JPEG.
_LOOP_FRAMES = 1500
_PARTS = 6


class _TimedMapper(SceneMapper):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.watch = Stopwatch(time.process_time)

    def step(self, left: np.ndarray, right: np.ndarray, view: BodyView) -> SceneDepth:
        with self.watch.lap():
            return super().step(left, right, view)


def measure(recording: Recording, model: ModelName, stock: bool) -> Figures:
    """CPU time a frame; accuracy, if the recording has its truth; and with `stock`, the gain."""
    mapper, truth = _TimedMapper(recording.rig), read_truth(recording.path)
    tracker = PoseTracker(recording.rig, model, threads=1)
    results = process(recording, tracker, mapper, overlap=False)  # the clock counts every thread
    window = list(islice(results, WINDOW_FRAMES))
    scenes = [r.scene for part in (window, results) for r in part if r.scene and truth]
    figures = mapper.watch.figures()
    if scenes:
        figures |= asdict(score_scenes(scenes, recording.rig, truth))
    if stock:
        frames, views = list(islice(recording, len(window))), [r.pose.view for r in window]
        seconds, share = reconstruct_window(frames, views, recording.rig)
        gain = 1000 * seconds / sum(mapper.watch.laps[: len(window)])
        figures |= {"stock_s": seconds, "stock_registered_percent": 100 * share, "gain": gain}
    return figures


def endure(recording: Recording, model: ModelName, minutes: float) -> Iterator[Figures]:
    """Map a recording forward and backward for some minutes of input, reporting as it goes."""
    tracker = PoseTracker(recording.rig, model, threads=1)
    loop = [
        (
            [cv2.imencode(".jpg", image)[1] for image in (frame.left, frame.right)],
            tracker.step(frame.left, frame.right, frame.stamp).view,
        )
        for frame in islice(recording, _LOOP_FRAMES)
    ]
    if loop[-1][1].stamp <= loop[0][1].stamp:
        raise InputError(f"{recording.path} takes no time. Give a longer recording.")
    period = (loop[-1][1].stamp - loop[0][1].stamp) / (len(loop) - 1)
    mapper, played = (
        _TimedMapper(recording.rig),
        enumerate(cycle(loop[i] for i in to_and_fro(len(loop))), 1),
    )
    for _ in range(_PARTS):
        valid, mapper.watch.laps = [], []
        for number, (files, view) in islice(played, int(60 * minutes / period / _PARTS) + 1):
            left, right = (cv2.imdecode(file, cv2.IMREAD_COLOR) for file in files)
            scene = mapper.step(left, right, replace(view, stamp=number * period))
            valid.append(scene.valid)
        yield {
            "minutes": scene.stamp / 60,
            **mapper.watch.figures(),
            "valid_percent": 100 * float(np.mean(valid)),
            "peak_mb": peak_megabytes(),
        }

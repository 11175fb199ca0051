"""The speed of `track`, and of each export of a long result."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ego_pose_ros.benchmarks.clock import Figures
from ego_pose_ros.benchmarks.scaling import rescaled, to_and_fro, write_side_by_side
from ego_pose_ros.errors import InputError
from ego_pose_ros.exports.outputs import writers
from ego_pose_ros.exports.smoothing import smooth
from ego_pose_ros.mapping import can_map
from ego_pose_ros.pipeline import process
from ego_pose_ros.pose.manifest import ModelName
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.recordings.columns import Collector, Result
from ego_pose_ros.recordings.inputs import Recording, open_recording

_FRAMES, _FPS = 150, 25
# The video is by far the slowest export, and its time grows with its length alone.
_VIDEO_FRAMES = 250


def tracking(recording: Recording, model: ModelName, size: int) -> dict[str, Figures]:
    """Frames with a skeleton a second, from a side-by-side video, with loading the model."""
    rig, pairs = rescaled(recording, (size, size), _FRAMES)
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        looped = [pairs[index] for index in to_and_fro(len(pairs))]
        video = open_recording(*write_side_by_side(Path(folder), rig, looped, _FPS))
        for name in ["no_mapping", *["mapping"] * can_map()]:
            start = time.perf_counter()
            frames = _track(video, model, name == "mapping").tracked.sum()
            table[name] = {"fps": float(frames / (time.perf_counter() - start))}
    return table


def exports(recording: Recording, model: ModelName, minutes: float) -> dict[str, Figures]:
    """CPU time for each hour of result, and the most memory that each step adds to the result's."""
    short = _track(recording, model, can_map())
    if not short.tracked.any():
        raise InputError(f"Nobody wears the helmet in {recording.path}. Give another recording.")
    frames = max(2, round(60 * minutes * _FPS))
    long, brief = _lengthened(short, frames), _lengthened(short, min(frames, _VIDEO_FRAMES))
    table = {"smooth": _cost(smooth, long)}
    with tempfile.TemporaryDirectory() as folder:
        for kind, write in writers(None).items():
            path, result = Path(folder) / f"result{kind}", brief if kind == ".mp4" else long
            table[kind] = _cost(partial(write, path), result)
    return table


def _track(recording: Recording, model: ModelName, mapping: bool) -> Result:
    mapper, collector = None, Collector()
    if mapping:
        from ego_pose_ros.mapping.mapper import SceneMapper

        mapper = SceneMapper(recording.rig)
    for frame in process(recording, PoseTracker(recording.rig, model, threads=0), mapper):
        collector.add(frame)
    return collector.result()


def _lengthened(result: Result, frames: int) -> Result:
    rows = np.resize(to_and_fro(len(result.stamps)), frames)
    columns = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in vars(result).items()}
    return replace(Result(**columns), stamps=np.arange(frames) / _FPS)


def _cost(step: Callable[[Result], object], result: Result) -> Figures:
    """Tracing memory slows Python down, so the step runs once for each figure."""
    start = time.process_time()
    step(result)
    seconds = (time.process_time() - start) * 3600 * _FPS / len(result.stamps)
    tracemalloc.start()
    try:
        step(result)
        return {"cpu_s_an_hour": seconds, "peak_mb": tracemalloc.get_traced_memory()[1] / 2**20}
    finally:
        tracemalloc.stop()

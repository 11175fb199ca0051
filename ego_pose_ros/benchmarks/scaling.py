"""A recording as another camera would have delivered it."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.recordings.video import write_video

Pair = tuple[np.ndarray, np.ndarray]


def rescaled(recording: Recording, size: tuple[int, int], count: int) -> tuple[Rig, list[Pair]]:
    """The rig and the first `count` pairs, stretched to a width and height."""
    left, right = (lens.stretched(*size) for lens in recording.rig.lenses)
    pairs = [
        (cv2.resize(frame.left, size), cv2.resize(frame.right, size))
        for frame in islice(recording, count)
    ]
    return Rig((left, right), recording.rig.helmet_from_camera), pairs


def to_and_fro(count: int) -> list[int]:
    """An order of frames that can be looped without a jump."""
    return [*range(count), *range(count - 2, 0, -1)]


def write_side_by_side(folder: Path, rig: Rig, pairs: list[Pair], fps: int) -> tuple[Path, Path]:
    """Write a video and its calibration."""
    video, calibration = folder / "both.mp4", folder / "rig.yaml"
    with write_video(video, fps, light=True) as append:
        for pair in pairs:
            append(np.hstack(pair))
    calibration.write_text(format_rig(rig))
    return video, calibration

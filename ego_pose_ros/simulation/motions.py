"""Motions without pictures. They cost a hundredth of a clip, and teach how people move."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ego_pose_ros.files import check_version, read_arrays, write_arrays
from ego_pose_ros.simulation.body import random_body
from ego_pose_ros.simulation.clips import CLIP_FRAMES, labelled_frames, sample_motion
from ego_pose_ros.simulation.repertoire import random_motion, unusual_motion
from ego_pose_ros.simulation.workers import Source

FORMAT_VERSION = 1
_MOTIONS_IN_A_FILE = 100
_FRAMES = 24
_KEYS = ("positions", "map_from_helmet")


def write_motions(source: Source, folder: Path, unusual: bool, number: int) -> None:
    """Simulate one file of motions, unless an earlier run left it in `folder`."""
    path = folder / f"motions_{source.split}_{source.seed}_{number:06d}{'_unusual' * unusual}.npz"
    if path.exists():
        return
    rng, frames = source.rng(number, 2 + 2 * unusual), labelled_frames(_FRAMES)
    choose = unusual_motion if unusual else random_motion
    samples = [
        sample_motion(
            choose(source.assets, random_body(source.assets, rng), frames[-1] + 1, rng), frames
        )
        for _ in range(_MOTIONS_IN_A_FILE)
    ]
    arrays = {
        key: np.array(part, np.float32)
        for key, part in zip(_KEYS, zip(*samples, strict=True), strict=True)
    }
    write_arrays(path, {"format_version": FORMAT_VERSION, **arrays})


def read_motions(folders: list[Path]) -> list[list[np.ndarray]]:
    """For each file, `positions` and `map_from_helmet` of every stretch that is a clip long."""
    files = []
    for path in sorted(path for folder in folders for path in folder.glob("motions_*.npz")):
        version, *arrays = read_arrays(path, ("format_version", *_KEYS)).values()
        check_version(path, int(version), FORMAT_VERSION)
        stretches = (
            np.moveaxis(sliding_window_view(a, CLIP_FRAMES, axis=1), -1, 2) for a in arrays
        )
        files.append([np.concatenate(part) for part in stretches])
    return files

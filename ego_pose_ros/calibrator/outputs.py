"""The files that calibration writes. None of them ever replaces another."""

from itertools import count
from pathlib import Path

import numpy as np

from ego_pose_ros.files import write_new
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.recordings.pictures import write_picture


def write_rig(path: Path, rig: Rig, exchanged: bool, origin: str) -> None:
    """Write a camchain, whose cam0 is the wearer's right camera if `exchanged`."""
    header = (
        f"# From ego-pose calibrate: {origin}.\n# cam0 is on the wearer's {SIDES[exchanged]}.\n"
    )
    write_new(path, (header + format_rig(rig.exchanged() if exchanged else rig)).encode())


def write_coverage(rig_path: Path, picture: np.ndarray) -> Path:
    """Write an RGB picture beside a calibration, under the first free name."""
    names = (f"{rig_path.stem}-coverage{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    path = next(path for path in map(rig_path.with_name, names) if not path.exists())
    write_picture(path, picture)
    return path

"""Plots both knees' flexion from a result of `ego-pose track`, or from a bag of skeletons.

python3 examples/plot_knees.py walk.npz knees.png
"""

import argparse
from pathlib import Path

import numpy as np

from ego_pose_ros import InputError
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.geometry.angles import ANGLE_NAMES, joint_angles
from ego_pose_ros.recordings.results import read_result

try:
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise SystemExit("matplotlib is not installed. Run pip install matplotlib.") from None


def plot(path: Path) -> Figure:
    """The lines break wherever a frame was dropped or has no skeleton."""
    result = read_result(path)
    timeline = Timeline.of(result.stamps)
    degrees = np.degrees(joint_angles(result.positions))[timeline.rows]
    degrees[timeline.rows == DROPPED] = np.nan
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    for side in ("left", "right"):
        knee = degrees[:, ANGLE_NAMES.index(f"{side}_knee_flexion")]
        axes.plot(timeline.times, knee, ".-", markersize=3, label=side)
    axes.set(xlabel="seconds", ylabel="knee flexion, degrees")
    axes.legend(loc="upper right")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("picture", type=Path, help="a new .png, .svg or .pdf file")
    options = parser.parse_args()
    if options.picture.exists() or not options.picture.suffix:
        parser.error(f"{options.picture} exists or has no suffix. Give a new name, as knees.png.")
    try:
        plot(options.result).savefig(options.picture)
    except (InputError, OSError, ValueError) as error:
        parser.error(str(error))

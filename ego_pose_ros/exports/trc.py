"""A result as a TRC marker file for OpenSim: millimetres, with X forward, Y up and Z right."""

from pathlib import Path

import numpy as np

from ego_pose_ros.exports.placement import place, require_skeleton
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.files import write_lines
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, JOINT_NAMES
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.recordings.columns import Result, blocks

# Readers ignore the original file's name, so it holds the format's version.
HEADER = "PathFileType\t4\t(X/Y/Z)\tego_pose_ros_v1.trc\n"
_OPENSIM_FROM_WORLD = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
_ROW = "%d\t%.6f" + "\t%.2f" * 3 * JOINT_COUNT + "\n"


def write_trc(path: Path, result: Result) -> None:
    """Write each joint as a marker. A frame with no skeleton, or no place in the map, is NaN.

    OpenSim's inverse kinematics stops at such a frame, so those at either end are left out.
    """
    require_skeleton(result, path)
    timeline, placement = Timeline.of(result.stamps), place(result)
    known = (timeline.rows != DROPPED) & (result.tracked & ~placement.held)[timeline.rows]
    span = np.arange(known.argmax(), len(known) - known[::-1].argmax())
    rate = f"{1 / timeline.period:.6f}"
    facts = {
        "DataRate": rate,
        "CameraRate": rate,
        "NumFrames": str(len(span)),
        "NumMarkers": str(JOINT_COUNT),
        "Units": "mm",
        "OrigDataRate": rate,
        "OrigDataStartFrame": "1",
        "OrigNumFrames": str(len(known)),
    }
    names = ["Frame#", "Time", *(f"{name}\t\t" for name in JOINT_NAMES)]
    axes = ["", "", *(f"{axis}{joint + 1}" for joint in range(JOINT_COUNT) for axis in "XYZ")]
    with write_lines(path) as write:
        write(HEADER)
        for cells in (facts, facts.values(), names, axes, ()):
            write("\t".join(cells) + "\n")
        for frames in blocks(span):
            rows = timeline.rows[frames]
            points = apply(placement.world_from_helmet[rows], result.positions[rows])
            points[~known[frames]] = np.nan
            values = (1000 * points @ _OPENSIM_FROM_WORLD.T).reshape(len(rows), -1)
            for frame, cells in zip(frames, values.tolist(), strict=True):
                write((_ROW % (frame + 1, timeline.times[frame], *cells)).replace("nan", "NaN"))

"""A result as CSV: one row a frame, with empty cells for what is unknown."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.files import write_lines
from ego_pose_ros.geometry.angles import ANGLE_NAMES, joint_angles
from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.recordings.columns import Result, blocks
from ego_pose_ros.records import Status

FORMAT_VERSION = 1
_POSE = dict.fromkeys(("x", "y", "z", "qx", "qy", "qz", "qw"), "%.5f")
_JOINT = _POSE | {"sigma": "%.4f", "seen": "%.0f"}
_COLUMNS = (
    {"frame": "%d", "time": "%.6f", "status": "%s", "stamp": "%.6f"}
    | {f"{name}_deg": "%.2f" for name in ANGLE_NAMES}
    | {f"{joint}_{part}": style for joint in JOINT_NAMES for part, style in _JOINT.items()}
    | {f"helmet_{part}": style for part, style in _POSE.items()}
    | {"map_number": "%.0f", "format_version": "%d"}
)
HEADER = ",".join(_COLUMNS) + "\n"
_ROW = ",".join(_COLUMNS.values()) + "\n"
_STATUS = {status.value: status.name.lower() for status in Status} | {DROPPED: "dropped"}


def write_csv(path: Path, result: Result) -> None:
    """Write angles in degrees, joints in the helmet frame, and the helmet in the map frame."""
    timeline = Timeline.of(result.stamps)
    with write_lines(path) as write:
        write(HEADER)
        for frames in blocks(np.arange(len(timeline.rows))):
            rows = timeline.rows[frames]
            values = _values(result, rows)
            values[rows == DROPPED] = np.nan
            statuses = np.where(rows == DROPPED, DROPPED, result.status[rows].astype(int))
            for frame, status, cells in zip(frames, statuses, values.tolist(), strict=True):
                line = _ROW % (
                    frame,
                    timeline.times[frame],
                    _STATUS[status],
                    *cells,
                    FORMAT_VERSION,
                )
                write(line.replace("nan", ""))


def _values(result: Result, rows: np.ndarray) -> np.ndarray:
    positions, sigma = result.positions[rows], result.sigma[rows]
    seen = np.where(np.isnan(sigma), np.nan, result.seen[rows])
    joints = np.dstack([positions, result.orientations[rows], sigma, seen])
    helmet = np.full((len(rows), len(_POSE) + 1), np.nan)
    poses = result.map_from_helmet[rows]
    if (valid := np.isfinite(poses).all(axis=(1, 2))).any():
        turns = Rotation.from_matrix(poses[valid, :3, :3]).as_quat(canonical=True)
        numbers = result.map_number[rows][valid]
        helmet[valid] = np.column_stack([poses[valid, :3, 3], turns, numbers])
    angles = np.degrees(joint_angles(positions))
    return np.column_stack([result.stamps[rows], angles, joints.reshape(len(rows), -1), helmet])

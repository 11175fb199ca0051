"""Offline smoothing: each joint's path as a smoothing spline, which uses future frames too."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy.linalg import solveh_banded

from ego_pose_ros.exports.placement import helmet_path
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.geometry.bones import typical_lengths, with_lengths
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, orientations
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.recordings.columns import Result, blocks
from ego_pose_ros.records import Status

# The spline averages over about this long for a joint of this sigma, and longer for a worse one.
_JOINT_SECONDS, _SIGMA = 0.053, 0.05
# Without mapping it must average less: the head's motion is then in every joint's path.
_UNLOCATED_SECONDS = 0.03
# Steeper than an inverse variance, because a joint's errors last longer when they are large.
_SIGMA_POWER = 3
# Mapping's own jitter would otherwise go into the joints.
_HELMET_SECONDS = 0.025
# After the helmet has been empty for this long, the bones may be somebody else's.
_NEW_WEARER_SECONDS = 2.0


def smooth(result: Result) -> Result:
    """The result with steadier joints and constant bones. Nothing is carried across a gap."""
    rows = np.flatnonzero(result.tracked)
    if result.smoothed or not len(rows):
        return result
    timeline = Timeline.of(result.stamps)
    places = np.flatnonzero(timeline.rows != DROPPED)[rows]
    bending = _bending(timeline.times[places], np.diff(places) == 1, timeline.period)

    # A planted foot stands still only in a frame that does not turn with the head.
    still_from_helmet, located = _helmet_motion(result, rows)
    trust = np.where(located, 1, (_JOINT_SECONDS / _UNLOCATED_SECONDS) ** 4)
    entries = still_from_helmet.reshape(-1, 16)
    entries[:] = _spline(entries, np.ones(len(rows)), _HELMET_SECONDS**4 * bending)
    helmet_from_still = np.linalg.inv(still_from_helmet)
    positions, turns = result.positions.copy(), result.orientations.copy()
    for joint in range(JOINT_COUNT):
        path = apply(still_from_helmet, positions[rows, joint, None])[:, 0]
        weights = trust * (_SIGMA / result.sigma[rows, joint].astype(float)) ** _SIGMA_POWER
        path = _spline(path, weights, _JOINT_SECONDS**4 * bending)
        positions[rows, joint] = apply(helmet_from_still, path[:, None])[:, 0]

    empty_seconds = np.cumsum(result.status == Status.NO_WEARER)[rows] * timeline.period
    for wearing in np.split(rows, np.flatnonzero(np.diff(empty_seconds) > _NEW_WEARER_SECONDS) + 1):
        lengths = typical_lengths(result.positions[wearing[0] : wearing[-1] + 1])
        for block in blocks(wearing):
            positions[block] = with_lengths(positions[block], result.sigma[block] ** 2, lengths)
            turns[block] = orientations(positions[block])
    return replace(result, positions=positions, orientations=turns, smoothed=True)


def _helmet_motion(result: Result, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The helmet's poses (N, 4, 4), and where mapping gives them (N,). Elsewhere it rests."""
    poses, numbers = helmet_path(result)
    known = (np.diff(numbers[rows]) == 0) & (numbers[rows[1:]] > 0)
    steps = np.tile(np.eye(4), (len(rows), 1, 1))
    for block in blocks(np.flatnonzero(known)):
        steps[block + 1] = np.linalg.solve(poses[rows[block]], poses[rows[block + 1]])
    return np.fromiter(accumulate(steps, np.matmul), (float, (4, 4)), len(rows)), numbers[rows] > 0


def _bending(times: np.ndarray, joined: np.ndarray, period: float) -> np.ndarray:
    """The sum of squared accelerations, as the lower bands (3, N) of a quadratic form."""
    # Stamps that nearly coincide would make it singular.
    seconds = np.maximum(np.diff(times), period / 2)
    early, late = seconds[:-1], seconds[1:]
    stencil = np.array([1 / early, -1 / early - 1 / late, 1 / late]) * 2 / (early + late)
    stencil *= joined[:-1] & joined[1:]
    bands = np.zeros((3, len(times)))
    for row, column in zip(*np.tril_indices(3), strict=True):
        bands[row - column, column : column + len(early)] += stencil[row] * stencil[column]
    return bands


def _spline(values: np.ndarray, weights: np.ndarray, bending: np.ndarray) -> np.ndarray:
    """The values (N, K) that minimise their weighted squared change plus their bending."""
    bands = bending.copy()
    bands[0] += weights
    return solveh_banded(bands, values * weights[:, None], lower=True)

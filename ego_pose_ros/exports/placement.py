"""Where the wearer stands in an export: in the map, or about a fixed pelvis."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.angles import spine_axes
from ego_pose_ros.geometry.bones import typical_lengths
from ego_pose_ros.geometry.skeleton import BONES, JOINT
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.recordings.columns import Result, blocks, last_known

# Live mapping skips frames. The helmet's pose is interpolated between two that are this close.
_BRIDGE_SECONDS = 0.3
# A standing pelvis is this much higher than the thigh and the shin are long.
_FOOT_AND_HIP_METRES = 0.09


@dataclass(frozen=True)
class Placement:
    """A world with z up and its floor at z = 0, for T frames."""

    mapped: bool  # whether that world is the map; if not, the pelvis is fixed in it
    world_from_helmet: np.ndarray  # (T, 4, 4) NaN without a skeleton
    held: np.ndarray  # (T,) mapping has no pose, so the pelvis stays where it last was


def require_skeleton(result: Result, path: Path) -> None:
    """Refuse to make a file that would have nobody in it."""
    if not result.tracked.any():
        raise InputError(f"No frame has a skeleton for {path}. Run `ego-pose check` on the input.")


def helmet_path(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """`map_from_helmet` (T, 4, 4) and `map_number` (T,), 0 if unknown, with short holes bridged."""
    poses, stamps = result.map_from_helmet.astype(float), result.stamps
    known = result.depth_valid & np.isfinite(poses).all(axis=(1, 2))
    numbers = np.where(known, result.map_number, 0)
    before, after = last_known(known), len(known) - 1 - last_known(known[::-1])[::-1]
    past, span = stamps - stamps[before], stamps[after] - stamps[before]
    bridged = (past > 0) & (past < span) & (span <= _BRIDGE_SECONDS)
    bridged &= (numbers[before] == numbers[after]) & known[before]
    for rows in blocks(np.flatnonzero(bridged)):
        start, end, share = poses[before[rows]], poses[after[rows]], past[rows] / span[rows]
        step = invert(start) @ end
        turn = Rotation.from_matrix(step[:, :3, :3]).as_rotvec() * share[:, None]
        shift = step[:, :3, 3] * share[:, None]
        poses[rows] = start @ rigid(Rotation.from_rotvec(turn).as_matrix(), shift)
        numbers[rows] = numbers[before[rows]]
    return poses, numbers


def place(result: Result) -> Placement:
    """The first map is the world. A later one is turned and slid to go on where the wearer was."""
    tracked = result.tracked
    poses, numbers = helmet_path(result)
    located = tracked & (numbers > 0)

    def helmet_from_pelvis(rows: np.ndarray) -> np.ndarray:
        joints = result.positions[rows].astype(float)
        return rigid(spine_axes(joints)[..., 0, :, :], joints[..., JOINT["pelvis"], :])

    def pelvis(rows: np.ndarray) -> np.ndarray:
        return poses[rows] @ helmet_from_pelvis(rows)

    poses[~tracked] = np.nan
    mapped, rows = bool(located.any()), np.flatnonzero(located)
    world_from_map = {numbers[located.argmax()]: np.eye(4)}
    stays = np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1)
    for earlier, stay in pairwise(stays):
        if (number := numbers[stay[0]]) not in world_from_map:
            world_from_map[number] = _joining(pelvis(earlier[-1]), pelvis(stay[0]))
        poses[stay] = world_from_map[number] @ poses[stay]

    last, fixed = last_known(located), np.eye(4)
    if tracked.any() and not mapped:
        leg = np.isin(BONES[:, 1], (JOINT["left_knee"], JOINT["left_ankle"]))
        fixed[2, 3] = typical_lengths(result.positions)[leg].sum() + _FOOT_AND_HIP_METRES
    for rows in blocks(np.flatnonzero(tracked & ~located)):
        poses[rows] = (pelvis(last[rows]) if mapped else fixed) @ invert(helmet_from_pelvis(rows))
    return Placement(mapped, poses, tracked & ~located & mapped)


def _joining(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The turn about z and the slide along the floor that bring one pose nearest to another."""
    turn = before[:3, :3] @ after[:3, :3].T
    yaw = np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])
    turn = Rotation.from_euler("z", yaw).as_matrix()
    return rigid(turn, (before[:3, 3] - turn @ after[:3, 3]) * (1, 1, 0))

"""A result as a BVH animation: centimetres, Y up, and a T-pose at rest that faces +Z.

A joint turns one bone. Where several bones leave a joint and move apart, the others get a joint
of their own at the same place, so that the file's joints are the tracked ones.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.exports.placement import place, require_skeleton
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.files import write_lines
from ego_pose_ros.geometry.angles import spine_axes
from ego_pose_ros.geometry.bones import TO_BONES, TO_JOINTS, typical_lengths, with_lengths
from ego_pose_ros.geometry.skeleton import BONES, JOINT, JOINT_NAMES, carry, joint_axes
from ego_pose_ros.geometry.transforms import apply, unit
from ego_pose_ros.recordings.columns import Result, blocks, last_known

# BVH has no NaN. This joint moves nothing, and its X rotation says what a frame repeats.
_GAP, _PLACE_HELD, _POSE_HELD = "tracking_gap", 30, 60
_CHANNELS = "Zrotation Xrotation Yrotation"
HEADER = f"""HIERARCHY
ROOT pelvis
{{
  OFFSET 0.000 0.000 0.000
  CHANNELS 6 Xposition Yposition Zposition {_CHANNELS}
  JOINT {_GAP}
"""
_AXES = [1, 2, 0]  # BVH's X, Y and Z among ours

# The direction of the bone that ends at each joint, on the left. The trunk is the mean body's.
_REST = {
    "spine_low": (-3.9, 0, 8.0),
    "spine_mid": (1.1, 0, 14.9),
    "spine_upper": (-0.7, 0, 12.6),
    "neck": (3.8, 0, 18.0),
    "head": (3.3, 0, 9.7),
    "shoulder": (4.8, 17.4, 8.5),
    "elbow": (0, 1, 0),
    "wrist": (0, 1, 0),
    "fingertip": (0, 1, 0),
    "hip": (-0.9, 11.0, -1.7),
    "knee": (0, 0, -1),
    "ankle": (0, 0, -1),
    "toe": (14.3, 0, -5.2),
}
_DIRECTIONS = unit(
    np.array(
        [
            np.multiply(_REST[name.removeprefix("left_").removeprefix("right_")], (1, side, 1))
            for name in np.take(JOINT_NAMES, BONES[:, 1])
            for side in [-1 if name.startswith("right_") else 1]
        ]
    )
)
# The added joints, by the joint that their bone ends at.
_ADDED = {"spine_low": "spine_base"} | {
    f"{side}_{end}": f"{side}_{name}"
    for side in ("left", "right")
    for end, name in (("shoulder", "collar"), ("hip", "pelvis"))
}
_NAMES = (*JOINT_NAMES, *_ADDED.values(), _GAP)
# For each bone, the joint of the file that turns it.
_TURNERS = [_NAMES.index(_ADDED.get(JOINT_NAMES[b], JOINT_NAMES[a])) for a, b in BONES]
# For each joint of the file: the tracked joint at its place, and its parent.
_SITES = np.array([*JOINT.values(), *(BONES[BONES[:, 1] == JOINT[end], 0][0] for end in _ADDED), 0])
_PARENTS = _SITES.copy()
_PARENTS[BONES[:, 1]] = _TURNERS
_TIPS = {"head": (0, 0, 0.15), _GAP: (-0.1, 0, 0)}


def write_bvh(path: Path, result: Result) -> None:
    """Write every frame, at a steady rate and with constant bones."""
    require_skeleton(result, path)
    tracked = result.tracked
    timeline, placement = Timeline.of(result.stamps), place(result)
    rows = timeline.every(timeline.period)
    measured = (rows != DROPPED) & tracked[rows]
    gaps = np.where(measured, _PLACE_HELD * placement.held[rows], _POSE_HELD)
    rows = last_known(tracked)[rows[last_known(rows != DROPPED)]]
    lengths = typical_lengths(result.positions)
    rest = TO_JOINTS @ (_DIRECTIONS * lengths[:, None])
    order = list(_descend(0))

    line = " ".join(["%.3f"] * (3 + 3 * len(order))) + "\n"
    previous = np.zeros((1, 3 * len(order)))
    with write_lines(path) as write:
        write("HIERARCHY\n" + _hierarchy(0, rest, ""))
        write(f"MOTION\nFrames: {len(rows)}\nFrame Time: {timeline.period:.9f}\n")
        for frames in blocks(np.arange(len(rows))):
            block = rows[frames]
            joints = with_lengths(result.positions[block], result.sigma[block] ** 2, lengths)
            world_from_helmet = placement.world_from_helmet[block]
            angles = _euler(_local_turns(joints, rest, world_from_helmet))
            angles[:, -1] = np.outer(gaps[frames], (0, 1, 0))
            # Without leaps of a full turn, which a player would spin through.
            angles = np.vstack([previous, angles[:, order].reshape(len(block), -1)])
            angles = np.unwrap(angles, period=360, axis=0)[1:]
            previous = angles[-1:]
            roots = 100 * apply(world_from_helmet, joints[:, :1])[:, 0, _AXES]
            for cells in np.hstack([roots, angles]).tolist():
                write(line % tuple(cells))


def _children(joint: int) -> list[int]:
    """The added joints first, so that the gap's is in the file's opening lines."""
    return [child for child in range(len(_NAMES) - 1, 0, -1) if _PARENTS[child] == joint]


def _descend(joint: int) -> Iterator[int]:
    yield joint
    for child in _children(joint):
        yield from _descend(child)


def _hierarchy(joint: int, rest: np.ndarray, indent: str) -> str:
    def offset(metres: np.ndarray) -> str:
        return "OFFSET {:.3f} {:.3f} {:.3f}".format(*100 * np.take(metres, _AXES))

    name, bone = _NAMES[joint], rest[_SITES[joint]] - rest[_SITES[_PARENTS[joint]]]
    kind, channels = ("JOINT", "3") if joint else ("ROOT", "6 Xposition Yposition Zposition")
    lines = [f"{kind} {name}", "{", f"  {offset(bone)}", f"  CHANNELS {channels} {_CHANNELS}"]
    if not (children := _children(joint)):
        tip = np.array(_TIPS.get(name, 0.03 * unit(bone)))
        lines += ["  End Site", "  {", f"    {offset(tip)}", "  }"]
    below = "".join(_hierarchy(child, rest, indent + "  ") for child in children)
    return "".join(f"{indent}{line}\n" for line in lines) + below + f"{indent}}}\n"


def _local_turns(joints: np.ndarray, rest: np.ndarray, world_from_helmet: np.ndarray) -> np.ndarray:
    """Each joint of the file's rotation from rest within its parent, (T, joints, 3, 3)."""
    turns = (joint_axes(joints) @ joint_axes(rest).swapaxes(-1, -2))[:, _SITES]
    turns[:, 0] = spine_axes(joints)[:, 0]
    # Those carry the twist. A last swing lays each bone exactly on the tracked one.
    columns = turns[:, _TURNERS].swapaxes(-1, -2)
    aims, bones = _DIRECTIONS[:, None] @ columns, unit(TO_BONES @ joints)[:, :, None]
    turns[:, _TURNERS] = carry(columns, aims, bones).swapaxes(-1, -2)
    local = turns[:, _PARENTS].swapaxes(-1, -2) @ turns
    local[:, 0] = world_from_helmet[:, :3, :3] @ turns[:, 0]
    return local


def _euler(turns: np.ndarray) -> np.ndarray:
    """Degrees about BVH's Z, X and Y."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles still give the rotation
        angles = Rotation.from_matrix(turns.reshape(-1, 3, 3)).as_euler("XYZ", degrees=True)
    # A knee or hip that bends past a right angle should go on, and not turn over.
    over = (np.abs(angles[:, ::2]) > 90).all(axis=1)
    angles[over] = angles[over] * (1, -1, 1) + 180
    return angles.reshape(turns.shape[:-1])

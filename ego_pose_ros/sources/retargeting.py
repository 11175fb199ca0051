"""Carries a capture over to the motion bank's generic skeleton, axes, unit and rate.

As in the assets' files, x is left, y up and z forward.
"""

import re

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.simulation.assets import MOTION_FPS
from ego_pose_ros.sources.bvh import Capture

# A T-pose with the arms 8 degrees down: each joint's parent and offset. `?` is l, or r mirrored.
_TRUNK = {
    "pelvis": ("", (0, 0, 0)),
    "spine": ("pelvis", (0, 0.17, 0)),
    "chest": ("spine", (0, 0.12, 0)),
    "neck": ("chest", (0, 0.2, 0)),
    "head": ("neck", (0, 0.1, 0.01)),
    "head_top": ("head", (0, 0.15, 0)),
}
_ARM = {
    "collar_?": ("chest", (0.03, 0.15, 0)),
    "upperarm_?": ("collar_?", (0.145, 0, -0.01)),
    "lowerarm_?": ("upperarm_?", (0.277, -0.039, 0)),
    "hand_?": ("lowerarm_?", (0.248, -0.035, 0)),
    "hand_tip_?": ("hand_?", (0.158, -0.022, 0)),
}
_LEG = {
    "thigh_?": ("pelvis", (0.088, 0.026, -0.01)),
    "calf_?": ("thigh_?", (-0.003, -0.408, -0.037)),
    "foot_?": ("calf_?", (-0.003, -0.409, -0.034)),
    "ball_?": ("foot_?", (0, -0.036, 0.13)),
}
_SKELETON = _TRUNK | {
    name.replace("?", side): (parent.replace("?", side), (sign * x, y, z))
    for limb in (_ARM, _LEG)
    for side, sign in (("l", 1), ("r", -1))
    for name, (parent, (x, y, z)) in limb.items()
}
NAMES = list(_SKELETON)
PARENTS = np.array([NAMES.index(parent) if parent else -1 for parent, _ in _SKELETON.values()])
OFFSETS = np.array([offset for _, offset in _SKELETON.values()], dtype=float)

# What captures call the limbs' joints. "Shoulder", "hip" and "leg" mean different things from one
# naming to the next, so they come last. The trunk's joints follow from the hierarchy.
_ALIASES = {
    "upperarm": ("upperarm", "uparm", "arm", "shldr", "shoulder"),
    "lowerarm": ("lowerarm", "forearm", "lowarm", "elbow"),
    "hand": ("hand", "wrist"),
    "thigh": ("upperleg", "upleg", "thigh", "hip"),
    "calf": ("lowerleg", "lowleg", "calf", "shin", "knee", "leg"),
    "foot": ("foot", "ankle"),
}
_LIMBS = [
    [f"{part}_{side}" for part in parts]
    for parts in (("upperarm", "lowerarm", "hand"), ("thigh", "calf", "foot"))
    for side in "lr"
]
_UPRIGHT = float(np.cos(np.radians(35)))


def to_generic(capture: Capture) -> tuple[np.ndarray, np.ndarray]:
    """At 25 fps: the local quaternions (T, J, 4) of `NAMES`, and the pelvis in metres (T, 3)."""
    source = _match(capture)
    zero_pose = np.array([capture.offsets[_lineage(capture, j)].sum(0) for j in source.values()])
    rest = dict(zip(source, zero_pose, strict=True))
    bank_from_file = _axes(rest)
    rest = {name: bank_from_file @ point for name, point in rest.items()}
    alignment = _alignment(rest)
    positions, rotations = _in_world(capture)

    turns = np.empty((len(positions), len(NAMES), 3, 3))
    for joint, name in enumerate(NAMES):
        if name in source:
            turn = bank_from_file @ rotations[:, source[name]] @ bank_from_file.T
            turns[:, joint] = turn @ alignment.get(name, np.eye(3))
        else:
            turns[:, joint] = turns[:, PARENTS[joint]]
    thigh, calf, foot = (NAMES.index(name) for name in _LIMBS[2])
    leg = np.linalg.norm(np.diff([rest[name] for name in _LIMBS[2]], axis=0), axis=1).sum()
    metres = np.linalg.norm(OFFSETS[[calf, foot]], axis=1).sum() / leg
    hips = positions[:, [source["thigh_l"], source["thigh_r"]]].mean(axis=1) @ bank_from_file.T
    root = hips * metres - turns[:, 0] @ (OFFSETS[thigh] * (0, 1, 1))

    turns[:, 1:] = turns[:, PARENTS[1:]].swapaxes(-1, -2) @ turns[:, 1:]
    quaternions = Rotation.from_matrix(turns.reshape(-1, 3, 3)).as_quat(canonical=True)
    return quaternions.reshape(len(root), -1, 4), root - root[0] * (1, 0, 1)


def _match(capture: Capture) -> dict[str, int]:
    """The captured joint that turns each generic joint."""
    plain = [re.sub(r".*:|mixamorig\d*|[\W_]", "", name.lower()) for name in capture.names]
    spellings = {"head": ["head"]} | {
        f"{part}_{side[0]}": [
            spelling
            for alias in aliases
            for spelling in (side + alias, side[0] + alias, alias + side, alias + side[0])
        ]
        for part, aliases in _ALIASES.items()
        for side in ("left", "right")
    }
    source = {
        name: next((plain.index(word) for word in words if word in plain), -1)
        for name, words in spellings.items()
    }
    if missing := [name for name, joint in source.items() if joint < 0]:
        raise InputError(
            f"No joint has a known name for {', '.join(missing)}. Name them as Mixamo does."
        )
    lineage = {name: _lineage(capture, joint) for name, joint in source.items()}
    trunk = [joint for joint in lineage["upperarm_l"] if joint in lineage["upperarm_r"]]
    hips = [joint for joint in lineage["thigh_l"] if joint in lineage["thigh_r"]]
    chained = all(source[a] in lineage[b] and source[b] in lineage[c] for a, b, c in _LIMBS)
    if not (chained and hips and trunk and trunk[0] == hips[0] == lineage["head"][0]):
        raise InputError("Its limbs and head do not hang from one root. Export one whole person.")
    spine = [joint for joint in trunk[:-1] if joint not in hips] or trunk[-1:]
    source |= {"pelvis": hips[-1], "spine": spine[(len(spine) - 1) // 2], "chest": trunk[-1]}
    for name, child in (("neck", "head"), ("collar_l", "upperarm_l"), ("collar_r", "upperarm_r")):
        source[name] = lineage[child][-2:][0]
    return source


def _lineage(capture: Capture, joint: int) -> list[int]:
    """The joints from the root down to this one."""
    chain = [joint]
    while capture.parents[chain[-1]] >= 0:
        chain.append(capture.parents[chain[-1]])
    return chain[::-1]


def _axes(rest: dict[str, np.ndarray]) -> np.ndarray:
    """The rotation from the file's axes to the bank's, from which way its zero pose stands."""
    across = rest["thigh_l"] - rest["thigh_r"]
    trunk = rest["head"] - (rest["thigh_l"] + rest["thigh_r"]) / 2
    legs = [rest[f"thigh_{side}"] - rest[f"foot_{side}"] for side in "lr"]
    left, up = (np.round(unit(direction)) for direction in (across, trunk))
    square = left @ left == up @ up == 1 and left @ up == 0
    if not (square and (unit(np.array(legs)) @ up > _UPRIGHT).all()):
        raise InputError(
            "With all angles at zero it does not stand upright. "
            "Export it with a T-pose or an A-pose as the rest pose."
        )
    return np.array([left, up, np.cross(left, up)])


def _alignment(rest: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The rotations that take the generic T-pose's limbs to the capture's zero pose."""
    turns = {}
    for upper, lower, end in _LIMBS:
        turn = np.eye(3)
        for joint, child in ((upper, lower), (lower, end)):
            generic, captured = OFFSETS[NAMES.index(child)], rest[child] - rest[joint]
            if not captured.any():
                raise InputError(f"Its {joint} has no length. Export it with the bones' offsets.")
            turn = turns[joint] = _swing(turn @ generic, captured) @ turn
        # A hand goes on from its forearm. A foot is flat, but rolls with a leg that is splayed.
        frontal = np.array([generic, captured]) * (1, 1, 0)
        turns[end] = turn if end.startswith("hand") else _swing(*frontal)
    return turns


def _swing(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The shortest rotation between two directions."""
    start, end = unit(start), unit(end)
    return Rotation.from_quat([*np.cross(start, end), 1 + start @ end + 1e-12]).as_matrix()


def _in_world(capture: Capture) -> tuple[np.ndarray, np.ndarray]:
    """Each captured joint's position (T, J, 3) and rotation (T, J, 3, 3), at the bank's rate."""
    last = len(capture.quaternions) - 1
    step = 1 / (MOTION_FPS * capture.frame_seconds)
    # Frame Time is rounded in the file, which must not cost the last frame.
    places = np.minimum(np.arange(int(last / step + 0.01) + 1) * step, last)
    before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
    share = (places - before)[:, None, None]
    positions = (1 - share) * capture.translations[before] + share * capture.translations[after]
    first, second = capture.quaternions[before], capture.quaternions[after]
    second = np.where((first * second).sum(axis=-1, keepdims=True) < 0, -second, second)
    blend = Rotation.from_quat(((1 - share) * first + share * second).reshape(-1, 4))
    rotations = blend.as_matrix().reshape(len(places), -1, 3, 3)
    for joint, parent in enumerate(capture.parents):
        if parent >= 0:
            turned = np.einsum("tij,tj->ti", rotations[:, parent], positions[:, joint])
            positions[:, joint] = positions[:, parent] + turned
            rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
    return positions, rotations

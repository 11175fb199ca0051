"""Changes to a captured performance. A network that trains for long would learn each by heart."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.simulation.assets import MOTION_FPS, Performance
from ego_pose_ros.simulation.scripts import reaching

# Frames on either side of an excerpt, which tell where the floor is.
_MARGIN = 40
_PACE_SPREAD, _REACHING_SHARE = 0.14, 0.07
_ARM = ("collar", "upperarm", "lowerarm", "hand")
# How often some joints wander, and by how many degrees about x, y and z.
_WANDERING = (
    (0.3, {"neck": (3, 8, 14), "head": (3, 9, 16)}),  # people in a studio seldom look about
    (0.2, {"upperarm": (14, 14, 16), "lowerarm": (0, 0, 16), "hand": (15, 25, 12)}),
    (0.1, {"thigh": (9, 9, 10), "calf": (0, 9, 0), "foot": (4, 10, 8)}),
)


def at_any_pace(performance: Performance, frames: int, rng: np.random.Generator) -> Performance:
    """At least `frames` frames of a performance, a little faster or slower."""
    last = len(performance.root) - 1
    pace = min(rng.lognormal(0, _PACE_SPREAD), last / frames)
    times = rng.uniform(0, last - pace * (frames - 1)) + pace * np.arange(
        -_MARGIN, frames + _MARGIN
    )
    times = times[(times >= 0) & (times < last)]
    before, share = times.astype(int), times[:, None] % 1
    first, second = unit(performance.quaternions[[before, before + 1]])
    second *= np.where((first * second).sum(axis=-1, keepdims=True) < 0, -1, 1)
    root = performance.root
    return replace(
        performance,
        quaternions=first + share[..., None] * (second - first),
        root=root[before] + share * (root[before + 1] - root[before]),
        usable=performance.usable[before] & performance.usable[before + 1],
    )


def mirrored(performance: Performance) -> Performance:
    """With left and right swapped."""
    names, sides = performance.joint_names, {"_l": "_r", "_r": "_l"}
    twins = [names.index(name[:-2] + sides.get(name[-2:], name[-2:])) for name in names]
    quaternions = performance.quaternions[:, twins] * (-1, 1, -1, 1)
    return replace(performance, quaternions=quaternions, root=performance.root * (1, -1, 1))


def with_arms_of(
    other: Performance, performance: Performance, rng: np.random.Generator
) -> Performance:
    """A performance with one or both arms of another, which runs to and fro if it is too short."""
    last = len(other.root) - 1
    frames = np.abs((rng.integers(2 * last) + np.arange(len(performance.root))) % (2 * last) - last)
    quaternions = performance.quaternions.copy()
    for name in (
        f"{joint}_{side}" for side in rng.choice(["l", "r", "lr", "lr"]) for joint in _ARM
    ):
        theirs = other.quaternions[frames, other.joint_names.index(name)]
        quaternions[:, performance.joint_names.index(name)] = theirs
    usable = performance.usable & other.usable[frames]
    return replace(performance, quaternions=quaternions, usable=usable)


def restless(performance: Performance, rng: np.random.Generator) -> Performance:
    """A performance whose head, arms or legs may wander slowly from their captured course."""
    if rng.random() < _REACHING_SHARE:
        performance = reaching(performance, rng)
    spreads = {
        k: v for share, joints in _WANDERING if rng.random() < share for k, v in joints.items()
    }
    quaternions = performance.quaternions.copy()
    seconds = np.arange(len(quaternions))[:, None] / MOTION_FPS
    for joint, name in enumerate(performance.joint_names):
        if spread := spreads.get(name.removesuffix("_l").removesuffix("_r")):
            waves = np.sin(rng.uniform(0.2, 3, (2, 1, 3)) * seconds + rng.uniform(0, 7, (2, 1, 3)))
            turn = Rotation.from_rotvec(waves.sum(axis=0) * spread, degrees=True)
            quaternions[:, joint] = (Rotation.from_quat(quaternions[:, joint]) * turn).as_quat()
    return replace(performance, quaternions=quaternions)

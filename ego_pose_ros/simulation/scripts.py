"""Motions that capture banks lack, made by rewriting part of a captured performance."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.simulation.assets import MOTION_FPS, Performance

Rng: TypeAlias = np.random.Generator
_GAIT_FRAMES = range(22, 40)


class _Poser:
    """Overwrites joints with held angles that wander slowly. The pelvis stays where it is.

    Angles are degrees about x (forward), y (left) and z (up) of the T-pose, applied z first.
    Those of a pair of joints are the left one's.
    """

    def __init__(self, performance: Performance, rng: Rng) -> None:
        self._source, self._rng = performance, rng
        self._quaternions = performance.quaternions.copy()
        self.seconds = np.arange(len(performance.root)) / MOTION_FPS

    def hold(
        self, joint: str, low: tuple, high: tuple, wander: float, swing: np.ndarray | float = 0.0
    ) -> None:
        """Draw a joint's angles between two limits. `swing` (T,) adds to the one about y."""
        names, rng = self._source.joint_names, self._rng
        shared = rng.uniform(low, high)
        for suffix, sign in (("", 1),) if joint in names else (("_l", 1), ("_r", -1)):
            held = shared + (rng.uniform(low, high) - shared) * rng.random()
            rates, phases = rng.uniform(0.3, 2.5, (3, 3, 1)), rng.uniform(0, 7, (3, 3, 1))
            angles = held + wander * np.sin(rates * self.seconds + phases).mean(axis=0).T
            angles[:, 1] += sign * swing
            turn = Rotation.from_euler("YXZ", (angles * (sign, 1, sign))[:, [1, 0, 2]], True)
            self._quaternions[:, names.index(joint + suffix)] = turn.as_quat()

    def done(self, speed: float = 0.0) -> Performance:
        """The performance, moving forward at `speed`."""
        root = speed * self.seconds[:, None] * (1, 0, 0)
        return replace(self._source, quaternions=self._quaternions, root=root)


def _sit(poser: _Poser) -> None:
    poser.hold("pelvis", (0, -15, 0), (0, 0, 0), 2)
    poser.hold("thigh", (-3, -82, -10), (22, -68, 10), 4)
    poser.hold("calf", (0, 55, 0), (0, 115, 0), 8)
    poser.hold("foot", (0, -15, -5), (0, 20, 15), 8)


def _handle_things(poser: _Poser) -> None:
    poser.hold("spine", (-3, 0, -6), (3, 18, 6), 5)
    poser.hold("chest", (-3, 0, -6), (3, 12, 6), 5)
    poser.hold("neck", (-3, -8, -10), (3, 15, 10), 10)
    poser.hold("head", (-3, -12, -10), (3, 15, 10), 14)
    poser.hold("collar", (-4, 0, -10), (4, 0, 0), 3)
    poser.hold("upperarm", (-76, -48, -25), (-55, -5, 0), 12)
    poser.hold("lowerarm", (0, 0, -95), (0, 0, -45), 16)
    poser.hold("hand", (-15, 0, -15), (20, 80, 15), 20)


def seated(performance: Performance, rng: Rng) -> Performance:
    """On a chair, with the captured upper body."""
    poser = _Poser(performance, rng)
    _sit(poser)
    return poser.done()


def desk(performance: Performance, rng: Rng) -> Performance:
    """Working with both hands in front, mostly seated."""
    poser = _Poser(performance, rng)
    if rng.random() < 0.7:
        _sit(poser)
    else:
        poser.hold("pelvis", (0, -3, 0), (0, 8, 0), 2)
        poser.hold("thigh", (0, -15, 0), (8, 0, 12), 2)
        poser.hold("calf", (0, 0, 0), (0, 10, 0), 1)
        poser.hold("foot", (0, -3, 0), (0, 3, 10), 1)
    _handle_things(poser)
    return poser.done()


def kneeling(performance: Performance, rng: Rng) -> Performance:
    """Upright on the knees or back on the heels, with the captured upper body."""
    poser, back = _Poser(performance, rng), rng.uniform(0, 60)
    poser.hold("pelvis", (0, -5, 0), (0, 5, 0), 2)
    poser.hold("thigh", (0, -back - 3, 0), (12, -back + 3, 5), 2)
    poser.hold("calf", (0, 90 + back, 0), (0, 96 + back, 0), 1)
    poser.hold("foot", (0, 20, 0), (0, 60, 0), 4)
    return poser.done()


def crawling(performance: Performance, rng: Rng) -> Performance:
    """On all fours."""
    poser, speed = _Poser(performance, rng), rng.uniform(0, 0.4)
    stride = 45 * speed * np.sin(4 * poser.seconds + rng.uniform(0, 7))
    poser.hold("pelvis", (0, 72, 0), (0, 80, 0), 2)
    for joint in ("spine", "chest", "collar"):
        poser.hold(joint, (0, 0, 0), (0, 4, 0), 3)
    for joint in ("neck", "head"):
        poser.hold(joint, (-4, -28, -10), (4, 0, 10), 10)
    poser.hold("thigh", (0, -100, 0), (10, -75, 5), 2, stride)
    poser.hold("calf", (0, 95, 0), (0, 110, 0), 2, -stride)
    poser.hold("foot", (0, 30, 0), (0, 60, 0), 4)
    poser.hold("upperarm", (-80, -95, 0), (-68, -75, 0), 2, -stride)
    poser.hold("lowerarm", (0, 0, -20), (0, 0, -5), 3)
    poser.hold("hand", (40, 40, 0), (70, 80, 0), 4)
    return poser.done(speed)


def lying(performance: Performance, rng: Rng) -> Performance:
    """On the back, or sitting on the floor and leaning back, with the hands in front."""
    poser, knees = _Poser(performance, rng), rng.uniform(0, 55)
    lean = 88 if rng.random() < 0.6 else rng.uniform(10, 60)
    _handle_things(poser)
    poser.hold("pelvis", (0, -lean, 0), (0, -lean, 0), 1)
    poser.hold("thigh", (0, lean - 96 - knees, 0), (15, lean - 90 - knees, 20), 2)
    poser.hold("calf", (0, 2 * knees, 0), (0, 2 * knees + 6, 0), 2)
    poser.hold("foot", (0, 0, 0), (0, 35, 10), 6)
    return poser.done()


POSTURES: dict[str, Callable[[Performance, Rng], Performance]] = {
    script.__name__: script for script in (seated, desk, kneeling, crawling, lying)
}


def reaching(performance: Performance, rng: Rng) -> Performance:
    """Both arms anywhere within reach, as in teleoperation, on the captured trunk and legs."""
    poser = _Poser(performance, rng)
    poser.hold("upperarm", (-78, -75, -75), (30, 10, 10), 30)
    poser.hold("lowerarm", (0, 0, -110), (0, 0, -15), 22)
    poser.hold("hand", (-25, -20, -20), (25, 90, 20), 30)
    return replace(poser.done(), root=performance.root)


def stroll(walk: Performance, frames: int, curvature: float) -> Performance | None:
    """A walk's best stride, repeated along an arc that starts along x. None if it has none."""
    poses = walk.quaternions / np.linalg.norm(walk.quaternions, axis=-1, keepdims=True)
    starts, lengths = np.meshgrid(np.arange(0, len(poses), 2), _GAIT_FRAMES)
    within = starts + lengths < len(poses)
    starts, ends = starts[within], (starts + lengths)[within]
    faults = np.concatenate([[0], np.cumsum(~walk.usable)])
    metres = np.linalg.norm(walk.root[ends] - walk.root[starts], axis=1)
    good = (metres > 1.0 * (ends - starts) / MOTION_FPS) & (faults[ends + 1] == faults[starts])
    if not good.any():
        return None
    starts, ends = starts[good], ends[good]
    best = np.abs((poses[starts] * poses[ends]).sum(axis=-1)).sum(axis=1).argmax()
    start, length = starts[best], ends[best] - starts[best]
    phase = np.arange(frames) % length
    share = phase / length

    # What differs between the stride's two ends is spread over it, so that it joins up.
    first, last = poses[start], poses[start + length]
    last = last * np.sign((first * last).sum(axis=-1, keepdims=True))
    quaternions = poses[start + phase]
    quaternions *= np.sign((quaternions * first).sum(axis=-1, keepdims=True))
    quaternions += share[:, None, None] * (first - last)
    travel = walk.root[start + length] - walk.root[start]
    sway = walk.root[start + phase] - walk.root[start] - share[:, None] * travel

    step = np.linalg.norm(travel[:2]) / length
    heading = curvature * step * np.arange(frames)
    turns = Rotation.from_euler("z", (heading - np.arctan2(travel[1], travel[0]))[:, None])
    path = step * np.column_stack([np.cos(heading), np.sin(heading), 0 * heading]).cumsum(axis=0)
    quaternions[:, 0] = (turns * Rotation.from_quat(quaternions[:, 0])).as_quat()
    root = path + turns.apply(sway)
    return replace(walk, quaternions=quaternions, root=root, usable=np.ones(frames, bool))

"""How far the cameras have turned since they were calibrated, from matches in ordinary frames.

A point and the two cameras lie in one plane, so its two rays make one angle about the baseline.
A camera that pitches changes that angle everywhere, and one that yaws changes it at the sides.
Convergence, which costs scale, changes it only toward the diagonals: it takes a fisheye to see it.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.matches import CornerMatcher, Matches
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import invert, rigid

STALE_DEGREES = 0.15
_MIN_FRAMES, _MIN_MATCHES, _MIN_SHARE = 4, 100, 0.4
# Both cameras turning alike shows only in near things, so that is held to about this many radians.
_COMMON_TURN = np.radians(0.5)
# Outliers are shut out step by step. These are multiples of a match's expected error.
_TOLERANCES = (30, 15, 8, 4, 2, 2, 2, 2)
_CELL = 0.3
_WATCH_EVERY, _WATCH_FRAMES, _WATCH_CORNERS = 25, 12, 150


@dataclass(frozen=True)
class Flex:
    """The error of a calibration. Vectors are about the helmet's x (convergence), y and z."""

    turns: np.ndarray  # (2, 3) rotation vectors that mend each camera, in radians
    sigma: np.ndarray  # (3,) the standard error of `between`, in degrees
    matches: int  # that agree

    @property
    def between(self) -> np.ndarray:
        """(3,) degrees that the right camera has turned against the left."""
        return np.degrees(self.turns[1] - self.turns[0])

    @property
    def degrees(self) -> float:
        """The whole angle of `between`."""
        return float(np.linalg.norm(self.between))

    @property
    def fault(self) -> str:
        """What is wrong and how to mend it, or nothing unless the error is large and certain."""
        if np.linalg.norm(np.maximum(np.abs(self.between) - 2 * self.sigma, 0)) < STALE_DEGREES:
            return ""
        return (
            f"The calibration is stale: the cameras have turned {self.degrees:.1f} degrees against "
            "each other. Record some walking about, and run `ego-pose calibrate --refine` on it."
        )

    def mended(self, rig: Rig) -> Rig:
        """The rig without this error. Its lenses and baseline stay."""
        poses = rig.helmet_from_camera
        turned = Rotation.from_rotvec(self.turns).as_matrix() @ poses[:, :3, :3]
        left, right = rigid(turned, poses[:, :3, 3])
        return Rig.from_stereo(*rig.lenses, invert(right) @ left)


def measure_flex(frames: Sequence[Matches]) -> Flex | None:
    """The flex in four frames or more from a `CornerMatcher`.

    None if too few matches agree, as in the dark or with the cameras swapped.
    """
    counts = [len(frame.error) for frame in frames]
    if np.count_nonzero(counts) < _MIN_FRAMES or sum(counts) < _MIN_MATCHES:
        return None
    rays = np.concatenate([frame.rays for frame in frames], axis=1)
    error = np.concatenate([frame.error for frame in frames])
    x, y, z = np.moveaxis(rays, -1, 0)
    offsets = np.subtract(*np.arctan2(x, -z))
    lean = y / (x * x + z * z)
    left, right = np.stack([x * lean, -np.ones_like(x), z * lean], axis=-1)
    # The unknowns: the turn between the cameras, and the one that they share about x and z.
    slopes = np.hstack([(left + right) / 2, (right - left)[:, ::2]]) / error[:, None]
    prior = np.diag([1, 1, 1, _COMMON_TURN**-2, _COMMON_TURN**-2])
    answer = np.array([0, -np.median(offsets), 0, 0, 0])
    for tolerance in _TOLERANCES:
        misses = offsets / error - slopes @ answer
        weights = 1 / (1 + (misses / tolerance) ** 2) ** 2
        weighted = slopes.T * weights
        spread = np.linalg.inv(weighted @ slopes + prior)
        answer = spread @ weighted @ (offsets / error)
    agree = np.abs(misses) < 3
    if agree.sum() < max(_MIN_MATCHES, _MIN_SHARE * len(error)):
        return None
    # Swapped images fit too, but with the scene behind the cameras.
    parallax = np.arcsin(y[1]) - np.arcsin(y[0]) + np.cross(answer[:3], rays[1])[:, 1]
    if np.median(parallax[agree]) < 0:
        return None

    # Matches err together: in one frame if the cameras fire apart, in one place if nothing moves.
    pulls = (spread @ weighted * misses)[:3]
    cells = np.unique(rays[0, :, :2] // _CELL @ (1, 100), return_inverse=True)[1]
    variances = [
        [np.square(np.bincount(groups, pull)).sum() for pull in pulls]
        for groups in (np.repeat(np.arange(len(frames)), counts), cells)
    ]
    # Reweighting hides about half of the error from these sums.
    sigma = 2 * np.sqrt(np.maximum(np.max(variances, axis=0), np.diag(spread)[:3]))
    # It also hides whole frames that disagree.
    apart = [np.median(part) for part in np.split(misses * error, np.cumsum(counts)) if len(part)]
    sigma = np.maximum(sigma, 3 * np.percentile(np.abs(apart), 75) / np.sqrt(len(apart)))
    # The shared turn is rough. It is trusted only to say which camera has moved.
    half = np.abs(answer[:3]) / 2
    common = np.clip([answer[3], 0, answer[4]], -half, half)
    turns = np.stack([common - answer[:3] / 2, common + answer[:3] / 2])
    return Flex(turns, np.degrees(sigma), int(agree.sum()))


class FlexWatch:
    """Follows a rig's flex through a stream, cheaply. `flex` is None while it cannot be told."""

    def __init__(self, rig: Rig) -> None:
        self.flex: Flex | None = None
        self._match = CornerMatcher(rig, _WATCH_CORNERS)
        self._frames: deque[Matches] = deque(maxlen=_WATCH_FRAMES)
        self._seen = 0

    def step(self, left: np.ndarray, right: np.ndarray) -> None:
        """Take note of a frame's two RGB uint8 images."""
        self._seen += 1
        if self._seen % _WATCH_EVERY == 0:
            self._frames.append(self._match(left, right))
            self.flex = measure_flex(self._frames)

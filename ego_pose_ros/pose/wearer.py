"""Turns the lifter's estimates into one wearer's skeleton: steady, and with their own bones."""

import numpy as np

from ego_pose_ros.geometry.bones import TO_BONES, TWINS, with_lengths
from ego_pose_ros.geometry.skeleton import BONES, JOINT_COUNT

_MEMORY_SECONDS = 120.0
# The filter expects a joint to accelerate by this many of its sigmas a second squared.
_AGILITY = 600.0
_MAX_GAP_SECONDS = 0.2


class Wearer:
    """Takes the frames of one wearer, in order."""

    def __init__(self) -> None:
        self._stamp = -np.inf
        self._positions = self._velocities = np.zeros((JOINT_COUNT, 3))
        self._sums, self._weights = np.zeros(len(BONES)), np.zeros(len(BONES))

    @property
    def bone_lengths(self) -> np.ndarray:
        """Metres for each of `BONES`, the same on both sides; zeros before the first frame."""
        return (self._sums + self._sums[TWINS]) / (self._weights + self._weights[TWINS] + 1e-12)

    def step(self, positions: np.ndarray, sigma: np.ndarray, stamp: float) -> np.ndarray:
        """Joints (22, 3) near the estimated `positions`, and nearest where `sigma` is small."""
        seconds, self._stamp = stamp - self._stamp, stamp
        variances = sigma.astype(float) ** 2
        fade = np.exp(-min(seconds, _MAX_GAP_SECONDS) / _MEMORY_SECONDS)
        weights = 1 / (np.abs(TO_BONES) @ variances)
        self._sums = fade * self._sums + weights * np.linalg.norm(TO_BONES @ positions, axis=1)
        self._weights = fade * self._weights + weights
        return with_lengths(self._filtered(positions, seconds), variances, self.bone_lengths)

    def _filtered(self, positions: np.ndarray, seconds: float) -> np.ndarray:
        """An alpha-beta filter with Kalata's gains. It follows a steady movement with no lag."""
        if seconds > _MAX_GAP_SECONDS:
            self._positions, self._velocities = positions, np.zeros_like(positions)
            return positions
        index = _AGILITY * seconds**2
        root = (4 + index - np.sqrt(8 * index + index**2)) / 4
        predicted = self._positions + seconds * self._velocities
        surprise = positions - predicted
        self._positions = predicted + (1 - root**2) * surprise
        self._velocities = self._velocities + 2 * (1 - root) ** 2 / seconds * surprise
        return self._positions

"""Incremental structure from motion: every frame is tracked against the newest keyframe."""

import numpy as np

from ego_pose_ros.geometry.transforms import advance, apply, invert, twist_between
from ego_pose_ros.mapping.features import FeatureTracker, View
from ego_pose_ros.mapping.solver import Keyframe, Solver

_LANDMARKS = 160
_MIN_INLIERS = 24
_WINDOW = 4
_KEYFRAME_SECONDS = 0.19
# A keyframe comes early when less than this share of the last one's sightings is left.
_KEYFRAME_SHARE = 0.45
# Below this share the prediction was poor, and tracking again from the answer finds more.
_RETRY_SHARE = 0.6


class Odometry:
    """One unbroken stretch of tracking. Its world frame is the helmet's at the first frame."""

    def __init__(self, features: FeatureTracker, solver: Solver) -> None:
        self._features, self._solver = features, solver
        self.world_from_helmet = np.eye(4)
        self.twist = np.zeros(6)
        self.at_keyframe = False
        self._stamp = self._keyframe_stamp = 0.0
        self._keyframes: list[Keyframe] = []
        self._keyframe_views: list[View] = []
        self._points = np.empty((0, 3))  # of the newest keyframe's landmarks
        self._next_id = 0

    def step(self, views: list[View], stamp: float) -> np.ndarray | None:
        """Track a frame. Returns `previous_from_current` for the helmet, or None on failure."""
        if not self._keyframes:
            self._stamp = stamp
            self._add_keyframe(views, np.empty(0, int), np.empty((2, 0, 2)))
            return np.eye(4) if 2 * len(self._points) >= 1.5 * _MIN_INLIERS else None

        seconds = stamp - self._stamp
        newest = self._keyframes[-1]
        expected = _count(newest.pixels)
        pose, pixels = self._locate(views, self.world_from_helmet @ advance(self.twist, seconds))
        if _count(pixels) < _MIN_INLIERS / 2:
            pose, pixels = self._locate(views, self.world_from_helmet)
        if _count(pixels) < _RETRY_SHARE * expected:
            pose, pixels = max(
                (pose, pixels), self._locate(views, pose), key=lambda found: _count(found[1])
            )
        if _count(pixels) < _MIN_INLIERS:
            return None

        motion = invert(self.world_from_helmet) @ pose
        self.twist = twist_between(self.world_from_helmet, pose, seconds)
        self.world_from_helmet, self._stamp, self.at_keyframe = pose, stamp, False
        if (
            stamp - self._keyframe_stamp > _KEYFRAME_SECONDS
            or _count(pixels) < _KEYFRAME_SHARE * expected
        ):
            kept = np.isfinite(pixels[..., 0]).any(axis=0)
            self._points = self._points[kept]
            self._add_keyframe(views, newest.ids[kept], pixels[:, kept])
        return motion

    def _locate(self, views: list[View], guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pose, and the pixels (2, N, 2) of the landmarks that agree with it."""
        newest = self._keyframes[-1]
        turn = guess[:3, :3].T @ newest.world_from_helmet[:3, :3]
        guesses = self._features.rig.project(apply(invert(guess), self._points))
        pairs = zip(self._keyframe_views, views, newest.pixels, guesses, strict=True)
        pixels = np.stack([self._features.follow(*pair, turn) for pair in pairs])
        pose, inliers = self._solver.locate(self._points, pixels) or (
            guess,
            np.zeros(pixels.shape[:2], bool),
        )
        return pose, np.where(inliers[..., None], pixels, np.nan)

    def _add_keyframe(self, views: list[View], ids: np.ndarray, pixels: np.ndarray) -> None:
        keyframe = Keyframe(self.world_from_helmet, ids, pixels)
        self._keyframes = [*self._keyframes[1 - _WINDOW :], keyframe]
        if len(self._keyframes) > 1:
            self._points = self._solver.adjust(self._keyframes, self._points)
            self.world_from_helmet = keyframe.world_from_helmet

        wanted = max(1, _LANDMARKS - _count(pixels) // 2)
        fresh_pixels, fresh = self._features.new_points(views, pixels[0], wanted)
        keyframe.ids = np.concatenate([ids, self._next_id + np.arange(len(fresh))])
        keyframe.pixels = np.concatenate([pixels, fresh_pixels], axis=1)
        self._next_id += len(fresh)
        self._points = np.concatenate([self._points, apply(self.world_from_helmet, fresh)])
        self._keyframe_views, self._keyframe_stamp, self.at_keyframe = views, self._stamp, True


def _count(pixels: np.ndarray) -> int:
    return int(np.isfinite(pixels[..., 0]).sum())

"""Incremental structure from motion: every frame is tracked against the newest keyframe."""

from dataclasses import replace

import numpy as np

from ego_pose_ros.geometry.transforms import advance, apply, invert, twist_between
from ego_pose_ros.mapping.features import FeatureTracker, View, spread_out
from ego_pose_ros.mapping.solver import Keyframe, Solver

_LANDMARKS = 160
# A pose needs this many sightings that agree, and this share: a few may agree on the wrong tile.
_MIN_INLIERS, _MIN_SHARE = 20, 0.18
_MAX_ADJUSTMENT_METRES = 0.03
_WINDOW = 4
_PIXEL_ERROR = 0.25
_KEYFRAME_SECONDS = 0.23
# A keyframe comes early when less than this share of the last one's sightings is left.
_KEYFRAME_SHARE = 0.4
# Below this share the prediction was poor, and tracking again from the answer finds more.
_RETRY_SHARE = 0.4
# A new landmark's range is rough, so it may be this far off until bundle adjustment has moved it.
_PIXELS_BEFORE, _PIXELS_AFTER = 5.0, 0.8


class Odometry:
    """One unbroken stretch of tracking. Its world frame is the helmet's at the first frame."""

    def __init__(self, features: FeatureTracker, solver: Solver) -> None:
        self._features, self._solver = features, solver
        self.world_from_helmet = np.eye(4)
        self.twist = np.zeros(6)
        self.stamp = self._keyframe_stamp = -np.inf  # of the newest tracked frame
        self._keyframes: list[Keyframe] = []
        self._keyframe_views: list[View] = []
        self._points = np.empty((0, 3))  # of the newest keyframe's landmarks
        self._origins = np.empty((0, 3))  # where the helmet was when it first saw each
        self._watched = np.empty((2, 0, 2))
        self._view: View  # the left one of the newest tracked frame
        self._next_id = 0

    @property
    def started(self) -> bool:
        """Whether there is a keyframe to track against."""
        return bool(self._keyframes)

    @property
    def at_keyframe(self) -> bool:
        """Whether the newest tracked frame is one."""
        return self.stamp == self._keyframe_stamp

    def step(self, views: list[View], stamp: float) -> np.ndarray | None:
        """Track a frame. Returns `previous_from_current` for the helmet, or None on failure."""
        if not self._keyframes:
            return np.eye(4) if self._start(views, stamp) else None

        seconds, before = stamp - self.stamp, self.world_from_helmet
        expected = np.isfinite(self._watched[..., 0]).sum()
        step = advance(self.twist, seconds)
        pose, inliers = self._locate(views, before @ step)
        needed = max(_MIN_INLIERS, _MIN_SHARE * expected)
        if inliers < needed:
            step[:3, :3] = self._features.search_turn(self._view, views[0], step[:3, :3].T).T
            pose, inliers = max(
                (pose, inliers), self._locate(views, before @ step), key=lambda x: x[1]
            )
        if inliers < _RETRY_SHARE * expected:
            pose, inliers = max((pose, inliers), self._locate(views, pose), key=lambda x: x[1])
        if inliers < needed:
            return None

        self.twist = twist_between(before, pose, seconds)
        self.world_from_helmet, self.stamp, self._view = pose, stamp, views[0]
        interval = _KEYFRAME_SECONDS / (2 if len(self._keyframes) == 1 else 1)
        if stamp - self._keyframe_stamp > interval or inliers < _KEYFRAME_SHARE * expected:
            self._add_keyframe(views)
        return invert(before) @ pose  # without the adjustment, which is a jump

    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """World points (N, 3), and the error of each as a share of its range."""
        eye, rig = self._keyframes[-1].world_from_helmet[:3, 3], self._features.rig
        ranges = np.linalg.norm(self._points - eye, axis=1)
        spans = rig.baseline + np.linalg.norm(self._origins - eye, axis=1)
        return self._points, _PIXEL_ERROR / rig.lenses[0].fx * ranges / spans

    def _start(self, views: list[View], stamp: float) -> bool:
        self.stamp, self._view = stamp, views[0]
        self._keyframes = [Keyframe(np.eye(4), np.empty(0, int), np.empty((2, 0, 2)))]
        self._add_landmarks(views)
        if 2 * len(self._points) < 1.5 * _MIN_INLIERS:
            self._keep(np.zeros(len(self._points), bool))
            self._keyframes = []
        return self.started

    def _locate(self, views: list[View], guess: np.ndarray) -> tuple[np.ndarray, int]:
        """The pose, and how many sightings agree with it."""
        found = self._solver.locate(self._points, self._follow(views, self._watched, guess, 3))
        return (found[0], int(found[1].sum())) if found else (guess, 0)

    def _follow(
        self, views: list[View], pixels: np.ndarray, guess: np.ndarray, levels: int
    ) -> np.ndarray:
        newest = self._keyframes[-1]
        points = apply(invert(newest.world_from_helmet), self._points)
        motion = invert(guess) @ newest.world_from_helmet
        return self._features.follow((self._keyframe_views, views), pixels, points, motion, levels)

    def _add_keyframe(self, views: list[View]) -> None:
        # With the pose known, the warp is right and coarse levels would only mislead.
        pixels = self._follow(views, self._keyframes[-1].pixels, self.world_from_helmet, levels=1)
        # Followed apart, the two sightings would drift apart, and the scale with them.
        points = apply(invert(self.world_from_helmet), self._points)
        matched = self._features.match(views, pixels[0], points, levels=0)
        pixels[1] = np.where(np.isnan(pixels[0]), pixels[1], matched)
        keyframe = Keyframe(self.world_from_helmet, self._keyframes[-1].ids, pixels)
        self._keyframes = [*self._keyframes[1 - _WINDOW :], keyframe]
        self._drop_misfits(_PIXELS_BEFORE)
        if len(self._points) >= _MIN_INLIERS / 2:
            adjusted = [replace(other) for other in self._keyframes]
            points = self._solver.adjust(adjusted, self._points)
            moved = adjusted[-1].world_from_helmet[:3, 3] - self.world_from_helmet[:3, 3]
            if np.linalg.norm(moved) < _MAX_ADJUSTMENT_METRES:  # else outliers have carried it off
                self._keyframes, self._points, keyframe = adjusted, points, adjusted[-1]
                self.world_from_helmet = keyframe.world_from_helmet
        self._drop_misfits(_PIXELS_AFTER)
        # Landmarks that crowd together cannot tell a turn from a step.
        self._keep(spread_out(np.where(np.isnan(keyframe.pixels[0]), *keyframe.pixels[::-1])))
        self._add_landmarks(views)

    def _drop_misfits(self, limit: float) -> None:
        newest = self._keyframes[-1]
        expected = self._features.rig.project(apply(invert(self.world_from_helmet), self._points))
        fits = np.linalg.norm(newest.pixels - expected, axis=-1) < limit
        newest.pixels[~fits] = np.nan
        self._keep(fits.any(axis=0))

    def _keep(self, kept: np.ndarray) -> None:
        newest = self._keyframes[-1]
        newest.ids, newest.pixels = newest.ids[kept], newest.pixels[:, kept]
        self._points, self._origins = self._points[kept], self._origins[kept]

    def _add_landmarks(self, views: list[View]) -> None:
        newest = self._keyframes[-1]
        wanted = max(_LANDMARKS // 4, _LANDMARKS - len(newest.ids))
        pixels, fresh = self._features.new_points(views, newest.pixels[0], wanted)
        newest.ids = np.concatenate([newest.ids, self._next_id + np.arange(len(fresh))])
        newest.pixels = np.concatenate([newest.pixels, pixels], axis=1)
        self._next_id += len(fresh)
        self._points = np.concatenate([self._points, apply(self.world_from_helmet, fresh)])
        self._origins = np.concatenate([self._origins, 0 * fresh + self.world_from_helmet[:3, 3]])
        self._keyframe_views, self._keyframe_stamp = views, self.stamp
        # Between keyframes, one camera's sighting of each landmark is enough when they are many.
        self._watched = newest.pixels.copy()
        twice = np.flatnonzero(np.isfinite(newest.pixels[..., 0]).all(axis=0))
        spare = twice[: max(0, len(newest.ids) + len(twice) - _LANDMARKS)]
        self._watched[spare % 2, spare] = np.nan

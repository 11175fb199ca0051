"""Bundle adjustment of two lenses, the transform between them and the board's poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from ego_pose_ros.calibrator.background import NO_BACKGROUND, Background
from ego_pose_ros.calibrator.board import Pair
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import apply, rigid

_LENS, _FLAWS, _POSE = 8, 5, 6
_POSES = 2 * _LENS + _FLAWS
_SHARED = _POSES + _POSE
# Distortion as large as this costs as much as one miss of a pixel. That tames the polynomial where
# no corner was seen.
_LARGE_DISTORTION = np.array([1.0, 0.2, 0.05, 0.01])
_LARGE_FLAWS = np.array([0.01, 0.01, 0.3, 0.3, 0.3])
_STEP = 1e-7
_UNSEEN_PIXELS = 1e3


@dataclass(frozen=True)
class Fit:
    """A calibration, and where the board was in each view."""

    lenses: tuple[Lens, Lens]
    right_from_left: np.ndarray
    left_from_board: np.ndarray  # (V, 4, 4)
    # A printer stretches and shears the pattern's height, and cardboard bows and twists.
    flaws: tuple[float, ...] = (0.0,) * _FLAWS

    def as_built(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 3) of the perfect board are on the real one, which is as wide."""
        stretch, shear, bow_x, bow_y, twist = self.flaws
        x, y = points[..., 0], points[..., 1]
        height = bow_x * x * x + bow_y * y * y + twist * x * y
        return np.stack([x + shear * y, y + stretch * y, height], axis=-1)

    def project(self, view: int, side: int, points: np.ndarray) -> np.ndarray:
        """The pixels (..., N, 2) of board points."""
        pose = self.left_from_board[view]
        pose = self.right_from_left @ pose if side else pose
        return self.lenses[side].project(apply(pose, self.as_built(points)))

    def misses(self, view: int, pair: Pair) -> list[np.ndarray]:
        """Each camera's reprojection errors (N,), in pixels."""
        offsets = (self.project(view, side, s.points) - s.pixels for side, s in enumerate(pair))
        return [np.nan_to_num(np.hypot(*offset.T), nan=_UNSEEN_PIXELS) for offset in offsets]


def adjust(
    fit: Fit, pairs: Sequence[Pair], tolerance: float, background: Background = NO_BACKGROUND
) -> tuple[Fit, np.ndarray]:
    """Minimise the reprojection error. Misses beyond `tolerance` pixels count ever less.

    A `background` match at three times its expected error counts as a miss of `tolerance`.
    Also returns the relative standard errors of both focal lengths and the baseline, (3,), for
    each pixel of noise.
    """
    # Levenberg-Marquardt on the normal equations: SciPy's exact solver takes no sparse Jacobian.
    problem = _Problem(fit, pairs, background, tolerance / 3)
    values, damping = problem.start, 1e-4

    def cost(trial: np.ndarray) -> float:
        squares = np.square(problem.offsets(trial)).sum(axis=1)
        return tolerance**2 * np.log1p(squares / tolerance**2).sum() + problem.prior @ trial**2

    least = cost(values)
    for _ in range(60):
        offsets = problem.offsets(values)
        weights = np.repeat(1 / (1 + np.square(offsets / tolerance).sum(axis=1)), 2)
        slopes = problem.slopes(values, offsets)
        weighted = slopes.T.multiply(weights).tocsr()
        normal = (weighted @ slopes).toarray() + np.diag(problem.prior + 1e-9)
        gradient = weighted @ offsets.ravel() + problem.prior * values
        before = least
        while least == before and damping < 1e4:
            trial = values - np.linalg.solve(normal + damping * np.diag(np.diag(normal)), gradient)
            if (trial_cost := cost(trial)) < least:
                values, least, damping = trial, trial_cost, damping / 10
            else:
                damping *= 10
        if least > before * (1 - 1e-5):
            break
    spread, shift = np.linalg.inv(normal), np.s_[_SHARED - 3 : _SHARED]
    stretch = values[shift] / max(values[shift] @ values[shift], 1e-12)
    focal = [spread[index, index] / values[index] ** 2 for index in (0, _LENS)]
    return problem.fit(values), np.sqrt(np.abs([*focal, stretch @ spread[shift, shift] @ stretch]))


class _Problem:
    """The unknowns as one vector: two lenses, the flaws, `right_from_left`, the board's poses."""

    def __init__(
        self, fit: Fit, pairs: Sequence[Pair], background: Background, noise: float
    ) -> None:
        self._lenses, self._background, self._noise = fit.lenses, background, noise
        sightings = [sighting for pair in pairs for sighting in pair]
        self._points = np.concatenate([sighting.points for sighting in sightings])
        self._pixels = np.concatenate([sighting.pixels for sighting in sightings])
        owners = np.repeat(np.arange(len(sightings)), [len(s.points) for s in sightings])
        self._views, self._right = owners // 2, owners % 2 == 1
        poses = np.concatenate([fit.right_from_left[None], fit.left_from_board])
        poses = np.hstack([Rotation.from_matrix(poses[:, :3, :3]).as_rotvec(), poses[:, :3, 3]])
        lenses = [(c.fx, c.fy, c.cx, c.cy, *c.distortion) for c in fit.lenses]
        self.start = np.concatenate([*lenses, fit.flaws, *poses])
        self.prior = np.zeros_like(self.start)
        self.prior[: 2 * _LENS].reshape(2, _LENS)[:, 4:] = _LARGE_DISTORTION**-2
        self.prior[2 * _LENS : _POSES] = _LARGE_FLAWS**-2

    def fit(self, values: np.ndarray) -> Fit:
        left, right = (
            replace(lens, fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion))
            for lens, (fx, fy, cx, cy, *distortion) in zip(
                self._lenses, values[: 2 * _LENS].reshape(2, _LENS).tolist(), strict=True
            )
        )
        rows = values[_POSES:].reshape(-1, _POSE)
        poses = rigid(Rotation.from_rotvec(rows[:, :3]).as_matrix(), rows[:, 3:])
        return Fit((left, right), poses[0], poses[1:], tuple(values[2 * _LENS : _POSES]))

    def offsets(self, values: np.ndarray) -> np.ndarray:
        fit, right = self.fit(values), self._right
        points = apply(fit.left_from_board[self._views], fit.as_built(self._points)[:, None])[:, 0]
        pixels = np.empty_like(self._pixels)
        pixels[~right] = fit.lenses[0].project(points[~right])
        pixels[right] = fit.lenses[1].project(apply(fit.right_from_left, points[right]))
        across = self._background.misses(fit.lenses, fit.right_from_left) / self._background.error
        offsets = np.vstack([pixels - self._pixels, np.outer(across, (self._noise, 0))])
        return np.nan_to_num(offsets, nan=_UNSEEN_PIXELS)

    def slopes(self, values: np.ndarray, offsets: np.ndarray) -> sparse.csr_matrix:
        """The Jacobian. A corner belongs to one view, so all views are moved at once."""
        columns = [np.full(len(offsets), index) for index in range(_SHARED)]
        views = np.pad(self._views, (0, len(self._background.error)))
        columns += [_SHARED + _POSE * views + index for index in range(_POSE)]
        changes = []
        for moved in columns:
            nudged = values.copy()
            nudged[moved] += _STEP
            changes.append((self.offsets(nudged) - offsets).ravel() / _STEP)
        rows = np.tile(np.arange(offsets.size), len(columns))
        entries = np.concatenate(changes), (rows, np.repeat(columns, 2))
        return sparse.csr_matrix(entries, shape=(offsets.size, len(values)))

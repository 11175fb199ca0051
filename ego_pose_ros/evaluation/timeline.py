"""The plot of error over time."""

from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.metrics import Errors, in_group
from ego_pose_ros.files import staged

_STEP_SECONDS = 0.04
_WIDTH, _HEIGHT = 1000, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 970, 50, 360
# BGR. The paper's tint also tells an earlier plot from a user's picture.
_PAPER, _GRID, _INK = (253, 254, 255), (225, 225, 225), (40, 40, 40)
_CURVES = {"upper_body": (200, 120, 30), "lower_body": (20, 120, 235), "all_joints": _INK}


class Timeline:
    """The mean error at each time since a sequence's start, over any number of sequences."""

    def __init__(self, path: Path) -> None:
        """`path` must be a new .png file, or an earlier plot."""
        if path.suffix.lower() != ".png":
            raise InputError(f"Cannot draw into {path}. Give a name that ends in .png.")
        if path.exists() and not _is_plot(path):
            raise InputError(f"{path} exists and is not an earlier plot. Choose another name.")
        self._path = path
        self._sequences = 0
        self._steps = np.zeros(0)
        self._sums = np.zeros((0, 2, len(_CURVES)))  # each curve's errors, and their count

    def add(self, errors: Errors) -> None:
        """Count one result in."""
        groups = [in_group(errors.joint_names, group) for group in list(_CURVES)[:-1]]
        members = np.stack([*groups, np.ones_like(groups[0])], axis=1).astype(float)
        sums = np.stack([np.nan_to_num(errors.plain), np.isfinite(errors.plain)], axis=1) @ members
        steps = np.rint((errors.stamps - errors.stamps.min()) / _STEP_SECONDS)
        self._steps, self._sums = _merged(
            np.concatenate([self._steps, steps]), np.concatenate([self._sums, sums])
        )
        self._sequences += 1

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Seconds (N,) and the upper, lower and whole body's MPJPE (N, 3); NaN where unknown.

        A long recording is averaged down to a point for each column of the plot.
        """
        merge = self._steps[-1] // (_RIGHT - _LEFT) + 1
        steps, sums = _merged(self._steps // merge * merge, self._sums)
        return steps * _STEP_SECONDS, sums[:, 0] / np.where(sums[:, 1], sums[:, 1], np.nan)

    def save(self) -> None:
        """Write the picture."""
        seconds, values = self.curves()
        span, highest = max(seconds[-1], _STEP_SECONDS), 1.05 * max(np.nanmax(values), 1)
        across, down = (_RIGHT - _LEFT) / span, (_BOTTOM - _TOP) / highest
        picture = np.full((_HEIGHT, _WIDTH, 3), _PAPER, np.uint8)
        for tick in _ticks(span):
            x = round(_LEFT + tick * across)
            cv2.line(picture, (x, _TOP), (x, _BOTTOM), _GRID)
            _write(picture, f"{tick:g}", x, _BOTTOM + 20, anchor=0.5)
        for tick in _ticks(highest):
            y = round(_BOTTOM - tick * down)
            cv2.line(picture, (_LEFT, y), (_RIGHT, y), _GRID)
            _write(picture, f"{tick:g}", _LEFT - 8, y + 5, anchor=1)
        _write(picture, "seconds from the start", (_LEFT + _RIGHT) // 2, _HEIGHT - 14, anchor=0.5)
        among = f", mean of up to {self._sequences} sequences" * (self._sequences > 1)
        _write(picture, f"MPJPE in mm{among}", _LEFT, 32)

        for index, ((name, colour), curve) in enumerate(
            zip(_CURVES.items(), values.T, strict=True)
        ):
            points = np.stack([_LEFT + seconds * across, _BOTTOM - curve * down], axis=1)
            # A curve breaks where the truth has no joints. A doubled point shows when alone.
            for piece in np.split(points, np.flatnonzero(np.isnan(curve))):
                line = np.rint(16 * piece[np.isfinite(piece[:, 1])]).astype(np.int32).repeat(2, 0)
                if len(line):
                    cv2.polylines(picture, [line], False, colour, 2, cv2.LINE_AA, shift=4)
            _write(picture, name.replace("_", " "), _RIGHT - 120 * (2 - index), 32, 1, colour)
        with staged(self._path) as draft:
            draft.write_bytes(cv2.imencode(".png", picture)[1].tobytes())


def _merged(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of each one's values."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts)


def _ticks(limit: float) -> np.ndarray:
    """Round values from 0 to `limit`, at most eleven."""
    steps = 10.0 ** np.floor(np.log10(limit / 10)) * np.array([1, 2, 5, 10])
    return np.arange(0, limit * (1 + 1e-9), steps[steps.searchsorted(limit / 10.5)])


def _write(
    picture: np.ndarray, text: str, x: int, y: int, anchor: float = 0, colour: tuple = _INK
) -> None:
    """`anchor` is 0 for text that starts at x, and 1 for text that ends there."""
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    width = cv2.getTextSize(text, *font, 1)[0][0]
    cv2.putText(picture, text, (round(x - anchor * width), y), *font, colour, 1, cv2.LINE_AA)


def _is_plot(path: Path) -> bool:
    picture = cv2.imread(str(path))
    return np.shape(picture) == (_HEIGHT, _WIDTH, 3) and bool((picture[0] == _PAPER).all())

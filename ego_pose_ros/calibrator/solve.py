"""Views of a board in; a rig out, with how well it fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ego_pose_ros.calibrator.adjustment import Fit, adjust
from ego_pose_ros.calibrator.background import find_background
from ego_pose_ros.calibrator.board import Board, Pair
from ego_pose_ros.calibrator.corners import find_corners
from ego_pose_ros.calibrator.guess import first_guess
from ego_pose_ros.calibrator.views import View
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig

_MIN_VIEWS, _MIN_CORNERS = 8, 6
# A view or a corner is an outlier at this many times the usual miss, but never below these pixels.
_VIEW_FACTOR, _CORNER_FACTOR, _HARMLESS_PIXELS = 3, 6, 0.4
_MAX_PIXELS, _MAX_UNCERTAINTY = 2.0, 0.02
_STILL = "Hold the board still for a moment in each place, and keep it flat."


@dataclass(frozen=True)
class Solution:
    """A calibration, and what it rests on."""

    rig: Rig
    views: list[View]  # those used, with the corners used as their sightings
    misses: list[np.ndarray]  # each camera's reprojection errors in pixels, in the views' order
    error: float  # their RMS
    rejected: list[int]  # the frame numbers of the other views
    background: int  # matches beside the board


def solve(board: Board, views: Sequence[View]) -> Solution:
    """Calibrate both lenses and the transform between them. Views that do not fit are left out."""
    if (count := _shared(views)) < _MIN_VIEWS:
        raise InputError(
            f"Both cameras see the board in {count} different views, and {_MIN_VIEWS} are needed; "
            "30 are better. Hold it nearer, in good light, in many places. For a plain chessboard, "
            "give --chessboard with its inner corners."
        )
    fit, pairs = first_guess(board, _pairs(views), [grey.shape for grey in views[0].greys])
    used = [replace(view, sightings=pair) for view, pair in zip(views, pairs, strict=True)]
    for tolerance in (5.0, 1.0):
        fit, _ = adjust(fit, pairs, tolerance)
    fit, used = _without_outliers(fit, used)
    # The second round reaches the corners that the first has brought within reach.
    for _ in range(2):
        used = [
            replace(view, sightings=_corners(board, fit, index, view))
            for index, view in enumerate(used)
        ]
        fit, used = _only(fit, used, [_most_corners(view) >= _MIN_CORNERS for view in used])
        fit, _ = adjust(fit, _pairs(used), 0.5)
        fit, used = _without_outliers(fit, used)
    noise = _rms(_misses(fit, used)) / np.sqrt(2)
    if noise * np.sqrt(2) > _MAX_PIXELS:
        raise InputError(f"The best calibration misses by over {_MAX_PIXELS:g} pixels. {_STILL}")
    background = find_background(_rig(fit), used)
    fit, uncertainty = adjust(fit, _pairs(used), 3 * noise, background)
    if noise * uncertainty.max() > _MAX_UNCERTAINTY:
        raise InputError(
            "The views are too alike to fix the lenses. Hold the board nearer, tilt it, and take "
            "it to every part of the images."
        )
    misses = _misses(fit, used)
    return Solution(
        rig=_rig(fit),
        views=used,
        misses=[np.concatenate(side) for side in zip(*misses, strict=True)],
        error=_rms(misses),
        rejected=sorted({view.number for view in views} - {view.number for view in used}),
        background=len(background.error),
    )


def _rig(fit: Fit) -> Rig:
    try:
        return Rig.from_stereo(*fit.lenses, fit.right_from_left)
    except InputError as fault:
        raise InputError(
            f"{str(fault).partition('. ')[0]}. Check that --square is in millimetres, and that "
            "the images are of two cameras side by side."
        ) from fault


def _rms(misses: list[list[np.ndarray]]) -> float:
    return float(np.sqrt(np.mean(_joined(misses) ** 2)))


def _joined(misses: list[list[np.ndarray]]) -> np.ndarray:
    return np.concatenate([side for both in misses for side in both])


def _pairs(views: Sequence[View]) -> list[Pair]:
    return [view.sightings for view in views]


def _shared(views: Sequence[View]) -> int:
    return sum(all(len(sighting.points) for sighting in pair) for pair in _pairs(views))


def _most_corners(view: View) -> int:
    return max(len(sighting.points) for sighting in view.sightings)


def _misses(fit: Fit, views: Sequence[View]) -> list[list[np.ndarray]]:
    return [fit.misses(index, view.sightings) for index, view in enumerate(views)]


def _corners(board: Board, fit: Fit, index: int, view: View) -> Pair:
    left, right = (
        find_corners(board, grey, partial(fit.project, index, side))
        for side, grey in enumerate(view.greys)
    )
    return left, right


def _without_outliers(fit: Fit, views: Sequence[View]) -> tuple[Fit, list[View]]:
    misses = _misses(fit, views)
    usual = np.median(_joined(misses))
    limit = max(_CORNER_FACTOR * usual, _HARMLESS_PIXELS)
    cleaned = [
        replace(
            v, sightings=(v.sightings[0].only(left < limit), v.sightings[1].only(right < limit))
        )
        for v, (left, right) in zip(views, misses, strict=True)
    ]
    worst = np.array([max(np.median(side) for side in both if len(side)) for both in misses])
    return _only(fit, cleaned, (worst < max(_VIEW_FACTOR * usual, _HARMLESS_PIXELS)).tolist())


def _only(fit: Fit, views: Sequence[View], kept: Sequence[bool]) -> tuple[Fit, list[View]]:
    views = [view for view, keep in zip(views, kept, strict=True) if keep]
    if (count := _shared(views)) < _MIN_VIEWS:
        raise InputError(
            f"Only {count} views agree on a calibration, and {_MIN_VIEWS} are needed. {_STILL} "
            "Both images of a pair must be taken together."
        )
    return replace(fit, left_from_board=fit.left_from_board[np.array(kept)]), views

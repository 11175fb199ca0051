"""Which parts of each lens the board has visited, as a figure and as a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from ego_pose_ros.calibrator.solve import Solution
from ego_pose_ros.geometry.lens import Lens, angle_from_axis
from ego_pose_ros.geometry.rig import SIDES

# The field is cut into rings that end at these angles from the axis, and each ring into sectors.
_RINGS, _SECTORS = np.radians([30, 55, 75, 95]), 8
_CELLS = len(_RINGS) * _SECTORS
_MIN_CORNERS, _MIN_LIT_SHARE, _DARK = 3, 0.3, 40
_SIDE, _CAPTION = 640, 56
_RED, _GREEN, _YELLOW = (255, 40, 40), (60, 255, 60), (255, 220, 0)


@dataclass(frozen=True)
class Coverage:
    """One camera's."""

    share: float  # of the cells that the camera sees, those with corners
    widest: float  # degrees from the axis, of any corner
    picture: np.ndarray  # RGB


def measure_coverage(solution: Solution, side: int) -> Coverage:
    """Count and draw the corners that one camera's calibration rests on."""
    lens = solution.rig.lenses[side]
    pixels = np.concatenate([view.sightings[side].pixels for view in solution.views])
    rays = lens.unproject(pixels)
    visited = np.bincount(_cells(rays), minlength=_CELLS + 1) >= _MIN_CORNERS

    scale = _SIDE / lens.height
    small = lens.scaled(scale)
    greys = [
        cv2.resize(view.greys[side], (small.width, small.height), interpolation=cv2.INTER_AREA)
        for view in solution.views
    ]
    # The fitted lens may fold back where nothing was seen. An ideal one then stands in.
    ideal = Lens(small.width, small.height, small.fx, small.fy, small.cx, small.cy)
    cells = _cells(small.rays() if lens.max_angle > _RINGS[-1] else ideal.rays())
    lit = np.bincount(cells[np.max(greys, axis=0) > _DARK], minlength=_CELLS + 1)[:_CELLS]
    areas = np.diff(np.pi * (small.fx * _RINGS) ** 2, prepend=0).repeat(_SECTORS) / _SECTORS
    wanted = np.append(lit > _MIN_LIT_SHARE * areas, False)
    share = (wanted & visited).sum() / max(wanted.sum(), 1)
    widest = float(np.degrees(np.nanmax(angle_from_axis(rays))))

    picture = cv2.cvtColor((0.7 * np.mean(greys, axis=0)).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    missed = (wanted & ~visited)[cells]
    picture[missed] = 0.6 * picture[missed] + 0.4 * np.array(_RED)
    picture[cv2.morphologyEx(cells.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0] = 110
    spots = np.rint((pixels + 0.5) * scale - 0.5).astype(int).tolist()
    for spot, miss in zip(spots, solution.misses[side], strict=True):
        cv2.circle(picture, spot, 2, _GREEN if miss < 0.5 else _YELLOW, cv2.FILLED, cv2.LINE_AA)
    picture = cv2.copyMakeBorder(picture, 0, _CAPTION, 0, 0, cv2.BORDER_CONSTANT)
    lines = (
        f"{SIDES[side]}: {share:.0%} covered, out to {widest:.0f} degrees",
        "red: show the board here. yellow: a corner over 0.5 px off",
    )
    for row, line in enumerate(lines, 1):
        origin = 8, small.height + 23 * row
        cv2.putText(
            picture, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA
        )
    return Coverage(float(share), widest, cv2.resize(picture, (small.width, _SIDE + _CAPTION)))


def _cells(rays: np.ndarray) -> np.ndarray:
    """The cell of each ray (..., 3), or `_CELLS` for one outside them all."""
    ring = np.searchsorted(_RINGS, angle_from_axis(rays))
    turn = np.nan_to_num(np.arctan2(rays[..., 1], rays[..., 0])) / (2 * np.pi)
    return np.minimum(ring * _SECTORS + np.rint(turn * _SECTORS).astype(int) % _SECTORS, _CELLS)

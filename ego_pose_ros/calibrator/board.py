"""Calibration boards, and a first, rough sighting of one in an image."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

_MARKER_SHARE = 0.7
_MIN_MARKERS = 4
_SEARCH_SIDE = 1280


@dataclass(frozen=True)
class Sighting:
    """What one camera saw of the board."""

    points: np.ndarray  # (N, 3) metres on the board, from its centre; z is 0
    pixels: np.ndarray  # (N, 2)

    def only(self, kept: np.ndarray) -> "Sighting":
        """Some of its points."""
        return Sighting(self.points[kept], self.pixels[kept])


NOTHING = Sighting(np.empty((0, 3)), np.empty((0, 2)))
Pair = tuple[Sighting, Sighting]


@dataclass(frozen=True)
class Board:
    """A chessboard, counted in inner corners. The default is our printed ChArUco board."""

    columns: int = 7
    rows: int = 5
    square: float = 0.03
    markers: bool = True

    @property
    def corners(self) -> np.ndarray:
        """The inner corners (N, 3), row by row."""
        y, x = np.mgrid[: self.rows, : self.columns].reshape(2, -1)
        return self.square * np.column_stack([x - x.mean(), y - y.mean(), 0 * x])

    @property
    def symmetries(self) -> np.ndarray:
        """The rotations (N, 3, 3) that a detector cannot tell from none."""
        flips = np.array([np.diag([x, y, x * y]) for x in (1.0, -1.0) for y in (1.0, -1.0)])
        if self.markers:
            return flips[:1]
        transposed = flips @ [[0, 1, 0], [1, 0, 0], [0, 0, -1]]
        return np.concatenate([flips, transposed]) if self.columns == self.rows else flips

    def pattern(self, pixels_per_square: int) -> np.ndarray:
        """The ChArUco board's picture, uint8, without a margin."""
        size = (self.columns + 1) * pixels_per_square, (self.rows + 1) * pixels_per_square
        return _charuco(self).generateImage(size)

    def find(self, grey: np.ndarray) -> Sighting:
        """Points of the board in a grey image, to about a pixel; `NOTHING` if it is not seen."""
        # Small markers read better enlarged. Chessboards are slow to find, and never enlarged.
        scale = min(2.0 if self.markers else 1.0, _SEARCH_SIDE / max(grey.shape))
        method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        sized = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=method)
        found = self._find_markers(sized) if self.markers else self._find_chessboard(sized)
        return Sighting(found.points, (found.pixels + 0.5) / scale - 0.5)

    def _find_chessboard(self, grey: np.ndarray) -> Sighting:
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE
        size = self.columns, self.rows
        found, pixels = cv2.findChessboardCorners(grey, size, flags=flags | cv2.CALIB_CB_FAST_CHECK)
        if not found:
            found, pixels = cv2.findChessboardCornersSB(grey, size)
        return Sighting(self.corners, pixels.reshape(-1, 2).astype(float)) if found else NOTHING

    def _find_markers(self, grey: np.ndarray) -> Sighting:
        # OpenCV's ChArUco detector fits homographies, which a fisheye bends. Take only the markers.
        board, settings = _charuco(self), cv2.aruco.DetectorParameters()
        settings.minMarkerDistanceRate = 0.05  # or a white square's outline hides its marker
        # A fisheye curves the markers' sides, and leaves their bits a few pixels each.
        settings.polygonalApproxAccuracyRate = 0.06
        settings.perspectiveRemovePixelPerCell = 8
        settings.perspectiveRemoveIgnoredMarginPerCell = 0.3
        settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeStep = 7, 16
        outlines, ids, _ = cv2.aruco.ArucoDetector(board.getDictionary(), settings).detectMarkers(
            grey
        )
        known = np.array(board.getObjPoints(), float)
        ids = np.array([] if ids is None else ids, int).ravel()
        kept = (ids < len(known)) & (np.bincount(ids)[ids] == 1)
        if kept.sum() < _MIN_MARKERS:
            return NOTHING
        points = known[ids[kept]].reshape(-1, 3) - np.divide(board.getRightBottomCorner(), 2)
        return Sighting(points, np.array(outlines, float)[kept].reshape(-1, 2))


@cache
def _charuco(board: Board) -> cv2.aruco.CharucoBoard:
    return cv2.aruco.CharucoBoard(
        (board.columns + 1, board.rows + 1),
        board.square,
        _MARKER_SHARE * board.square,
        cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50),
    )

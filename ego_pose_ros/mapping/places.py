"""Recognising a place by the floor's pattern, seen from straight above.

Both maps are level and metric, so two such pictures differ only by a turn and a shift.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ego_pose_ros.geometry.transforms import apply, invert, rigid
from ego_pose_ros.geometry.virtual import to_view
from ego_pose_ros.mapping.features import View

MAX_PLACES = 400
_SIZE, _GRID = 320, 40
_SPACING_METRES, _SPACING_SECONDS = 0.5, 1.0
# The picture reaches this many of the camera's heights to each side.
_REACH = 1.3
_PIXEL_METRES = (0.006, 0.012)
_MIN_MATCHES = 12
_REPEATS = 3


@dataclass(frozen=True)
class Place:
    """N features of the floor round one spot."""

    stamp: float
    centre: np.ndarray  # (3,) on the floor under the camera, in the map frame
    points: np.ndarray  # (N, 2) map x and y
    descriptors: np.ndarray  # (N, 32)


def describe(view: View, map_from_eye: np.ndarray, height: float, stamp: float) -> Place:
    """The place that the left camera's view shows, on a floor at `height`."""
    centre = np.append(map_from_eye[:2, 3], height)
    wanted = 2 * _REACH * (map_from_eye[2, 3] - height) / _SIZE
    pixel = min(_PIXEL_METRES, key=lambda metres: abs(metres - wanted))
    steps = ((np.arange(_GRID) + 0.5) / _GRID - 0.5) * _SIZE * pixel
    ground = np.stack([*np.meshgrid(steps, steps), np.zeros((_GRID, _GRID))], -1) + centre
    coarse = (to_view(apply(invert(map_from_eye), ground)) + 1) * len(view.image) / 2 - 0.5
    warp = cv2.resize(coarse.astype(np.float32), (_SIZE, _SIZE))
    picture = cv2.remap(view.image, warp, None, cv2.INTER_LINEAR)
    usable = cv2.erode(cv2.remap(view.usable, warp, None, cv2.INTER_NEAREST), np.ones((9, 9)))
    orb = cv2.ORB.create(500, nlevels=1, edgeThreshold=16)
    keypoints, descriptors = orb.detectAndCompute(picture, usable * 255)
    pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    return Place(stamp, centre, (pixels - (_SIZE - 1) / 2) * pixel + centre[:2], descriptors)


class Places:
    """The newest `MAX_PLACES` places of one map."""

    def __init__(self) -> None:
        self._places: deque[Place] = deque(maxlen=MAX_PLACES)
        self._turn = 0

    def __len__(self) -> int:
        return len(self._places)

    def due(self, position: np.ndarray, stamp: float) -> bool:
        """Whether the newest place is too old, or too far from a map position."""
        return not self._places or bool(
            stamp - self._places[-1].stamp > _SPACING_SECONDS
            or np.linalg.norm(position[:2] - self._places[-1].centre[:2]) > _SPACING_METRES
        )

    def add(self, place: Place) -> None:
        """Remember a place."""
        self._places.append(place)

    def candidates(self, place: Place, thorough: bool) -> Iterator[np.ndarray]:
        """Each `this_map_from_other` under which a place of another map has a floor like ours.

        A call tries one place, in turn. A `thorough` one tries the newest and two more.
        """
        self._turn += 1 + thorough
        count, ages = len(self._places), (0, self._turn - 1) * thorough + (self._turn,)
        for age in dict.fromkeys(age % count for age in ages if count):
            yield from _alignments(place, self._places[-1 - age])


def _alignments(new: Place, old: Place) -> Iterator[np.ndarray]:
    """There are several where the floor's pattern repeats."""
    if min(len(new.points), len(old.points)) < _MIN_MATCHES:
        return
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(new.descriptors, old.descriptors, 4)
    matches = [m for *best, last in nearest for m in best if m.distance < 0.8 * last.distance]
    source = new.points[[match.queryIdx for match in matches]]
    target = old.points[[match.trainIdx for match in matches]]
    for _ in range(_REPEATS):
        if len(source) < _MIN_MATCHES:
            return
        fit, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=0.03)
        if fit is None or inliers.sum() < _MIN_MATCHES:
            return
        turn, kept, scale = np.eye(3), inliers.ravel() > 0, np.linalg.norm(fit[0, :2])
        if abs(scale - 1) < 0.04:
            turn[:2, :2] = fit[:, :2] / scale
            shift = (target[kept] - source[kept] @ turn[:2, :2].T).mean(axis=0)
            yield rigid(turn, (*shift, old.centre[2] - new.centre[2]))
        source, target = source[~kept], target[~kept]

"""The floor plane, found in stereo points and averaged over keyframes."""

import numpy as np

from ego_pose_ros.geometry.transforms import axes_from, invert, rigid, unit

_TOLERANCE = 0.05
_MIN_POINTS = 120
_HYPOTHESES = 300
_MAX_LEAN = np.radians(40)
_HEIGHTS = (0.3, 2.3)
# The running mean forgets after this many keyframes, so that it follows the odometry's drift.
_MEMORY = 12


class Floor:
    """The plane n . p + d = 0 in the world frame, with n up."""

    def __init__(self) -> None:
        self._plane = np.zeros(4)
        self._sightings = 0

    @property
    def known(self) -> bool:
        """Whether two keyframes have agreed on it."""
        return self._sightings >= 2

    @property
    def map_from_world(self) -> np.ndarray:
        """Levels the world: z up, z = 0 on the floor, under the world's origin."""
        up, height = self._plane[:3], self._plane[3]
        return invert(rigid(axes_from(up, np.array([0.0, 1.0, 0.0])), -height * up))

    def update(self, points: np.ndarray, eye: np.ndarray, up: np.ndarray) -> None:
        """Take in world points (N, 3) seen from `eye`. A rough `up` guides the first search."""
        if self._sightings:
            heights = points @ self._plane[:3] + self._plane[3]
            # Nothing lies under a floor: this was a table.
            if (heights < -0.3).sum() > max(_MIN_POINTS, (np.abs(heights) < _TOLERANCE).sum()):
                self._sightings = 0
        start = self._plane if self._sightings else _search(points, eye, up)
        plane = None if start is None else _refine(start, points)
        if plane is not None:
            self._sightings += 1
            self._plane += (plane - self._plane) / min(self._sightings, _MEMORY)
            self._plane /= np.linalg.norm(self._plane[:3])
        elif not self.known:
            self._sightings = 0


def _search(points: np.ndarray, eye: np.ndarray, up: np.ndarray) -> np.ndarray | None:
    """Of the planes through three points, the one with most points on it and fewest below."""
    if len(points) < _MIN_POINTS:
        return None
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, _HYPOTHESES))]
    normals = unit(np.cross(b - a, c - a))
    normals *= np.sign(normals @ up)[:, None]
    planes = np.column_stack([normals, -(normals * a).sum(axis=1)])
    height = normals @ eye + planes[:, 3]
    planes = planes[
        (normals @ up > np.cos(_MAX_LEAN)) & (height > _HEIGHTS[0]) & (height < _HEIGHTS[1])
    ]
    if not len(planes):
        return None
    heights = planes[:, :3] @ points.T + planes[:, 3:]
    scores = (np.abs(heights) < _TOLERANCE).sum(axis=1) - 3 * (heights < -3 * _TOLERANCE).sum(
        axis=1
    )
    return planes[scores.argmax()]


def _refine(plane: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    for tolerance in (2 * _TOLERANCE, _TOLERANCE, _TOLERANCE):
        near = points[np.abs(points @ plane[:3] + plane[3]) < tolerance]
        if len(near) < _MIN_POINTS:
            return None
        variances, axes = np.linalg.eigh(np.cov(near.T))
        if variances[1] < 0.15**2:  # a strip does not fix a plane
            return None
        normal = axes[:, 0] * np.sign(axes[:, 0] @ plane[:3])
        plane = np.append(normal, -normal @ near.mean(axis=0))
    return plane

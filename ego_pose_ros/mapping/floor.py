"""The floor: the plane that the wearer's body rests on. It keeps the map level."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import apply, axes_from, invert, rigid, unit

_TOLERANCE = 0.04
_MIN_POINTS = 40
_HYPOTHESES = 400
# Points that spread less than this about a line, as on a stair's tread, do not fix a plane.
_MIN_SPREAD = 0.1
# The lowest joint is expected this far above the floor, give or take the second figure.
_CONTACT, _CONTACT_SPREAD = 0.04, 0.16
_MAX_GAP = 2.5 * _CONTACT_SPREAD
_MAX_SINKING, _MIN_EYE_HEIGHT = 0.22, 0.08
# A body whose middle is higher than this has no seat, and must balance: it leans less than this.
_UNSEATED_METRES, _MAX_LEAN = 0.83, np.radians(20)
# It may be falling, though, over a plane with this share, which no flight of stairs reaches.
_SMOOTH_SHARE = 0.65
# One that leans more than this must have its trunk or an arm down. Otherwise the plane is a wall.
_FLAT_LEAN, _MAX_FLAT_GAP = np.radians(60), 0.22
_MASS = [
    JOINT[name]
    for name in ("pelvis", "pelvis", "spine_mid", "spine_upper", "head", "left_knee", "right_knee")
]
# A floor nearer than this fills more of the view. Clutter that lines up with the body does not.
_USUAL_EYE_HEIGHT = 1.2
# Stairs and walls cut through any plane; only a floor gathers on one. Of the points within the
# band, these shares must lie on it for it to be found, and later to correct the map.
_BAND, _MIN_SHARES = 0.25, (0.3, 0.5)
# Feet that stay further than this from the floor for longer than a jump are on another one.
_STEP_METRES, _JUMP_SECONDS = 0.3, 0.8
# The level is fitted to this many sightings, so that it follows the odometry's drift.
_MEMORY = 8
# Of a point of weight one, in metres, and of an edge's lean, in radians.
_POINT_ERROR, _EDGE_ERROR = 0.02, 0.015
# Seen from nearly straight above, any edge on the floor looks upright.
_MAX_STEEPNESS = np.cos(np.radians(35))
# The map is as reluctant to tilt and to rise as this many good points would make it.
_STIFFNESS = np.diag([3.0, 3.0, 10.0]) / _POINT_ERROR**2
# Each round of the fit ignores what is further off than three errors times one of these.
_FIRST_LENIENCIES, _LENIENCIES = np.geomspace(4, 1, 16), (2, 1.5, 1, 1)
# A wary fit gives this one to points above the floor: they may be a tread, or the foot of a wall.
_WARY_LENIENCY = 0.85
# After this many sightings, each may correct only what odometry can have drifted since the last.
_SETTLING, _MAX_DRIFT = 4, np.array([0.003, 0.003, 0.006])
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Sighting:
    """What one frame shows, in the frame of the odometry's world."""

    stamp: float
    eye: np.ndarray  # (3,)
    points: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N,) inverse variances
    edges: np.ndarray  # (2, M, 3) as from `FeatureTracker.straight_edges`
    joints: np.ndarray  # (22, 3), NaN without a skeleton


class Floor:
    """Levels one stretch of odometry, and knows the height of the floor underfoot."""

    def __init__(self, map_from_world: np.ndarray, stamp: float) -> None:
        self.map_from_world = map_from_world
        self.height: float | None = 0.0  # None between floors
        self._sightings: deque[Sighting] = deque(maxlen=_MEMORY)
        self._contact_stamp, self._count = stamp, 0

    @classmethod
    def find(cls, seen: Sighting, left: np.ndarray) -> "Floor | None":
        """The floor in a first sighting, if any. The map's y will be nearest the vector `left`."""
        plane = _search(seen)
        if plane is None:
            return None
        up = plane[:3]
        foot = seen.eye - (seen.eye @ up + plane[3]) * up
        floor = cls(invert(rigid(axes_from(up, left), foot)), seen.stamp)
        floor._level(seen)
        points = apply(floor.map_from_world, seen.points)
        eye_height = floor.map_from_world[2] @ (*seen.eye, 1)
        resting = -_MAX_SINKING < floor._feet(seen) < _MAX_GAP and eye_height > _MIN_EYE_HEIGHT
        share = _share_on(points[:, 2], seen.weights)
        resting &= _balanced(seen.joints, floor.map_from_world[2], share)
        on = np.abs(points[:, 2]) < _TOLERANCE
        gathered = share > _MIN_SHARES[0]
        wide = on.sum() >= _MIN_POINTS * _USUAL_EYE_HEIGHT / max(eye_height, _USUAL_EYE_HEIGHT / 3)
        return floor if resting and gathered and wide and _spans_plane(points[on]) else None

    def update(self, seen: Sighting) -> None:
        """Correct the level, and follow the wearer to other floors."""
        feet = self._feet(seen)
        if self.height is not None and not abs(feet - self.height) > _STEP_METRES:
            self._contact_stamp = seen.stamp
        elif self.height is None or seen.stamp - self._contact_stamp > _JUMP_SECONDS:
            # Without a floor the feet may be put well above it, so look as far down as at first.
            points, lower = apply(self.map_from_world, seen.points), _MAX_GAP - _STEP_METRES / 2
            heights = (_height_near(points, feet - gap) for gap in (0, lower))
            self.height = next((height for height in heights if height is not None), None)
        self._level(seen)

    def _feet(self, seen: Sighting) -> float:
        """The height of whatever the body rests on; NaN without a skeleton."""
        return apply(self.map_from_world, seen.joints)[:, 2].min() - _CONTACT

    def _level(self, seen: Sighting) -> None:
        """Tilt and lift the map until the floor's points lie flat and upright edges stand upright.

        The floor alone leaves degrees of tilt: the body hides most of it.
        """
        self._count += 1
        settled = self._count > _SETTLING
        offsets = np.abs(apply(self.map_from_world, seen.points)[:, 2] - (self.height or 0))
        near = (offsets < _BAND) & (self.height is not None)
        if settled and _share_on(offsets, seen.weights) < _MIN_SHARES[1]:
            near[:] = False
        lean, steepness = np.abs(seen.edges @ self.map_from_world[2, :3])
        upright = (lean < 0.2) & (steepness < _MAX_STEEPNESS)
        self._sightings.append(
            replace(
                seen,
                points=seen.points[near],
                weights=seen.weights[near],
                edges=seen.edges[0, upright],
            )
        )
        points, weights, edges = (
            np.concatenate([getattr(sighting, part) for sighting in self._sightings])
            for part in ("points", "weights", "edges")
        )
        eye = apply(self.map_from_world, seen.eye[None])[0]
        pivot = np.append(eye[:2], self.height or 0)
        rows = np.vstack(
            [apply(self.map_from_world, points) - pivot, edges @ self.map_from_world[:3, :3].T]
        )
        # Each row asks that z = a x + b y + c, with c only for points, in units of its error.
        precision = np.append(np.sqrt(weights) / _POINT_ERROR, np.full(len(edges), 1 / _EDGE_ERROR))
        terms = np.array([*rows.T[:2], np.arange(len(rows)) < len(points)]) * precision
        targets = rows[:, 2] * precision
        if settled:
            correction = _fit(terms, targets, _LENIENCIES, wary=False)
            correction = np.clip(correction / 2, -_MAX_DRIFT, _MAX_DRIFT)
        else:
            # The wary fit is not drawn to a tread, but cannot undo a bad start. Take the closer.
            fits = np.array([_fit(terms, targets, _FIRST_LENIENCIES, w) for w in (False, True)])
            closeness = np.maximum(1 - ((targets - fits @ terms) / 2) ** 2, 0) ** 3
            correction = fits[closeness.sum(axis=1).argmax()]
        turn = Rotation.from_rotvec((-correction[1], correction[0], 0)).as_matrix()
        shift = eye - turn @ eye - correction[2] * _UP  # about the eye, which then hardly moves
        self.map_from_world = rigid(turn, shift) @ self.map_from_world


def _fit(
    terms: np.ndarray, targets: np.ndarray, leniencies: Iterable[float], wary: bool
) -> np.ndarray:
    """Solve `correction @ terms = targets`, for (3, N) and (N,) in units of their error."""
    correction = np.zeros(3)
    for leniency in leniencies:
        misfit = targets - correction @ terms
        misfit /= 3 * np.where(wary & (misfit > 0) & (terms[2] > 0), _WARY_LENIENCY, leniency)
        weighted = terms * np.maximum(1 - misfit**2, 0) ** 2
        correction = np.linalg.solve(weighted @ terms.T + _STIFFNESS, weighted @ targets)
    return correction


def _share_on(heights: np.ndarray, weights: np.ndarray) -> np.ndarray:
    on, near = ((np.abs(heights) < limit) @ weights for limit in (_TOLERANCE, _BAND))
    return on / np.maximum(near, 1e-9)


def _spans_plane(points: np.ndarray) -> bool:
    return len(points) >= _MIN_POINTS and (
        np.linalg.eigvalsh(np.cov(points[:, :2].T))[0] > _MIN_SPREAD**2
    )


def _height_near(points: np.ndarray, feet: float) -> float | None:
    """The height of a wide, level surface under the feet."""
    near = points[np.abs(points[:, 2] - feet) < _STEP_METRES / 2]
    if len(near) < _MIN_POINTS:
        return None
    height = float(np.median(near[:, 2]))
    level = near[np.abs(near[:, 2] - height) < _TOLERANCE]
    if len(level) < 0.75 * len(near) or not _spans_plane(level):
        return None
    return 0.0 if abs(height) < 2 * _TOLERANCE else height


def _balanced(joints: np.ndarray, planes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Whether the body could stay up on each plane (..., 4). On the slope of stairs it cannot."""
    middle = joints[_MASS].mean(axis=0)
    axis = unit(middle - joints[JOINT["left_ankle"] :].mean(axis=0))
    lean = np.arccos(np.abs(planes[..., :3] @ axis).clip(0, 1))  # a handstand has none either
    heights = (
        planes[..., :3] @ np.vstack([middle, joints[: JOINT["left_knee"]]]).T + planes[..., 3:]
    )
    low, down = heights[..., 0] < _UNSEATED_METRES, heights.min(axis=-1) < _MAX_FLAT_GAP
    excused = np.where(lean < _FLAT_LEAN, low | (shares > _SMOOTH_SHARE), low & down)
    return (lean < _MAX_LEAN) | excused


def _search(seen: Sighting) -> np.ndarray | None:
    """The best plane: many points on it, few below, edges upright, and the body resting on it.

    The body tells a floor from a table or a wall in any posture, which the head's tilt cannot.
    """
    points, rng = seen.points, np.random.default_rng(0)
    if len(points) < _MIN_POINTS or not np.isfinite(seen.joints).all():
        return None
    a, b, c = points[rng.integers(len(points), size=(3, 10 * _HYPOTHESES))]
    normals = unit(np.cross(b - a, c - a))
    if count := seen.edges.shape[1]:
        # On stairs few triples are level, but any two upright edges give the vertical.
        normals[::2] = unit(np.cross(*seen.edges[0, rng.integers(count, size=(2, len(a) // 2))]))
    normals *= np.sign(np.einsum("ij,ij->i", normals, seen.eye - a))[:, None]
    planes = np.column_stack([normals, -np.einsum("ij,ij->i", normals, a)])
    gaps = (planes[:, :3] @ seen.joints.T + planes[:, 3:]).min(axis=1) - _CONTACT
    resting = (gaps > -_MAX_SINKING) & (gaps < _MAX_GAP)
    likely = np.flatnonzero(resting & normals.any(axis=1))
    planes, gaps = planes[likely[:_HYPOTHESES]], gaps[likely[:_HYPOTHESES]]
    if not len(planes):
        return None
    heights = (planes[:, :3] @ points.T + planes[:, 3:]).astype(np.float32)
    on = np.maximum(1 - (heights / _TOLERANCE) ** 2, 0) @ seen.weights
    below = (heights < -4 * _TOLERANCE) @ seen.weights
    lean, steepness = np.abs(seen.edges @ planes[:, :3].T)
    upright = ((lean < 3 * _EDGE_ERROR) & (steepness < _MAX_STEEPNESS)).sum(axis=0)
    scores = (on - 2 * below) * np.sqrt(1 + upright) / (1 + (gaps / _CONTACT_SPREAD) ** 2)
    scores *= _balanced(seen.joints, planes, _share_on(heights, seen.weights))
    return planes[scores.argmax()] if scores.max() > 0 else None

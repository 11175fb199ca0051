"""A random furnished room that leaves the wearer's path free."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.simulation.appearance import PROP_SLOTS, Slot
from ego_pose_ros.simulation.mesh import BALL, BOX, Mesh, merge, solid

CEILING = 3.6


def random_room(joints: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Floor, walls, furniture and clutter round map-frame joint positions (..., 3)."""
    path = joints.reshape(-1, 3)[:, :2]
    low = path.min(axis=0) - rng.uniform(0.6, 3.0, 2)
    high = path.max(axis=0) + rng.uniform(0.6, 3.0, 2)
    middle, size = (low + high) / 2, high - low
    parts = [
        solid(BOX, (*middle, CEILING / 2 - 0.1), (*size, CEILING + 0.2), Slot.WALL),
        solid(BOX, (*middle, -0.05), (*size, 0.1), Slot.FLOOR),
    ]
    for _ in range(rng.integers(4, 14)):
        spot = rng.uniform(low, high)
        axis = rng.integers(2)
        spot[axis] = (low, high)[rng.integers(2)][axis]
        picture = np.array([*rng.uniform(0.4, 1.2, 2), rng.uniform(0.3, 1.6)])
        picture[axis] = 0.06
        parts.append(solid(BOX, (*spot, rng.uniform(0.6, 1.7)), picture, _prop_slot(rng)))

    pieces = (_table, _chair, _shelf, _crate, _ball, _rug, _paper, _paper)
    for _ in range(int(size.prod() * rng.uniform(0.5, 2.2))):
        piece = merge(pieces[rng.integers(len(pieces))](rng))
        spot = rng.uniform(low, high)
        flat = piece.vertices[:, 2].max() < 0.02
        radius = np.linalg.norm(piece.vertices[:, :2], axis=1).max()
        if flat or np.linalg.norm(path - spot, axis=1).min() > radius + 0.1:
            turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
            parts.append(piece.moved(rigid(turn, (*spot, 0))))
    return merge(parts)


def _prop_slot(rng: np.random.Generator) -> int:
    return Slot.PROP + int(rng.integers(PROP_SLOTS))


def _on_legs(size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    x, y, height = size
    slot = _prop_slot(rng)
    legs = [
        solid(BOX, (a * x, b * y, height / 2), (0.04, 0.04, height), slot)
        for a in (-0.45, 0.45)
        for b in (-0.45, 0.45)
    ]
    return [solid(BOX, (0, 0, height), (x, y, 0.04), _prop_slot(rng)), *legs]


def _table(rng: np.random.Generator) -> list[Mesh]:
    size = rng.uniform((0.5, 0.6, 0.45), (0.9, 1.6, 0.9))
    parts = _on_legs(size, rng)
    for _ in range(rng.integers(6)):
        thing = rng.uniform(0.05, 0.25, 3)
        centre = (*(rng.uniform(-0.4, 0.4, 2) * size[:2]), size[2] + thing[2] / 2)
        parts.append(solid((BOX, BALL)[rng.integers(2)], centre, thing, _prop_slot(rng)))
    return parts


def _chair(rng: np.random.Generator) -> list[Mesh]:
    back = solid(BOX, (-0.2, 0, 0.75), (0.04, 0.42, 0.3), _prop_slot(rng))
    return [*_on_legs(np.array([0.42, 0.42, 0.45]), rng), back]


def _shelf(rng: np.random.Generator) -> list[Mesh]:
    width, slot = rng.uniform(0.6, 1.3), _prop_slot(rng)
    parts = []
    for level in np.arange(rng.integers(2, 6)) * 0.35:
        parts.append(solid(BOX, (0, 0, level + 0.33), (0.35, width, 0.04), slot))
        parts.append(solid(BOX, (0, 0, level + 0.15), (0.28, width - 0.1, 0.3), _prop_slot(rng)))
    return parts


def _crate(rng: np.random.Generator) -> list[Mesh]:
    size = rng.uniform(0.15, (0.7, 1.5, 1.0))
    return [solid(BOX, (0, 0, size[2] / 2), size, _prop_slot(rng))]


def _ball(rng: np.random.Generator) -> list[Mesh]:
    size = rng.uniform(0.07, 0.4, 3)
    return [solid(BALL, (0, 0, size[2] / 2), size, _prop_slot(rng))]


def _rug(rng: np.random.Generator) -> list[Mesh]:
    size = (*rng.uniform(0.4, 1.5, 2), rng.uniform(0.002, 0.008))
    return [solid(BOX, (0, 0, 0), size, _prop_slot(rng))]


def _paper(rng: np.random.Generator) -> list[Mesh]:
    size = (*rng.uniform(0.08, 0.35, 2), rng.uniform(0.009, 0.016))
    return [solid((BOX, BALL)[rng.integers(2)], (0, 0, 0), size, _prop_slot(rng))]

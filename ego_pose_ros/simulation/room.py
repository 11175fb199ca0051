"""A random furnished room that leaves the wearer's path free."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import apply, axes_from, invert, rigid
from ego_pose_ros.simulation.appearance import PROP_SLOTS, Slot
from ego_pose_ros.simulation.mesh import BALL, BOX, Solid
from ego_pose_ros.simulation.motion import Motion

CEILING = 3.6


def random_room(joints: np.ndarray, rng: np.random.Generator) -> list[Solid]:
    """Floor, walls, furniture and clutter round map-frame joint positions (..., 3)."""
    path = joints.reshape(-1, 3)[:: 1 + joints.size // 9000, :2]
    low = path.min(axis=0) - rng.uniform(0.6, 3.0, 2)
    high = path.max(axis=0) + rng.uniform(0.6, 3.0, 2)
    middle, size = (low + high) / 2, high - low
    parts = [
        Solid(BOX, (*middle, CEILING / 2 - 0.1), (*size, CEILING + 0.2), Slot.WALL),
        Solid(BOX, (*middle, -0.05), (*size, 0.1), Slot.FLOOR),
    ]
    for _ in range(rng.integers(4, 14)):
        spot = rng.uniform(low, high)
        axis = rng.integers(2)
        spot[axis] = (low, high)[rng.integers(2)][axis]
        picture = np.array([*rng.uniform(0.4, 1.2, 2), rng.uniform(0.3, 1.6)])
        picture[axis] = 0.06
        parts.append(Solid(BOX, (*spot, rng.uniform(0.6, 1.7)), picture, _prop_slot(rng)))

    pieces = (_table, _chair, _shelf, _crate, _ball, _rug, _paper, _paper)
    for _ in range(int(size.prod() * rng.uniform(0.5, 2.2))):
        piece = pieces[rng.integers(len(pieces))](rng)
        vertices = np.concatenate([part.shape.vertices * part.size + part.centre for part in piece])
        spot = rng.uniform(low, high)
        flat = vertices[:, 2].max() < 0.02
        radius = np.linalg.norm(vertices[:, :2], axis=1).max()
        if (0 if flat else radius + 0.1) < np.linalg.norm(path - spot, axis=1).min() < 4.5:
            turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
            place = rigid(turn, (*spot, 0))
            parts += [part.moved(place) for part in piece]
    return parts


def fittings(motion: Motion, rng: np.random.Generator) -> list[Solid]:
    """What a motion needs to make sense: its stairs, a seat under it, a desk under its hands."""
    if motion.stairs:
        foot, top, rise = motion.stairs
        slot, end = _prop_slot(rng), motion.joints[..., 0].max() + 4
        return [
            Solid(BOX, ((x + end) / 2, 0, z - rise / 16), (end - x, 2.4, rise / 8), slot)
            for x, z in np.linspace((foot, rise / 8), (top, rise), 8)
        ]
    pelvis, hips = motion.joints[:, JOINT["pelvis"]], motion.joints[:, _pair("hip")].mean(axis=0)
    if np.ptp(pelvis, axis=0).max() > 0.15:
        return []
    map_from_spot = rigid(axes_from(np.eye(3)[2], hips[0] - hips[1]), pelvis[0] * (1, 1, 0))
    joints = apply(invert(map_from_spot), motion.joints)
    knees, hands = joints[:, _pair("knee")], joints[:, _pair("wrist") + _pair("fingertip")]
    parts = []
    if 0.4 < pelvis[0, 2] < 0.75 and knees[..., 0].mean() > 0.28 and knees[..., 2].min() > 0.3:
        parts += _chair(rng, pelvis[0, 2] - 0.14)
    height = hands[..., 2].min() - 0.05
    near = max(0.22, np.percentile(hands[..., 0], 30) - rng.uniform(0, 0.15))
    clear = height > knees[..., 2].max() + 0.08 and hands[..., 0].mean() > 0.25
    if clear and rng.random() < 0.8:
        size = np.array([rng.uniform(0.5, 0.9), rng.uniform(0.7, 1.8), height])
        table = _table(rng, size)
        place = rigid(np.eye(3), (near + size[0] / 2, rng.normal(0, 0.15), 0))
        parts += [part.moved(place) for part in table]
    return [part.moved(map_from_spot) for part in parts]


def _pair(part: str) -> list[int]:
    return [JOINT[f"left_{part}"], JOINT[f"right_{part}"]]


def _prop_slot(rng: np.random.Generator) -> int:
    return Slot.PROP + int(rng.integers(PROP_SLOTS))


def _on_legs(size: np.ndarray, rng: np.random.Generator) -> list[Solid]:
    x, y, height = size
    slot = _prop_slot(rng)
    legs = [
        Solid(BOX, (a * x, b * y, height / 2), (0.04, 0.04, height), slot)
        for a in (-0.45, 0.45)
        for b in (-0.45, 0.45)
    ]
    return [Solid(BOX, (0, 0, height), (x, y, 0.04), _prop_slot(rng)), *legs]


def _table(rng: np.random.Generator, size: np.ndarray | None = None) -> list[Solid]:
    size = rng.uniform((0.5, 0.6, 0.45), (0.9, 1.6, 0.9)) if size is None else size
    parts = _on_legs(size, rng)
    for _ in range(rng.integers(6)):
        thing = rng.uniform(0.05, 0.3, 3) * (1, 1, rng.choice([0.2, 0.8]))
        centre = (*(rng.uniform(-0.4, 0.4, 2) * size[:2]), size[2] + thing[2] / 2)
        parts.append(Solid((BOX, BALL)[rng.integers(2)], centre, thing, _prop_slot(rng)))
    return parts


def _chair(rng: np.random.Generator, height: float = 0.45) -> list[Solid]:
    back = Solid(BOX, (-0.24, 0, height + 0.3), (0.04, 0.42, 0.3), _prop_slot(rng))
    return [*_on_legs(np.array([0.46, 0.46, height]), rng), back]


def _shelf(rng: np.random.Generator) -> list[Solid]:
    width, slot = rng.uniform(0.6, 1.3), _prop_slot(rng)
    parts = []
    for level in np.arange(rng.integers(2, 6)) * 0.35:
        parts.append(Solid(BOX, (0, 0, level + 0.33), (0.35, width, 0.04), slot))
        parts.append(Solid(BOX, (0, 0, level + 0.15), (0.28, width - 0.1, 0.3), _prop_slot(rng)))
    return parts


def _crate(rng: np.random.Generator) -> list[Solid]:
    size = rng.uniform(0.15, (0.7, 1.5, 1.0))
    return [Solid(BOX, (0, 0, size[2] / 2), size, _prop_slot(rng))]


def _ball(rng: np.random.Generator) -> list[Solid]:
    size = rng.uniform(0.07, 0.4, 3)
    return [Solid(BALL, (0, 0, size[2] / 2), size, _prop_slot(rng))]


def _rug(rng: np.random.Generator) -> list[Solid]:
    size = (*rng.uniform(0.4, 1.5, 2), rng.uniform(0.002, 0.008))
    return [Solid(BOX, (0, 0, 0), size, _prop_slot(rng))]


def _paper(rng: np.random.Generator) -> list[Solid]:
    size = (*rng.uniform(0.08, 0.35, 2), rng.uniform(0.009, 0.016))
    return [Solid((BOX, BALL)[rng.integers(2)], (0, 0, 0), size, _prop_slot(rng))]

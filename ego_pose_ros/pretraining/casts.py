"""A cast: one wearer and rig, some takes and some looks, as arrays of a fixed size.

Worker processes make them, and a GPU poses and renders them.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.simulation.appearance import PROP_SLOTS, Slot, random_appearance
from ego_pose_ros.simulation.assets import Assets
from ego_pose_ros.simulation.body import Body, random_body
from ego_pose_ros.simulation.clips import carried_forward, labelled_frames, sample_motion
from ego_pose_ros.simulation.figure import Figure, dress
from ego_pose_ros.simulation.mesh import BALL, Mesh, Solid
from ego_pose_ros.simulation.repertoire import remixed_motion
from ego_pose_ros.simulation.room import fittings, random_room
from ego_pose_ros.simulation.workers import Source

TAKES, FRAMES, LOOKS = 24, 12, 8
VERTICES, TRIANGLES, SOLIDS, PATCHES = 20480, 32768, 64, 3
# Where a patch of another material may lie, and its radii in metres: a glove, a watch, a sleeve,
# an open jacket, a print, a belt, a knee pad and a boot.
_PATCHES = (
    ("LeftHandFinger1", (0.12, 0.12, 0.12)),
    ("LeftHand", (0.04, 0.04, 0.04)),
    ("LeftForeArm", (0.24, 0.22, 0.24)),
    ("Spine", (0.5, 0.06, 0.35)),
    ("Spine1", (0.5, 0.12, 0.1)),
    ("LowerBack", (0.4, 0.22, 0.025)),
    ("LeftLeg", (0.15, 0.12, 0.1)),
    ("LeftFoot", (0.3, 0.15, 0.2)),
)
_PATCH_SHARE = 0.2
_RNG_JOB = 99


def make_cast(source: Source, number: int) -> dict[str, np.ndarray]:
    """The arrays that `render.cu` describes, and each take's labels as a clip has them."""
    assets, rng = source.assets, source.rng(number, _RNG_JOB)
    body, baseline = _reshaped(random_body(assets, rng), rng), rng.uniform(0.06, 0.16)
    cast = _figure(dress(assets, body, baseline, rng), rng) | {"baseline": np.array(baseline)}
    takes = [_take(assets, body, rng) for _ in range(TAKES)]
    looks = [_look(assets, body, rng) for _ in range(LOOKS)]
    for rows in (takes, looks):
        cast |= {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return {key: a.astype(np.float32) if a.dtype == float else a for key, a in cast.items()}


def _reshaped(body: Body, rng: np.random.Generator) -> Body:
    """A body of other proportions than the bank's, whose helmet sits a little crooked."""
    bones = ("LeftFoot", "LeftLeg", "Hips", "Neck", "Head")
    heights = np.array([-9, *(body.head_of(bone)[2] for bone in bones), 9])
    stretched = np.cumsum(
        np.diff(heights, prepend=0) * rng.lognormal(0, (0, 0, 0.035, 0.035, 0.035, 0.1, 0.03))
    )
    girth = rng.lognormal(0, (0.04, 0.035))

    def warped(points: np.ndarray) -> np.ndarray:
        up = np.interp(points[..., 2:], heights, stretched)
        return np.concatenate([points[..., :2] * girth, up], -1)

    aside = rng.uniform(-0.05, 0.05) if rng.random() < 0.04 else 0.0
    crooked = Rotation.from_rotvec(rng.normal(0, (1.5, 0, 1.5)), degrees=True).as_matrix()
    turn, place = body.rest_from_helmet[:3, :3], body.rest_from_helmet[:3, 3]
    return replace(
        body,
        vertices=warped(body.vertices),
        heads=warped(body.heads),
        fingertips=warped(body.fingertips),
        rest_from_helmet=rigid(crooked @ turn, np.add(warped(place), (0, aside, 0))),
    )


def _figure(figure: Figure, rng: np.random.Generator) -> dict[str, np.ndarray]:
    figure = _finer_gear(_finer_gear(figure))
    mesh = figure.mesh
    counts = len(mesh.vertices), len(mesh.triangles)
    if counts[0] > VERTICES or counts[1] > TRIANGLES:
        raise InputError(
            f"A dressed body has {counts[0]} vertices and {counts[1]} triangles, and the limits "
            f"are {VERTICES} and {TRIANGLES}. Leave the most detailed garments out of the assets."
        )
    vertices = mesh.vertices.copy()
    for slot in (Slot.TOP, Slot.BOTTOM):
        if rng.random() < 0.15:  # a padded one
            padded = np.unique(mesh.triangles[mesh.slots == slot])
            vertices[padded] += rng.uniform(0, 0.015) * mesh.normals[padded]
    bones = np.argpartition(-figure.weights, 4)[:, :4]
    weights = np.take_along_axis(figure.weights, bones, 1)
    return {
        "counts": np.array(counts, np.int32),
        "vertices": _padded(np.hstack([vertices, mesh.normals]), VERTICES),
        "bones": _padded(bones.astype(np.uint8), VERTICES),
        "weights": _padded(weights / weights.sum(axis=1, keepdims=True), VERTICES),
        "triangles": _padded(np.column_stack([mesh.triangles, mesh.slots]).astype("i2"), TRIANGLES),
    }


def _finer_gear(figure: Figure) -> Figure:
    """Split the helmet's triangles in four. The lens bends long edges; the rasteriser does not."""
    mesh, gear = figure.mesh, figure.mesh.slots == Slot.GEAR
    corners = mesh.triangles[gear]
    ends = np.sort(np.stack([corners, np.roll(corners, -1, axis=1)], -1)).reshape(-1, 2)
    edges, index = np.unique(ends, axis=0, return_inverse=True)
    six = np.hstack([corners, len(mesh.vertices) + index.reshape(-1, 3)])
    quarters = six[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]].reshape(-1, 3)
    vertices, normals, weights = (
        np.concatenate([rows, rows[edges].mean(axis=1)])
        for rows in (mesh.vertices, mesh.normals, figure.weights)
    )
    triangles = np.concatenate([mesh.triangles[~gear], quarters])
    slots = np.concatenate([mesh.slots[~gear], mesh.slots[gear].repeat(4)])
    return Figure(Mesh(vertices, normals, triangles, slots), weights)


def _take(assets: Assets, body: Body, rng: np.random.Generator) -> dict[str, np.ndarray]:
    frames = labelled_frames(FRAMES)
    motion = remixed_motion(assets, body, int(frames[-1]) + 1, rng)
    positions, map_from_helmet = sample_motion(motion, frames)
    room = random_room(motion.joints, rng) + fittings(motion, rng)
    return {
        "poses": motion.map_from_rest[frames, :, :3],
        "positions": positions,
        "map_from_helmet": map_from_helmet[:, 0],
        "assumed": carried_forward(map_from_helmet),
        "solids": _solids(room, motion.joints[:, 0].mean(axis=0)),
    }


def _solids(room: list[Solid], wearer: np.ndarray) -> np.ndarray:
    """The nearest solids, in their order: the walls and the floor come first."""
    places, centres, sizes = (
        np.array([getattr(solid, key) for solid in room]) for key in ("place", "centre", "size")
    )
    places = places @ rigid(np.broadcast_to(np.eye(3), (len(room), 3, 3)), centres)
    unit_from_map = invert(places)[:, :3] / sizes[..., None]
    centres, radii = places[:, :3, 3], np.linalg.norm(sizes, axis=1) / 2
    kinds = [(solid.slot, solid.shape is BALL, 0, 0) for solid in room]
    rows = np.column_stack([centres, radii, unit_from_map.reshape(-1, 12), kinds])
    gaps = np.linalg.norm(centres - wearer, axis=1) - radii
    gaps[:2] = -np.inf
    return _padded(rows[np.sort(gaps.argsort()[:SOLIDS])], SOLIDS)


def _look(assets: Assets, body: Body, rng: np.random.Generator) -> dict[str, np.ndarray]:
    materials = []
    for m in random_appearance(assets.atlas, np.zeros(3), rng).materials:
        per_metre = np.cos(m.turn) / m.metres, np.sin(m.turn) / m.metres
        materials.append((m.tile, *per_metre, m.gloss, *m.dark, 0, *(m.bright - m.dark), 0))
    patches = np.zeros((PATCHES, 8))
    for patch in patches:
        if rng.random() < _PATCH_SHARE:
            bone, radii = _PATCHES[rng.integers(len(_PATCHES))]
            slot = Slot.PROP + rng.integers(PROP_SLOTS)
            side = rng.choice([-1, 0, 0, 1])
            patch[:] = *body.head_of(bone), slot, *(rng.lognormal(0, 0.15, 3) / radii), side
    return {"materials": np.array(materials), "patches": patches}


def _padded(rows: np.ndarray, count: int) -> np.ndarray:
    return np.pad(rows, ((0, count - len(rows)), (0, 0)))

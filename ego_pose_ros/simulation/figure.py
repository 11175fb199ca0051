"""A body made ready to render: face, clothes, things in the hands, and the helmet."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.geometry.transforms import axes_from, rigid
from ego_pose_ros.geometry.virtual import camera_centres
from ego_pose_ros.simulation.appearance import Slot
from ego_pose_ros.simulation.assets import Z_UP, Assets
from ego_pose_ros.simulation.body import SKIN_VERTICES, Body
from ego_pose_ros.simulation.mesh import BALL, BOX, Mesh, merge, smooth, solid

# Vertices closer than this are merged: the ray tracer rebuilds its tree on every frame.
_WELD_METRES = 0.007
# A joint counts as visible when the surface in front of it is within this many metres of it.
_FLESH = {"elbow": 0.09, "wrist": 0.07, "fingertip": 0.04, "knee": 0.12, "ankle": 0.12, "toe": 0.08}
JOINT_DEPTHS = np.array([_FLESH.get(name.split("_")[-1], 0.16) for name in JOINT_NAMES])


@dataclass(frozen=True)
class Figure:
    """The dressed body with its helmet, ready for skinning."""

    mesh: Mesh
    weights: np.ndarray  # (V, B)

    def posed(self, map_from_rest: np.ndarray) -> Mesh:
        """The mesh under one (B, 4, 4) transform for each bone."""
        blend = (self.weights @ map_from_rest[:, :3].reshape(-1, 12)).reshape(-1, 3, 4)
        vertices = np.einsum("vij,vj->vi", blend[..., :3], self.mesh.vertices) + blend[..., 3]
        normals = np.einsum("vij,vj->vi", blend[..., :3], self.mesh.normals)
        return replace(self.mesh, vertices=vertices, normals=normals)


def dress(assets: Assets, body: Body, baseline: float, rng: np.random.Generator) -> Figure:
    """Put a random outfit, usually shoes, and a helmet on a body."""
    shoes = [name for name in assets.garments if name.startswith("shoes")]
    outfit = assets.garments[rng.choice([name for name in assets.garments if name not in shoes])]
    sleeve = rng.uniform(0.08, 0.4) if rng.random() < 0.35 else 9.0
    hem = body.head_of("LeftLeg")[2] + rng.uniform(0, 0.2) if rng.random() < 0.15 else -9.0

    clothes = _fit(outfit, body, False)
    kept = ~_bare(body, clothes.vertices, sleeve, hem)[clothes.triangles].all(axis=1)
    clothes = replace(clothes, triangles=clothes.triangles[kept], slots=clothes.slots[kept])
    parts = [_skinned(_worn_in(clothes, body, rng), outfit, len(body.bones))]
    hidden = outfit["hide"] & ~_bare(body, body.vertices, sleeve - 0.03, hem + 0.03)
    if shoes and rng.random() < 0.9:
        pair = assets.garments[rng.choice(shoes)]
        parts.append(_skinned(_fit(pair, body, True), pair, len(body.bones)))
        hidden |= pair["hide"]

    triangles = assets.bodies["tris"].astype(int)
    triangles = triangles[~hidden[triangles].all(axis=1)]
    skin = smooth(body.vertices, triangles, _complexion(body, rng)[triangles[:, 0]])
    parts.append(_skinned(skin, assets.bodies, len(body.bones)))
    parts.append(_carried(_helmet(body, baseline, rng), body, "Head"))
    for side, tip in zip(("Left", "Right"), body.fingertips, strict=True):
        if rng.random() < 0.12:
            grip = (tip + body.head_of(f"{side}Hand")) / 2 + rng.normal((0, 0, -0.04), 0.015)
            size = rng.uniform(0.02, 0.09, 3) * rng.permutation([1, 1.3, rng.uniform(1, 5)])
            thing = solid((BOX, BALL)[rng.integers(2)], (0, 0, 0), size, Slot.HELD)
            turn = Rotation.from_rotvec(rng.normal(0, 0.5, 3)).as_matrix()
            parts.append(_carried(thing.moved(rigid(turn, grip)), body, f"{side}Hand"))
    return Figure(merge([p.mesh for p in parts]), np.concatenate([p.weights for p in parts]))


def _carried(mesh: Mesh, body: Body, bone: str) -> Figure:
    return Figure(mesh, np.eye(len(body.bones))[[body.bones[bone]] * len(mesh.vertices)])


def _bare(body: Body, vertices: np.ndarray, sleeve: float, hem: float) -> np.ndarray:
    """Which vertices lie beyond a sleeve of some length, or below a hem."""
    on_left = np.column_stack([vertices[:, 0], np.abs(vertices[:, 1]), vertices[:, 2]])
    from_shoulder = on_left - body.head_of("LeftArm")
    on_arm = (from_shoulder[:, 1] > 0.05) & (vertices[:, 2] > body.head_of("Hips")[2])
    return on_arm & (np.linalg.norm(from_shoulder, axis=1) > sleeve) | (vertices[:, 2] < hem)


def _worn_in(clothes: Mesh, body: Body, rng: np.random.Generator) -> Mesh:
    """Clothes with slack, folds, and sometimes a print on the chest."""
    waves = rng.normal(0, (35, 35, 70), (12, 3))
    folds = np.sin(clothes.vertices @ waves.T + rng.uniform(0, 7, 12)).sum(axis=1) / 5
    slack = rng.uniform(0, 0.012) * (1 + folds.clip(-1, 1))
    vertices, slots = clothes.vertices + clothes.normals * slack[:, None], clothes.slots
    if rng.random() < 0.4:
        centre = body.head_of("Spine1") + rng.normal((0.15, 0, 0), (0, 0.05, 0.06))
        reach = (0.15, *rng.uniform(0.02, 0.11, 2))
        printed = (np.abs(vertices[clothes.triangles[:, 0]] - centre) < reach).all(axis=1)
        slots = np.where(printed, Slot.PRINT, slots)
    return smooth(vertices, clothes.triangles, slots)


def _complexion(body: Body, rng: np.random.Generator) -> np.ndarray:
    """The slot of each vertex: skin, eyes, lips, brows, and sometimes a beard."""
    x, y, z = (body.vertices - body.head_of("Head")).T
    below_eyes = body.eye_height - body.vertices[:, 2]
    face = (x > 0.05) & (z > -0.1)
    slots = np.where(np.arange(len(x)) < SKIN_VERTICES, Slot.SKIN, Slot.EYES)
    slots[face & (np.abs(below_eyes + 0.02) < 0.005) & (np.abs(y) > 0.012)] = Slot.HAIR
    if rng.random() < 0.2:
        slots[(x > 0.02) & (np.abs(below_eyes - 0.092) < 0.04)] = Slot.HAIR
    slots[face & (np.hypot((below_eyes - 0.068) / 0.01, y / 0.025) < 1)] = Slot.LIPS
    return slots


def _fit(garment: dict[str, np.ndarray], body: Body, shoes: bool) -> Mesh:
    """Stretch a garment over a body, and give each of its separate pieces a material slot."""
    first, second = garment["scale"][:, :2].astype(int).T
    spans = np.abs(body.vertices[first] - body.vertices[second])[Z_UP, range(3)]
    vertices = (garment["bary"][..., None] * body.vertices[garment["ref"]]).sum(axis=1)
    vertices += garment["offset"][:, Z_UP] * spans / garment["scale"][Z_UP, 2]
    triangles = garment["tris"].astype(int)

    edges = (triangles[:, :2].ravel(), triangles[:, 1:].ravel())
    graph = coo_matrix((np.ones(len(edges[0])), edges), shape=(len(vertices),) * 2)
    piece = connected_components(graph, directed=False)[1]
    height = (np.bincount(piece, vertices[:, 2]) / np.bincount(piece))[piece]
    if shoes:
        slots = np.where(height > body.head_of("LeftFoot")[2], Slot.SOCKS, Slot.SHOES)
    else:
        waist = body.head_of("LowerBack")[2] - 0.03
        if piece.max() == 0:
            height = vertices[:, 2]
        slots = np.where(height > waist, Slot.TOP, Slot.BOTTOM)
    return smooth(vertices, triangles, slots[triangles[:, 0]])


def _skinned(mesh: Mesh, skin: dict[str, np.ndarray], bone_count: int) -> Figure:
    """Attach a mesh to the bones, welding close vertices and dropping unused ones."""
    is_used = np.bincount(mesh.triangles.ravel()) > 0
    used = np.flatnonzero(is_used)
    cells = np.floor(mesh.vertices[used] / _WELD_METRES).astype(int) @ (1, 1 << 12, 1 << 24)
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    triangles = cell[is_used.cumsum() - 1][mesh.triangles]
    whole = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    kept = used[first]
    weights = np.zeros((len(kept), bone_count))
    np.add.at(
        weights, (np.arange(len(kept))[:, None], skin["skin_idx"][kept]), skin["skin_w"][kept]
    )
    welded = smooth(mesh.vertices[kept], triangles[whole], mesh.slots[whole])
    return Figure(welded, weights / weights.sum(axis=1, keepdims=True))


def _helmet(body: Body, baseline: float, rng: np.random.Generator) -> Mesh:
    """A shell, the cameras' housings, and sometimes chin straps."""
    head = body.head_of("Head")
    crown = body.vertices[:SKIN_VERTICES, 2].max()
    shell_size = np.array([0.22, 0.19, 0.15]) * rng.uniform(0.95, 1.2)
    parts = [solid(BALL, (head[0], 0, crown - 0.04), shell_size, Slot.GEAR)]
    for centre in camera_centres(baseline):
        # Small enough to lie within the renderer's near distance of its own camera.
        size = rng.uniform((0.004, 0.004, 0.004), (0.024, 0.008, 0.018))
        parts.append(solid(BOX, centre, size, Slot.GEAR).moved(body.rest_from_helmet))
    if rng.random() < 0.6:
        width, ahead = rng.uniform(0.003, 0.014), rng.uniform(0.0, 0.04)
        for side in (-1, 1):
            path = head + np.array(
                [(0.01, side * 0.085, 0.07), (ahead, side * 0.075, -0.03), (0.05, 0, -0.095)]
            )
            for start, end in pairwise(path):
                strap = solid(
                    BOX, (0, 0, 0), (width, 0.003, float(np.linalg.norm(end - start))), Slot.GEAR
                )
                axes = axes_from(end - start, np.array([0.0, 1.0, 0.0]))
                parts.append(strap.moved(rigid(axes, (start + end) / 2)))
    return merge(parts)

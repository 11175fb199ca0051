"""A random wearer: body shape, clothes, and a helmet that carries the cameras."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.transforms import axes_from, rigid
from ego_pose_ros.geometry.virtual import camera_centres
from ego_pose_ros.simulation.appearance import Slot
from ego_pose_ros.simulation.assets import Z_UP, Assets
from ego_pose_ros.simulation.mesh import BALL, BOX, Mesh, merge, smooth, solid

_SKIN_VERTICES = 13380
_EYE_VERTICES = slice(14598, 14742)
# Vertices closer than this are merged: the ray tracer rebuilds its tree on every frame.
_WELD_METRES = 0.007


@dataclass(frozen=True)
class Body:
    """An undressed body at rest, with B bones."""

    vertices: np.ndarray
    bones: dict[str, int]
    parents: np.ndarray  # (B,)
    heads: np.ndarray  # (B, 3)
    fingertips: np.ndarray  # (2, 3) left and right
    rest_from_helmet: np.ndarray  # (4, 4)

    def head_of(self, bone: str) -> np.ndarray:
        """Where a bone starts."""
        return self.heads[self.bones[bone]]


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


def random_body(assets: Assets, rng: np.random.Generator) -> Body:
    """A blend of two of the split's bodies, with the cameras 2 to 10 cm from its face."""
    pair = rng.choice(assets.body_indices, 2)
    shares = rng.dirichlet([0.5, 0.5]) * rng.uniform(0.96, 1.04)
    vertices, heads = (
        np.tensordot(shares, assets.bodies[key][pair], 1)[:, Z_UP] for key in ("verts", "joints")
    )
    bones = {name: index for index, name in enumerate(assets.bodies["bones"].tolist())}
    skin = vertices[:_SKIN_VERTICES]
    fingertips = []
    for side in ("Left", "Right"):
        fingers = skin[assets.bodies["skin_idx"][: len(skin), 0] == bones[f"{side}HandFinger1"]]
        reach = np.linalg.norm(fingers - heads[bones[f"{side}Hand"]], axis=1)
        fingertips.append(fingers[reach.argmax()])

    eyes = vertices[_EYE_VERTICES]
    brow = np.array([eyes[:, 0].max() + 0.005, 0.0, eyes[:, 2].mean()])
    offset = (0.02 + 0.08 * rng.random() ** 1.5, rng.normal(0, 0.003), rng.uniform(-0.015, 0.06))
    tilt = (rng.normal(0, 1.5), rng.triangular(-24, 0, 24), rng.normal(0, 1.5))
    mount = rigid(Rotation.from_euler("xyz", tilt, degrees=True).as_matrix(), brow + offset)
    return Body(vertices, bones, assets.bodies["parents"], heads, np.array(fingertips), mount)


def dress(assets: Assets, body: Body, baseline: float, rng: np.random.Generator) -> Figure:
    """Put a random outfit, usually shoes, and a helmet on a body."""
    shoes = [name for name in assets.garments if name.startswith("shoes")]
    worn = [rng.choice([name for name in assets.garments if name not in shoes])]
    if shoes and rng.random() < 0.9:
        worn.append(rng.choice(shoes))

    hidden = np.any([assets.garments[name]["hide"] for name in worn], axis=0)
    triangles = assets.bodies["tris"].astype(int)
    triangles = triangles[~hidden[triangles].all(axis=1)]
    slots = np.where(triangles[:, 0] < _SKIN_VERTICES, Slot.SKIN, Slot.EYES)
    parts = [_skinned(smooth(body.vertices, triangles, slots), assets.bodies, len(body.bones))]
    for name in worn:
        mesh = _fit(assets.garments[name], body, name in shoes, rng)
        parts.append(_skinned(mesh, assets.garments[name], len(body.bones)))
    helmet = _helmet(body, baseline, rng)
    on_head = np.eye(len(body.bones))[[body.bones["Head"]] * len(helmet.vertices)]
    parts.append(Figure(helmet, on_head))
    return Figure(merge([p.mesh for p in parts]), np.concatenate([p.weights for p in parts]))


def _fit(garment: dict[str, np.ndarray], body: Body, shoes: bool, rng: np.random.Generator) -> Mesh:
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
    mesh = smooth(vertices, triangles, slots[triangles[:, 0]])
    return replace(mesh, vertices=vertices + mesh.normals * rng.uniform(0, 0.005))


def _skinned(mesh: Mesh, skin: dict[str, np.ndarray], bone_count: int) -> Figure:
    """Attach a mesh to the bones, welding close vertices and dropping unused ones."""
    used = np.unique(mesh.triangles)
    cells = np.floor(mesh.vertices[used] / _WELD_METRES).astype(int) @ (1, 1 << 12, 1 << 24)
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    triangles = cell[np.searchsorted(used, mesh.triangles)]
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
    crown = body.vertices[:_SKIN_VERTICES, 2].max()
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

"""Triangle meshes, and the simple solids that rooms and helmets are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from ego_pose_ros.geometry.transforms import apply, cross, unit


@dataclass(frozen=True)
class Mesh:
    """V vertices and F triangles, each triangle with a material slot."""

    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)
    triangles: np.ndarray  # (F, 3)
    slots: np.ndarray  # (F,)

    def moved(self, transform: np.ndarray) -> "Mesh":
        """The mesh under a rigid transform."""
        normals = self.normals @ transform[:3, :3].T
        return replace(self, vertices=apply(transform, self.vertices), normals=normals)

    def texture_coordinates(self) -> np.ndarray:
        """(F, 3, 2) metres: each triangle projected along the axis that it faces most."""
        facing = np.abs(self.normals.take(self.triangles.T, axis=0).sum(axis=0)).argmax(axis=1)
        axes = np.array([[1, 2], [0, 2], [0, 1]])[facing]
        return self.vertices.take(3 * self.triangles[..., None] + axes[:, None])


def merge(meshes: Sequence[Mesh]) -> Mesh:
    """One mesh of several."""
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.triangles + at for mesh, at in zip(meshes, starts, strict=True)]),
        np.concatenate([mesh.slots for mesh in meshes]),
    )


def smooth(vertices: np.ndarray, triangles: np.ndarray, slots: np.ndarray) -> Mesh:
    """A mesh whose normals are averaged over the triangles round each vertex."""
    a, b, c = vertices.take(triangles.T, axis=0)
    faces = cross(b - a, c - a).repeat(3, axis=0)
    normals = np.column_stack([np.bincount(triangles.ravel(), f, len(vertices)) for f in faces.T])
    return Mesh(vertices, unit(normals), triangles, slots)


def _unit_box() -> Mesh:
    hull = ConvexHull(np.array(list(product((-0.5, 0.5), repeat=3))))
    corners = hull.points[hull.simplices].reshape(-1, 3)
    normals = hull.equations[:, :3].repeat(3, axis=0)
    return Mesh(corners, normals, np.arange(36).reshape(12, 3), np.zeros(12, int))


def _unit_ball() -> Mesh:
    points = unit(np.array([p for p in product((-1, -0.4, 0.4, 1), repeat=3) if 1 in map(abs, p)]))
    triangles = ConvexHull(points).simplices
    return Mesh(points / 2, points, triangles, np.zeros(len(triangles), int))


BOX, BALL = _unit_box(), _unit_ball()


def solid(shape: Mesh, centre: ArrayLike, size: ArrayLike, slot: int) -> Mesh:
    """`BOX` or `BALL`, stretched to `size` along the axes and put at `centre`."""
    vertices = shape.vertices * np.asarray(size) + np.asarray(centre)
    return replace(shape, vertices=vertices, slots=shape.slots + slot)


@dataclass(frozen=True)
class Solid:
    """A `solid` that keeps its description, for a renderer that needs no triangles."""

    shape: Mesh
    centre: ArrayLike
    size: ArrayLike
    slot: int
    place: np.ndarray = field(default_factory=lambda: np.eye(4))

    def moved(self, transform: np.ndarray) -> "Solid":
        """The solid under a rigid transform."""
        return Solid(self.shape, self.centre, self.size, self.slot, transform @ self.place)


def mesh_of(solids: Sequence[Solid]) -> Mesh:
    """The triangles of some solids."""
    return merge([solid(s.shape, s.centre, s.size, s.slot).moved(s.place) for s in solids])

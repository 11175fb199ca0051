"""A small ray tracer for fisheye cameras: textures, one soft lamp and ambient occlusion.

Per-pixel vectors are stored channel first, (3, H, W), which is several times faster in NumPy.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from ego_pose_ros.simulation.appearance import Appearance
from ego_pose_ros.simulation.mesh import Mesh
from ego_pose_ros.simulation.textures import Atlas

# Rays start this far from the camera's centre, outside its own housing.
_NEAR = 0.016
_OCCLUSION_METRES = 0.8


@dataclass(frozen=True)
class Hits:
    """Where a grid of rays meets a mesh."""

    range: np.ndarray  # metres; NaN on a miss
    slots: np.ndarray  # 0 on a miss
    triangle: np.ndarray  # -1 on a miss
    u: np.ndarray
    v: np.ndarray


class Tracer:
    """One frozen mesh that rays can be cast at."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._scene = EmbreeScene(robust=False)
        TriangleMesh(self._scene, mesh.vertices.astype(np.float32), mesh.triangles.astype(np.int32))

    def cast(self, origins: np.ndarray, rays: np.ndarray, near: float = _NEAR) -> Hits:
        """Follow unit rays (..., 3) from origins that broadcast to them. NaN rays miss."""
        shape = rays.shape[:-1]
        live = np.isfinite(rays[..., 0])
        rays = np.nan_to_num(rays.astype(np.float32))
        starts = origins.astype(np.float32) + np.float32(near) * rays
        found = self._scene.run(starts.reshape(-1, 3), rays.reshape(-1, 3), output=1)
        triangle = np.where(live, found["primID"].reshape(shape), -1)
        hit = triangle >= 0
        return Hits(
            np.where(hit, found["tfar"].reshape(shape) + np.float32(near), np.float32(np.nan)),
            np.where(hit, self.mesh.slots.take(triangle), 0).astype(np.uint8),
            triangle,
            *(np.where(hit, found[key].reshape(shape), np.float32(0)) for key in "uv"),
        )


class Renderer:
    """Shades views of one frozen scene."""

    def __init__(self, tracer: Tracer, uv: np.ndarray, atlas: Atlas, look: Appearance) -> None:
        self._tracer, self._atlas, self._look = tracer, atlas, look
        mesh = tracer.mesh
        materials = look.materials
        per_metre = np.array([np.exp(1j * m.turn) / m.metres for m in materials])
        in_tiles = (uv[..., 0] + 1j * uv[..., 1]) * per_metre[mesh.slots, None]
        corners = np.dstack([mesh.normals[mesh.triangles], in_tiles.real, in_tiles.imag])
        corners[:, 1:] -= corners[:, :1]
        self._corners = np.ascontiguousarray(corners.transpose(1, 2, 0), np.float32)
        self._scalars = np.array([(m.tile, 1 / m.metres, m.gloss) for m in materials], np.float32).T
        self._dark = np.array([m.dark * look.tint * 255 for m in materials], np.float32)
        self._span = np.array([(m.bright - m.dark) * look.tint for m in materials], np.float32)

    def render(
        self, origin: np.ndarray, rays: np.ndarray, pixel_angle: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, Hits]:
        """RGB uint8 (H, W, 3) along map-frame rays (H, W, 3), black where a ray is NaN."""
        hits = self._tracer.cast(origin, rays)
        ray = np.nan_to_num(np.ascontiguousarray(rays.transpose(2, 0, 1), np.float32))
        distance = np.nan_to_num(hits.range)
        first, second, third = self._corners.take(hits.triangle, axis=2)
        surface = first + hits.u * second + hits.v * third
        normal = _normalised(surface[:3])
        facing = _dot(normal, ray)
        normal *= -np.sign(facing)

        tile, per_metre, gloss = self._scalars.take(hits.slots, axis=1)
        footprint = distance * per_metre * pixel_angle / np.sqrt(np.maximum(np.abs(facing), 0.05))
        texture = self._atlas.sample(tile, surface[3], surface[4], footprint)
        colour = self._dark.take(hits.slots, axis=0) + self._span.take(hits.slots, axis=0) * texture

        point = _column(origin) + ray * distance
        light, highlight = self._light(point, normal, ray, rng)
        # Colours are in display space, where light acts through its square root.
        image = colour * np.sqrt(light)[..., None] + (255 * gloss * highlight)[..., None]
        return cv2.convertScaleAbs(image), hits

    def _light(
        self, point: np.ndarray, normal: np.ndarray, ray: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        look = self._look
        to_lamp = _normalised(_column(look.lamp) - point)
        lit, open_sky = self._shadows(point, normal, rng)
        direct = lit * np.maximum(_dot(normal, to_lamp), 0)
        ambient = (0.35 + 0.65 * open_sky) * (
            0.85 + _dot(normal, _column(look.ambient_direction)) * 0.7
        )
        highlight = direct * np.maximum(_dot(normal, _normalised(to_lamp - ray)), 0.1) ** 24
        return float(look.lamp_share) * direct + float(1 - look.lamp_share) * ambient, highlight

    def _shadows(
        self, point: np.ndarray, normal: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """How much of the lamp and of the room each pixel sees: sparse random rays, blurred."""
        size = point.shape[:0:-1]
        normal = normal[:, 1::3, 1::3]
        start = point[:, 1::3, 1::3] + 0.004 * normal
        scatter = _normalised(rng.standard_normal(start.shape, np.float32))
        to_lamp = _column(self._look.lamp) + float(self._look.lamp_radius) * scatter - start
        reaches = (np.sqrt(_dot(to_lamp, to_lamp)), _OCCLUSION_METRES)
        shares = []
        for direction, reach in zip((to_lamp, normal + scatter), reaches, strict=True):
            rays = _normalised(direction).transpose(1, 2, 0)
            blocked = self._tracer.cast(start.transpose(1, 2, 0), rays, near=0).range < reach
            share = cv2.GaussianBlur(1 - blocked.astype(np.float32), (0, 0), 0.8 + size[0] / 256)
            shares.append(cv2.resize(share, size))
        return shares


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors) + 1e-12)


def _column(vector: np.ndarray) -> np.ndarray:
    return vector.astype(np.float32)[:, None, None]

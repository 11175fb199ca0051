"""The scene's surface: an Open3D signed-distance volume, meshed and ray-cast near the wearer."""

from itertools import product

import numpy as np
import open3d
from open3d.core import Tensor

from ego_pose_ros.geometry.stereo import RangeImage
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.records import SurfaceMesh

MAX_RANGE = 3.5
# About 2,500 square metres of surface, in 30 MB. Beyond it the furthest blocks are forgotten.
MAX_BLOCKS = 60_000
_VOXEL = 0.08
_BLOCK = 4
_TRUNCATION = 2.5 * _VOXEL
_MIN_WEIGHT, _MAX_WEIGHT = 0.01, 6.0
_LOCAL_METRES = 4.0
_PREVIEW_METRES = 0.13
_CELLS = _VOXEL * np.array(list(product(range(_BLOCK), repeat=3)), np.float32)[:, ::-1]


class Surface:
    """Fuses range images in the map frame."""

    def __init__(self) -> None:
        self._volume = _new_volume(8000)
        self._meshed_at = np.full(3, np.inf)
        self._local = open3d.t.geometry.TriangleMesh()
        self._tracer = open3d.t.geometry.RaycastingScene(nthreads=1)

    def fuse(self, image: RangeImage, map_from_eye: np.ndarray) -> None:
        """Add a range image. It also wears away what it sees through, such as a passer-by."""
        image = image.bridged()
        points = apply(map_from_eye, image.samples(3, MAX_RANGE)[0])
        if not len(points):
            return
        cloud = open3d.t.geometry.PointCloud(Tensor(points.astype(np.float32)))
        self._volume.hashmap().activate(self._volume.compute_unique_block_coordinates(cloud, 1.0))

        slots, corners, distances = self._blocks(map_from_eye[:3, 3])
        near = distances < MAX_RANGE
        turn = map_from_eye[:3, :3].astype(np.float32)
        starts = (corners[near] - map_from_eye[:3, 3]).astype(np.float32) @ turn
        offsets = starts.T[:, :, None] + (_CELLS @ turn).T[:, None]
        ranges, weights = image.towards(offsets)
        ahead = ranges - np.sqrt(np.einsum("ijk,ijk->jk", offsets, offsets))
        block, cell = np.nonzero(ahead > -_TRUNCATION)
        cells, gain = slots[near][block] * len(_CELLS) + cell, weights[block, cell]
        ahead = np.minimum(ahead[block, cell] / _TRUNCATION, 1)
        distance, weight = (values.reshape(-1) for values in self._values())
        total = weight[cells] + gain
        distance[cells] += (ahead - distance[cells]) * gain / total
        weight[cells] = np.minimum(total, _MAX_WEIGHT)

    def remesh(self, eye: np.ndarray) -> None:
        """Make what has been fused near `eye` visible to `cast`."""
        slots, _, distances = self._blocks(eye)
        self._meshed_at = eye
        self._local = self._extract(slots[distances < _LOCAL_METRES])
        self._tracer = open3d.t.geometry.RaycastingScene(nthreads=1)
        if "indices" in self._local.triangle and len(self._local.triangle.indices):
            self._tracer.add_triangles(self._local)
        if len(slots) > MAX_BLOCKS:
            far, table = slots[np.argsort(distances)[MAX_BLOCKS:]], self._volume.hashmap()
            self._values()[1][far] = 0  # Open3D reuses a slot as it is
            table.erase(Tensor(table.key_tensor().numpy()[far]))

    def cast(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Metres to the surface along unit rays (..., 3); infinite where they miss it."""
        query = np.concatenate(np.broadcast_arrays(origins, rays), axis=-1, dtype=np.float32)
        return self._tracer.cast_rays(Tensor.from_numpy(query), nthreads=1)["t_hit"].numpy()

    def compare(self, offsets: np.ndarray, map_from_eye: np.ndarray) -> np.ndarray:
        """The surface's range over the measured one, along offsets (N, 3); NaN if it has none."""
        eye = map_from_eye[:3, 3]
        if np.linalg.norm(eye - self._meshed_at) > _LOCAL_METRES / 2:
            self.remesh(eye)
        ratios = self.cast(eye, offsets @ map_from_eye[:3, :3].T)
        return np.where(np.isfinite(ratios), ratios, np.nan)

    def mesh(self, whole: bool) -> SurfaceMesh:
        """All of the surface, or the part near the wearer, coarse enough to publish."""
        if whole:
            mesh = self._extract(self._blocks(np.zeros(3))[0]).to_legacy()
        else:
            mesh = self._local.to_legacy().simplify_vertex_clustering(_PREVIEW_METRES)
        return SurfaceMesh(np.array(mesh.vertices), np.array(mesh.triangles))

    def _blocks(self, eye: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's slot in memory, its corner, and its distance from `eye`."""
        table = self._volume.hashmap()
        slots = table.active_buf_indices().numpy().astype(int)
        corners = table.key_tensor().numpy().take(slots, axis=0) * (_VOXEL * _BLOCK)
        offsets = corners + (_CELLS.mean(axis=0) - eye)
        return slots, corners, np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    def _extract(self, slots: np.ndarray) -> open3d.t.geometry.TriangleMesh:
        """Mesh some blocks. Open3D meshes only whole volumes, so they are copied into one."""
        if not len(slots):
            return open3d.t.geometry.TriangleMesh()
        part = _new_volume(len(slots))
        keys = self._volume.hashmap().key_tensor().numpy()[slots]
        part.hashmap().insert(Tensor(keys), [Tensor(values[slots]) for values in self._values()])
        return part.extract_triangle_mesh(weight_threshold=_MIN_WEIGHT)

    def _values(self) -> list[np.ndarray]:
        """Writable views of the distances and the weights."""
        return [self._volume.attribute(name).numpy() for name in ("tsdf", "weight")]


def _new_volume(blocks: int) -> open3d.t.geometry.VoxelBlockGrid:
    kinds = (open3d.core.float32,) * 2
    return open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight"), kinds, (1, 1), _VOXEL, _BLOCK, blocks
    )

"""The surface round the wearer: an Open3D signed-distance volume, meshed and ray-cast."""

import numpy as np
import open3d
from open3d.core import Tensor

from ego_pose_ros.geometry.stereo import range_towards
from ego_pose_ros.geometry.transforms import apply, invert
from ego_pose_ros.records import SurfaceMesh

MAX_RANGE = 3.5
_VOXEL = 0.08
_BLOCK = 4
_TRUNCATION = 2.5 * _VOXEL
_MAX_WEIGHT = 20
# Blocks further than this from the helmet are forgotten, which bounds memory and meshing time.
_KEPT_METRES = 5.0
_PREVIEW_METRES = 0.13


class Surface:
    """Fuses range images in the world frame."""

    def __init__(self) -> None:
        float32 = open3d.core.float32
        self._volume = open3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight"), (float32, float32), (1, 1), _VOXEL, _BLOCK, 8000
        )
        self._mesh = open3d.t.geometry.TriangleMesh()
        self._tracer = open3d.t.geometry.RaycastingScene(nthreads=1)
        self.empty = True

    def fuse(self, ranges: np.ndarray, points: np.ndarray, world_from_eye: np.ndarray) -> None:
        """Add a stereo range image, of which `points` (N, 3) are samples in the world frame."""
        if not len(points):
            return
        cloud = open3d.t.geometry.PointCloud(Tensor(points.astype(np.float32)))
        blocks = self._volume.compute_unique_block_coordinates(cloud, 1.5)
        self._volume.hashmap().activate(blocks)
        slots = self._volume.hashmap().find(blocks)[0]
        centres, cells = (
            t.numpy() for t in self._volume.voxel_coordinates_and_flattened_indices(slots)
        )

        offsets = apply(invert(world_from_eye).astype(np.float32), centres)
        ahead = range_towards(ranges, offsets) - np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        seen = ahead > -_TRUNCATION
        cells, ahead = cells.ravel()[seen], np.minimum(ahead[seen] / _TRUNCATION, 1)
        distance, weight = (self._attribute(name).reshape(-1) for name in ("tsdf", "weight"))
        distance[cells] += (ahead - distance[cells]) / (weight[cells] + 1)
        weight[cells] = np.minimum(weight[cells] + 1, _MAX_WEIGHT)

    def remesh(self, eye: np.ndarray) -> None:
        """Forget what is far from `eye`, and make what has been fused visible to `cast`."""
        table = self._volume.hashmap()
        slots = table.active_buf_indices().numpy()
        blocks = table.key_tensor().numpy()[slots]
        far = np.linalg.norm((blocks + 0.5) * _VOXEL * _BLOCK - eye, axis=1) > _KEPT_METRES
        if far.any():
            self._attribute("weight")[slots[far]] = 0  # Open3D reuses a slot as it is
            table.erase(Tensor(blocks[far]))
        if far.all():
            return
        self._mesh = self._volume.extract_triangle_mesh(weight_threshold=1.5)
        self.empty = not len(self._mesh.triangle.indices)
        self._tracer = open3d.t.geometry.RaycastingScene(nthreads=1)
        if not self.empty:
            self._tracer.add_triangles(self._mesh)

    def cast(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Metres to the surface along unit rays (..., 3); infinite where they miss it."""
        query = np.concatenate(np.broadcast_arrays(origins, rays), axis=-1, dtype=np.float32)
        return self._tracer.cast_rays(Tensor.from_numpy(query), nthreads=1)["t_hit"].numpy()

    def preview(self, map_from_world: np.ndarray) -> SurfaceMesh:
        """The mesh, coarse enough to publish."""
        coarse = self._mesh.to_legacy().simplify_vertex_clustering(_PREVIEW_METRES)
        return SurfaceMesh(
            apply(map_from_world, np.array(coarse.vertices)), np.array(coarse.triangles)
        )

    def _attribute(self, name: str) -> np.ndarray:
        """A writable view of the volume's memory."""
        return self._volume.attribute(name).numpy()

"""Renders a frame of each of a batch of scenes, and aims the views."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ego_pose_ros.geometry.aim import AIMED_SIZE, VIRTUAL_SIZE, cell_rays
from ego_pose_ros.geometry.virtual import DEPTH_ANGLE, HELMET_FROM_VIEW, VIEW_ANGLE, virtual_lens
from ego_pose_ros.pretraining import kernels
from ego_pose_ros.pretraining.casts import TRIANGLES, VERTICES
from ego_pose_ros.pretraining.pool import Pool
from ego_pose_ros.pretraining.scenes import Scenes
from ego_pose_ros.pretraining.sightlines import axes_from, to_view
from ego_pose_ros.records import LIFTER_DEPTH_SIZE
from ego_pose_ros.simulation.figure import JOINT_DEPTHS

_COMPANY_SHARE = 0.08
_EMPTY = 0x7FFFFFFF


class Shot(NamedTuple):
    """One stereo frame of each of P scenes."""

    views: Tensor  # (P, 2, S, S, 4) uint8 virtual views: RGB, and 255 on the wearer
    positions: Tensor  # (P, 22, 3) helmet frame
    offsets: Tensor  # (P, 2, 22, 3) the joints from each camera, in the helmet's axes
    seen: Tensor  # (P, 2, 22) bool
    scene_range: Tensor  # (P, 2, h, w) metres, 0 where unknown


class Studio:
    """Renders a pool's scenes on its device."""

    def __init__(self, pool: Pool) -> None:
        self.pool, atlas = pool, pool.source.assets.atlas.image
        options = kernels.definitions(atlas, pool.arrays["poses"].shape[3])
        self._launch = kernels.build(options, pool.device)
        self._atlas = pad(torch.from_numpy(atlas), (0, 1)).to(pool.device)
        self._rays = self._tensor(virtual_lens(VIRTUAL_SIZE).rays(VIEW_ANGLE))
        self._depth_rays = self._tensor(virtual_lens(LIFTER_DEPTH_SIZE).rays(DEPTH_ANGLE))
        self._cells, self._depths = self._tensor(cell_rays()), self._tensor(JOINT_DEPTHS)
        self._helmet_from_view = self._tensor(HELMET_FROM_VIEW)
        self._sides = self._tensor(np.array([(0, 0.5, 0), (0, -0.5, 0)]))
        # The right view is mirrored.
        self.mirrors = self._tensor(np.array([[(1, 1, 1)], [(1, -1, 1)]]))

    def shoot(self, scenes: Scenes, frames: Tensor) -> Shot:
        """Render each scene at its one of `frames` (P,)."""
        arrays, count = self.pool.arrays, len(frames)
        chosen = scenes.casts, scenes.takes, frames
        helmet, positions = arrays["map_from_helmet"][chosen], arrays["positions"][chosen]
        sides = torch.where(scenes.dead[..., None], -self._sides, self._sides)
        centres = sides * arrays["baseline"][scenes.casts, None, None]
        joints, origins = (
            p @ helmet[:, :3, :3].mT + helmet[:, None, :3, 3] for p in (positions, centres)
        )
        # The lamp stays where it is through a take, near its start.
        start = arrays["map_from_helmet"][scenes.casts, scenes.takes].mean(1)[:, :2, 3]
        lights = scenes.lights + pad(start, (0, scenes.lights.shape[1] - 2))
        cameras = self._cameras(helmet, origins, lights[:, :3], joints.mean(1))

        casts, poses = _figures(scenes, arrays["poses"][chosen], joints[:, 0])
        normals, projected = (
            self._new(len(casts), VERTICES, 4),
            self._new(len(casts), 3, VERTICES, 4),
        )
        mesh = [arrays[key] for key in ("counts", "vertices", "bones", "weights")]
        self._launch(
            "pose", len(casts) * VERTICES, count, casts, *mesh, poses, cameras, normals, projected
        )
        nearest = casts.new_full((count, 3, VIRTUAL_SIZE, VIRTUAL_SIZE), _EMPTY)
        mesh = [arrays["counts"], arrays["triangles"]]
        self._launch("draw", 3 * len(casts) * TRIANGLES, count, casts, *mesh, projected, nearest)

        ranges = self._new(count, 2, VIRTUAL_SIZE, VIRTUAL_SIZE)
        images, views = (self._new(*ranges.shape, 4, dtype=torch.uint8) for _ in range(2))
        radii = (0.7 * self._depths * scenes.worn[:, None])[..., None]
        figures = casts, arrays["vertices"], arrays["triangles"], normals, projected, nearest
        looks = scenes.materials, scenes.patches, lights, torch.cat([joints, radii], 2), self._atlas
        room = cameras, scenes.solids
        self._launch(
            "shade", ranges.numel(), count, *figures, self._rays, *room, *looks, images, ranges
        )
        self._launch("develop", ranges.numel(), scenes.sensors, images, views, ranges)
        scene_range = self._new(count, 2, LIFTER_DEPTH_SIZE, LIFTER_DEPTH_SIZE)
        rays = LIFTER_DEPTH_SIZE**2, self._depth_rays
        self._launch("survey", scene_range.numel(), *rays, *room, scene_range)

        offsets = positions[:, None] - centres[:, :, None]
        seen = self._unobstructed(offsets, ranges) & scenes.worn[:, None, None]
        return Shot(views, positions, offsets, seen, scene_range)

    def aimed(self, views: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
        """As `aim.Aimed`: the aimed views (P, 2, A, A, 4) and their rays, for aims (P, 2, 3, 3)."""
        rays = (self._cells[..., None, :] * (aims * self.mirrors)[:, :, None, None]).sum(-1)
        pixels = ((to_view(rays) + 1) * VIRTUAL_SIZE / 2 - 0.5).contiguous()
        aimed = self._new(len(views), 2, AIMED_SIZE, AIMED_SIZE, 4, dtype=torch.uint8)
        self._launch("magnify", aimed.numel() // 4, pixels, views, aimed)
        return aimed, rays

    def _cameras(self, helmet: Tensor, origins: Tensor, lamp: Tensor, middle: Tensor) -> Tensor:
        """Both cameras, then one at the lamp that the wearer just fills."""
        turns = (helmet[:, None, :3, :3] @ self._helmet_from_view).expand(-1, 2, -1, -1)
        at_wearer = axes_from(middle - lamp, self._sides[:1].expand_as(lamp))
        turns = torch.cat([turns, at_wearer[:, None]], 1).mT
        origins = torch.cat([origins, lamp[:, None]], 1)
        zoom = pad((middle - lamp).norm(dim=1, keepdim=True).clamp(min=1), (2, 0), value=1)
        camera_from_map = torch.cat([turns, -turns @ origins[..., None]], 3)
        return torch.cat([camera_from_map.flatten(2), origins, zoom[..., None]], 2)

    def _unobstructed(self, offsets: Tensor, ranges: Tensor) -> Tensor:
        pixels = ((to_view(offsets) + 1) * VIRTUAL_SIZE / 2).long().clamp(0, VIRTUAL_SIZE - 1)
        free = ranges.flatten(2).gather(2, pixels[..., 1] * VIRTUAL_SIZE + pixels[..., 0])
        return (free > 0) & (free > offsets.norm(dim=-1) - self._depths)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.nan_to_num(array), dtype=torch.float32, device=self.pool.device)

    def _new(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.pool.device)


def _figures(scenes: Scenes, poses: Tensor, pelvises: Tensor) -> tuple[Tensor, Tensor]:
    """The wearers' casts and poses. Then the first few again, a metre from the last few."""
    company = int(_COMPANY_SHARE * len(poses))
    turn = scenes.lights[:company, :1] * 99  # any angle that lasts through the take
    beside = pelvises.flip(0)[:company, :2] + 1.1 * torch.cat([turn.cos(), turn.sin()], 1)
    shift = pad((beside - pelvises[:company, :2])[:, None, :, None], (3, 0, 0, 1))
    casts = torch.cat([torch.where(scenes.worn, scenes.casts, -1), scenes.casts[:company]])
    return casts.int(), torch.cat([poses, poses[:company] + shift])

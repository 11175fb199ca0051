"""The first stage's examples and loss: the detector and the lifter together, on single frames."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ego_pose_ros.geometry.skeleton import MIRRORED
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.pretraining.casts import FRAMES
from ego_pose_ros.pretraining.scenes import random_scenes
from ego_pose_ros.pretraining.sightlines import aim_at, from_aimed, rotation, to_aimed
from ego_pose_ros.pretraining.studio import Studio
from ego_pose_ros.records import LIFTER_DEPTH_SIZE, PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.training.flaws import Batch, spoiled
from ego_pose_ros.training.losses import lifter_loss, view_loss
from ego_pose_ros.training.views import AIM_RADIANS, UNAIMED_SHARE

_UNWORN_SHARE = 0.03
_LIFTER_WEIGHT = 2


class Stills:
    """Each call gives `count` new stereo pairs, labelled as `training.views` labels a view."""

    def __init__(self, studio: Studio, count: int) -> None:
        self._studio, self._count = studio, count
        self._twins = torch.tensor(MIRRORED, device=studio.pool.device)

    def __call__(self) -> Batch:
        """The labels' rows are the left and right views in turn."""
        studio, count, device = self._studio, self._count, self._studio.pool.device
        scenes = random_scenes(studio.pool, count, count - _worn(count))
        shot = studio.shoot(scenes, torch.randint(FRAMES, (count,), device=device))
        aims = _flawed(aim_at(nn.functional.normalize(shot.offsets, dim=-1)))
        aimed, rays = studio.aimed(shot.views, aims)
        coordinates = to_aimed(self._as_named(shot.offsets) @ (aims * studio.mirrors))
        labels = {
            "coordinates": coordinates,
            "directions": from_aimed(coordinates),
            "log_range": self._as_named(shot.offsets).norm(dim=-1).log(),
            "seen": self._as_named(shot.seen).float(),
            "mask": avg_pool2d(aimed[..., 3].float(), 4) / 255,
            "mask_weight": torch.ones(count, 2, device=device),
            "worn": scenes.worn[:, None].expand(-1, 2).float(),
        }
        return {key: part.flatten(0, 1) for key, part in labels.items()} | {
            "views": aimed[..., :3].contiguous(),
            "rays": rays,
            "positions": shot.positions,
            "baseline": studio.pool.arrays["baseline"][scenes.casts],
            "dead": scenes.dead,
        }

    def _as_named(self, joints: Tensor) -> Tensor:
        """In the mirrored right view, each joint looks like its twin."""
        return torch.stack([joints[:, 0], joints[:, 1].index_select(1, self._twins)], 1)


def look(detector: Detector, batch: Batch) -> tuple[Batch, tuple[Tensor, Tensor, Tensor]]:
    """The detector's own loss, and its joints, features and descriptors."""
    found = detector(batch["views"].flatten(0, 1))
    with torch.autocast(found.rays.device.type, enabled=False):
        pair = detector.join(found, batch["rays"])
    return view_loss(found, batch), (pair.joints, pair.features, pair.descriptors)


def still_loss(networks: nn.ModuleDict, batch: Batch, looker: Callable = look) -> Batch:
    """The detector's loss, and the lifter's for a window of one frame and no mapping."""
    figures, (joints, features, descriptors) = looker(networks["detector"], batch)
    count = _worn(len(joints))
    joints, features, positions = (
        part[:count, None].expand(-1, WINDOW_FRAMES, *part.shape[1:])
        for part in (joints, features, batch["positions"])
    )
    depth = WINDOW_FRAMES, 2, LIFTER_DEPTH_SIZE, LIFTER_DEPTH_SIZE
    window = {
        "joints": joints,
        "features": features,
        "descriptors": descriptors[:count],
        "positions": positions,
        "baseline": batch["baseline"][:count],
        "dead": batch["dead"][:count],
        "scene_range": joints.new_zeros(count, *depth),
        "depth_valid": joints.new_zeros(count, WINDOW_FRAMES, dtype=torch.bool),
        "floor": joints.new_zeros(count, 4),
        "now_from_past": joints.new_zeros(count, PATH_FRAMES, 3, 4),
        "wrist_matches": joints.new_zeros(count, WINDOW_FRAMES, 2, 2, 2),
    }
    lifted = lifter_loss(networks["lifter"], spoiled(window, fresh=True))
    return figures | lifted | {"loss": figures["loss"] + _LIFTER_WEIGHT * lifted["loss"]}


def _worn(count: int) -> int:
    return count - round(_UNWORN_SHARE * count)


def _flawed(aims: Tensor) -> Tensor:
    count, device = len(aims), aims.device
    size = AIM_RADIANS * (0.6 * torch.randn(count, 1, 1, device=device)).exp()
    shared, own = (torch.randn(count, views, 3, device=device) for views in (1, 2))
    turns = rotation(size * (0.85 * shared + 0.5 * own))
    unaimed = torch.rand(count, 1, 1, 1, device=device) < UNAIMED_SHARE
    return torch.where(unaimed, torch.eye(3, device=device), aims @ turns)

"""What goes wrong with a lifter's input in use: the calibration, the mapper, a camera."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ego_pose_ros.pose.model import BLIND
from ego_pose_ros.training.paths import NO_MAPPING_SHARE

ONE_CAMERA_SHARE = 0.06
_LOST_FRAME_SHARE = 0.15
_WRIST_METRES = 0.55
# A lifter could recognise a training clip by its features.
_DROPPED_FEATURES = 0.3
# Which axis has the two views.
_VIEW_AXES = {"features": 2, "heatmaps": 2, "descriptors": 1}

Batch = dict[str, Tensor]


def random_dead(count: int, device: torch.device) -> Tensor:
    """Which camera is out of action, if any: (count, 2) bool."""
    chance = torch.rand(count, device=device)
    return torch.stack([chance, 1 - chance], 1) < ONE_CAMERA_SHARE / 2


def spoiled(batch: Batch, fresh: bool = False) -> Batch:
    """A batch of `LifterInput` with flaws. Its `dead` cameras are random unless it names them.

    Detections that are `fresh` cannot be learnt by heart, and need less noise.
    """
    batch, joints = dict(batch), batch["joints"]
    dead = batch["dead"] if "dead" in batch else random_dead(len(joints), joints.device)
    _add_noise(batch, 0.4 if fresh else 1.0)
    if not fresh:
        for key in ("features", "descriptors"):
            batch[key] = torch.dropout(batch[key], _DROPPED_FEATURES, True)
    _miscalibrate(batch)
    _mismap(batch, ~dead.any(1))
    _blind(batch, dead)
    return batch


def _normal(like: Tensor, *shape: int) -> Tensor:
    return torch.randn(len(like), *shape, device=like.device)


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return torch.rand(len(like), *shape, device=like.device)


def _mostly_small(like: Tensor, size: int) -> Tensor:
    """Errors (B, size) of about 1, one in 40 of them some five times that."""
    return _normal(like, size) * (0.8 * _normal(like, 1)).exp()


def _add_noise(batch: Batch, strength: float) -> None:
    joints = batch["joints"]
    jitter = strength * (torch.randn_like(joints) + _normal(joints, 1, *joints.shape[2:]))
    rays, log_range, log_spread, seen = joints.split([3, 1, 1, 1], -1)
    sideways, along, spread, chance = jitter.split([3, 1, 1, 1], -1)
    rays = normalize(rays + 0.15 * log_spread.detach().exp() * sideways, dim=-1)
    parts = [rays, log_range + 0.015 * along, log_spread + 0.08 * spread, seen + 0.04 * chance]
    batch["joints"] = torch.cat(parts, -1)
    for key in ("features", "descriptors"):
        batch[key] = batch[key] * (1 + 0.25 * strength * torch.randn_like(batch[key]))


def _miscalibrate(batch: Batch) -> None:
    left, right = batch["joints"].unbind(2)
    turn = math.radians(0.12) * _mostly_small(left, 3)[:, None, None]
    rays = right[..., :3] + torch.linalg.cross(turn, right[..., :3])
    batch["joints"] = torch.stack([left, torch.cat([rays, right[..., 3:]], -1)], 2)
    stretch = 0.004 * _mostly_small(left, 1)[:, 0]
    batch["baseline"] = batch["baseline"] * stretch.exp()
    # A turn about the forward axis adds to every disparity, here one of a usual wrist.
    bias = stretch - turn[:, 0, 0, 0] * _WRIST_METRES / batch["baseline"]
    correction, correlation = batch["wrist_matches"].unbind(-1)
    correction = correction + bias[:, None, None, None] * (correlation != 0)
    batch["wrist_matches"] = torch.stack([correction, correlation], -1)


def _mismap(batch: Batch, possible: Tensor) -> None:
    floor, path, ranges = batch["floor"], batch["now_from_past"], batch["scene_range"]
    mapping = possible[:, None] & (_uniform(floor, 1) > NO_MAPPING_SHARE)
    valid = batch["depth_valid"] & mapping & (_uniform(floor, ranges.shape[1]) > _LOST_FRAME_SHARE)
    scale = (0.01 * _mostly_small(floor, 1)).exp()
    up = normalize(floor[:, :3] + 0.008 * _mostly_small(floor, 3), dim=-1)
    batch["floor"] = torch.cat([up, floor[:, 3:] * scale], 1) * (mapping & floor.any(1, True))
    steps = path[..., 3:] * (1 + 0.01 * torch.randn_like(path[..., 3:]))
    steps = steps * scale[..., None, None] + 0.001 * torch.randn_like(steps) * (steps != 0)
    batch["now_from_past"] = torch.cat([path[..., :3], steps], -1) * mapping[..., None, None]

    noise, each = _uniform(floor, 1, *ranges.shape[2:]), _uniform(floor, 2, 1, 1, 1, 1)
    known = (noise > 0.3 * each[:, 0]) & (ranges < 2.5 + 3.5 * each[:, 1])
    ranges = ranges * (scale[..., None, None, None] + 0.1 * (noise - 0.55))
    batch["scene_range"] = ranges * (known & valid[..., None, None, None])
    batch["depth_valid"] = valid


def _blind(batch: Batch, dead: Tensor) -> None:
    """As `pose.model.blind`."""
    joints = batch["joints"]
    doubt = [torch.full_like(joints[..., :1], value) for value in BLIND]
    other = torch.cat([joints.flip(2)[..., :4], *doubt], -1)
    batch["joints"] = torch.where(dead[:, None, :, None, None], other, joints)
    for key, axis in _VIEW_AXES.items():
        if key in batch:
            shape = [-1] + [1] * (batch[key].ndim - 1)
            shape[axis] = 2
            batch[key] = batch[key] * ~dead.view(shape)
    for key in ("wrist_matches", "stereo_range"):
        if key in batch:
            batch[key] = batch[key] * ~dead.any(1).view(-1, *[1] * (batch[key].ndim - 1))

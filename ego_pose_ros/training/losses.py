"""What each network is asked to minimise, and the figures that show its progress."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ego_pose_ros.geometry.skeleton import BONES, JOINT, WRISTS
from ego_pose_ros.networks.detector import DetectorOutput
from ego_pose_ros.networks.lifter import Lifter
from ego_pose_ros.networks.prior import steady
from ego_pose_ros.training.paths import as_tracked

_TARGET_CELLS = 0.8
_LOW_METRES = 0.15


def detector_loss(detector: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The `view_loss` of single views."""
    return view_loss(detector(batch["views"]), batch)


def view_loss(found: DetectorOutput, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Cross-entropy on the heatmaps, visibility and mask; L1 on direction and range, in metres."""
    worn, seen, trust = batch["worn"][:, None], batch["seen"], batch["mask_weight"][:, None]

    grid = found.heatmaps.shape[-1]
    centre = (batch["coordinates"] + 1) * grid / 2 - 0.5
    steps = torch.arange(grid, device=centre.device) - centre[..., None]
    across, down = (-((steps / _TARGET_CELLS) ** 2) / 2).softmax(-1).unbind(2)
    heatmap = -((found.heatmaps * across[:, :, None]).sum(-1) * down).sum(-1)
    angle, metres = (found.rays - batch["directions"]).norm(dim=-1), batch["log_range"].exp()
    range_error = (found.log_range - batch["log_range"]).abs()
    loss = (
        (worn * (heatmap + metres * (10 * angle + 10 * range_error))).mean()
        + binary_cross_entropy_with_logits(found.seen, seen, trust)
        + 3 * binary_cross_entropy_with_logits(found.mask, batch["mask"], trust[..., None])
    )
    predicted, true = found.mask > 0, batch["mask"] > 0.5
    return {
        "loss": loss,
        "seen_degrees": (angle.rad2deg() * seen).sum() / seen.sum().clamp(min=1),
        "all_mm": 1000
        * (worn * metres * angle.hypot(range_error)).mean()
        / worn.mean().clamp(min=1e-6),
        "range_percent": 100 * (range_error * worn).mean(),
        "mask_iou": (predicted & true).sum() / (predicted | true).sum().clamp(min=1),
    }


def prior_loss(prior: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The joints' errors, and a likelihood that only the predicted error answers for."""
    with torch.autocast(batch["floor"].device.type, enabled=False):
        points, seen, now_from_past, floor, true = as_tracked(batch)
        window = steady(points, now_from_past, floor)
        joints, log_error = prior(window, seen)
        error = (joints @ window.body_from_helmet - true).norm(dim=-1)
    likelihood = log_error[..., 0] + error.detach() / log_error[..., 0].exp()
    legs = error[:, JOINT["left_knee"] :].mean()
    return {"loss": 10 * error.mean() + 0.05 * likelihood.mean(), "legs_mm": 1000 * legs}


def lifter_loss(lifter: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The errors of joints and bones, and a likelihood that only sigma answers for.

    Robots follow the wrists, and a foot that sinks or floats is seen at once: those count again.
    """
    positions, sigma = lifter(*(batch[name] for name in Lifter.inputs))
    offsets = positions - batch["positions"][:, -1]
    error = offsets.norm(dim=-1)
    parents, children = (offsets.index_select(1, ends) for ends in _bones(offsets.device))
    bone_error = (parents - children).norm(dim=-1)
    likelihood = sigma.log() + (error.detach() / sigma) ** 2 / 2
    up, height = batch["floor"][:, None].split([3, 1], -1)
    low = (batch["positions"][:, -1] * up).sum(-1) + height[..., 0] < _LOW_METRES
    lift = (offsets * up).sum(-1).abs() * low
    loss = 10 * (error + lift).mean() + 3 * bone_error.mean() + 0.05 * likelihood.mean()
    loss = loss + error[:, WRISTS].mean()
    return {
        "loss": loss,
        "mpjpe_mm": 1000 * error.mean(),
        "wrists_mm": 1000 * error[:, WRISTS].mean(),
        "legs_mm": 1000 * error[:, JOINT["left_knee"] :].mean(),
    }


@cache
def _bones(device: torch.device) -> Tensor:
    """Copied once, since a recorded CUDA graph can copy nothing from the host."""
    return torch.tensor(BONES.T.copy(), device=device)

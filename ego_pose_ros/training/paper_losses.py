"""The papers' losses. Equation numbers are those of Akada et al."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, mse_loss

from ego_pose_ros.geometry.aim import virtual_heatmaps
from ego_pose_ros.geometry.skeleton import BONES
from ego_pose_ros.networks.detector import PairOutput

_POSE_WEIGHT, _COSINE_WEIGHT, _RECONSTRUCTION_WEIGHT = 0.1, 0.01, 1e-3
_CENTIMETRES = 100  # the unit that those weights are for
# Beside a mean square of a few thousandths, enough to keep the mask that tracking needs.
_MASK_WEIGHT = 0.01


def pose_loss(found: Tensor, true: Tensor) -> Tensor:
    """Equations 9 to 11, for poses (..., 22, 3) in metres."""
    mpjpe = _CENTIMETRES * (found - true).norm(dim=-1).mean()
    bones = [pose[..., BONES[:, 1], :] - pose[..., BONES[:, 0], :] for pose in (found, true)]
    cosine = -cosine_similarity(bones[0], bones[1], dim=-1).sum(-1).mean()
    return _POSE_WEIGHT * (mpjpe + _COSINE_WEIGHT * cosine)


def sequence_loss(found: Tensor, true: Tensor, past: bool = True) -> Tensor:
    """Equation 8, for poses (B, T, 22, 3). `found` may hold the last frame alone."""
    loss = pose_loss(found[:, -1], true[:, -1])
    return loss + pose_loss(found[:, :-1], true[:, :-1]) if past and found.shape[1] > 1 else loss


def stereo_video_loss(lifter: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Equation 8."""
    found, true = lifter.poses(*(batch[name] for name in lifter.inputs)), batch["positions"]
    return _figures(sequence_loss(found, true, lifter.settings.past_supervision), found, true)


def jswap_loss(lifter: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The mean square error of the coordinates."""
    found, true = lifter.poses(*(batch[name] for name in lifter.inputs)), batch["positions"]
    return _figures(mse_loss(found, true), found, true)


def autoencoder_loss(lifter: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Equation 8, and each view's mean square error of the heatmaps that the code gives back."""
    code, true = lifter.encode(*(batch[name] for name in lifter.inputs)), batch["positions"]
    found = lifter.decode_poses(code)
    redrawn = 2 * mse_loss(lifter.decode_heatmaps(code), batch["heatmaps"])
    return _figures(sequence_loss(found, true) + _RECONSTRUCTION_WEIGHT * redrawn, found, true)


def gaussians(coordinates: Tensor, size: int) -> Tensor:
    """Heatmaps (..., size, size) of peak 1 and sigma 1 cell, at view coordinates (..., 2)."""
    steps = torch.arange(size, device=coordinates.device) + 0.5
    across, down = (-((steps - (coordinates[..., None] + 1) * size / 2) ** 2) / 2).exp().unbind(-2)
    return down[..., None] * across[..., None, :]


def heatmap_loss(detector: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The left view's mean square error plus the right one's, and our term for the mask."""
    found, worn = detector.pair(batch["views"]), batch["worn"][..., None]
    true = gaussians(batch["coordinates"], detector.heatmap_size) * worn[..., None, None]
    distance = (found.joints[..., :2] - batch["coordinates"]).norm(dim=-1) * worn
    return {
        "loss": 2 * mse_loss(found.heatmaps, true) + _mask_loss(found, batch),
        "all_px": distance.mean() * detector.view_size / 2,
    }


def end_to_end_loss(networks: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The third stage of Hong et al.: `jswap_loss` through the detector too."""
    detector = networks["detector"]
    found = detector.pair(*(batch[name] for name in detector.inputs))
    aimed = "blobs" in batch
    heatmaps = virtual_heatmaps(found.heatmaps, batch["blobs"]) if aimed else found.heatmaps
    window = batch | {"heatmaps": heatmaps[:, None]}
    figures = jswap_loss(networks["lifter"], window)
    seen = _MASK_WEIGHT * mse_loss(found.joints[..., -1], batch["seen"])
    return figures | {"loss": figures["loss"] + _mask_loss(found, batch) + seen}


def _mask_loss(found: PairOutput, batch: dict[str, Tensor]) -> Tensor:
    weight = _MASK_WEIGHT * batch["mask_weight"][..., None, None]
    return binary_cross_entropy_with_logits(found.mask, batch["mask"], weight)


def _figures(loss: Tensor, found: Tensor, true: Tensor) -> dict[str, Tensor]:
    return {"loss": loss, "mpjpe_mm": 1000 * (found[:, -1] - true[:, -1]).norm(dim=-1).mean()}

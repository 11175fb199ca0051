"""The papers' 2D module: UnrealEgo's stereo heatmap network on a ResNet-18."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_pose_ros.geometry.aim import cell_centres
from ego_pose_ros.geometry.skeleton import JOINT_COUNT
from ego_pose_ros.networks.detector import PairOutput
from ego_pose_ros.records import DESCRIPTOR_SIZE

BACKBONE = "resnet18.a1_in1k"
VIEW_SIZE = 256
FEATURES = 512
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_USUAL_LOG_RANGE = -0.5


class StereoHeatmaps(nn.Module):
    """One encoder sees each view, and one decoder sees both. It gives `maps` maps for each."""

    def __init__(self, maps: int, imagenet: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            BACKBONE, pretrained=imagenet, features_only=True, out_indices=(1, 2, 3, 4)
        )
        # Coarsest first. The 516 is the authors', and their checkpoints need it.
        self.skips = nn.ModuleList(
            _conv(a, b, 1) for a, b in ((1024, 1024), (512, 516), (256, 256), (128, 128))
        )
        self.merges = nn.ModuleList(
            _conv(a, b, 3) for a, b in ((1540, 1024), (1280, 512), (640, 512))
        )
        self.head = nn.Conv2d(512, 2 * maps, 1)

    def forward(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (B, 2, K, 64, 64) and features (B, 2, 512, 8, 8), of RGB uint8 (B, 2, H, W, 3)."""
        images = pairs.flatten(0, 1).float() / 255
        images = (images - images.new_tensor(_MEAN)) / images.new_tensor(_DEVIATION)
        scales = [s.unflatten(0, (-1, 2)) for s in self.encoder(images.permute(0, 3, 1, 2))[::-1]]
        maps, *finer = (skip(s.flatten(1, 2)) for skip, s in zip(self.skips, scales, strict=True))
        for merge, skipped in zip(self.merges, finer, strict=True):
            maps = functional.interpolate(maps, None, 2.0, "bilinear", align_corners=True)
            maps = merge(torch.cat([maps, skipped], 1))
        return self.head(maps).float().unflatten(1, (2, -1)), scales[0]


class StereoResNet(nn.Module):
    """That network as a detector of 22 joints, with one more map for the body mask."""

    view_size, features, heatmap_size = VIEW_SIZE, FEATURES, VIEW_SIZE // 4
    inputs = ("views",)
    cells: Tensor

    def __init__(self, imagenet: bool) -> None:
        super().__init__()
        self.network = StereoHeatmaps(JOINT_COUNT + 1, imagenet)
        cells = torch.from_numpy(cell_centres(self.heatmap_size)).flatten(0, 1)
        self.register_buffer("cells", cells, persistent=False)

    def pair(self, views: Tensor) -> PairOutput:
        """Run on RGB uint8 (B, 2, VIEW_SIZE, VIEW_SIZE, 3).

        It gives no range, descriptor or visibility: a heatmap's peak stands for being seen.
        Its views are not aimed, and its joints have view coordinates in place of rays.
        """
        maps, features = self.network(views)
        heatmaps = maps[:, :, :JOINT_COUNT]
        peaks = heatmaps.flatten(3).amax(-1, keepdim=True).clamp(min=1e-6)
        weights = (heatmaps.flatten(3) / peaks - 0.3).clamp(min=1e-9)
        coordinates, log_spread = _moments(weights / weights.sum(-1, keepdim=True), self.cells)
        scalars = [torch.full_like(peaks, _USUAL_LOG_RANGE), log_spread[..., None]]
        joints = torch.cat([coordinates, *scalars, peaks.clamp(max=1)], -1)
        mask, descriptors = maps[:, :, JOINT_COUNT], 0 * peaks.expand(-1, -1, -1, DESCRIPTOR_SIZE)
        return PairOutput(joints, features.mean((3, 4)), mask, heatmaps, descriptors)


def _moments(weights: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (..., 2) and the log of the spread (...) of weights (..., N) that sum to one."""
    with torch.autocast(weights.device.type, enabled=False):
        sums = weights @ torch.cat([cells, cells.square().sum(1, True)], 1)
    variance = (sums[..., 2] - sums[..., :2].square().sum(-1)).clamp(min=1e-5)
    return sums[..., :2], variance.log() / 2


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(True))

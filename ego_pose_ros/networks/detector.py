"""The detector: one aimed view in; heatmaps, joints, features and a body mask out."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_pose_ros.geometry.aim import AIMED_SIZE, GRID, HEATMAP_SIZE, VIRTUAL_SIZE, cell_rays
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, MIRRORED
from ego_pose_ros.geometry.virtual import virtual_lens
from ego_pose_ros.records import DESCRIPTOR_SIZE

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
FEATURES = 128
# Planes through both cameras: how far they turn either way, their number, and their thickness.
_TURN, _PLANES, _PLANE_RADIANS = 1.7, 48, 0.05
_TURN_STEPS = 400
_WEIGHT_LEVELS = 64  # on either side of zero, in the exported network
_VIEW_PER_RADIAN = float(virtual_lens(2).fx)


class DetectorOutput(NamedTuple):
    """For B views. Heatmaps and masks have a quarter of the view's size."""

    heatmaps: Tensor  # (B, 22, h, w) log-probabilities that sum to one over each map
    rays: Tensor  # (B, 22, 3) each heatmap's mean direction, in the aim's frame
    log_spread: Tensor  # (B, 22) about that direction, in the virtual view's coordinates
    log_range: Tensor  # (B, 22) metres from the camera, judged from this view alone
    seen: Tensor  # (B, 22) logit that the joint is visible
    features: Tensor  # (B, FEATURES) a summary of the whole view
    mask: Tensor  # (B, h, w) logit that a pixel shows the wearer
    descriptors: Tensor  # (B, 22, DESCRIPTOR_SIZE) of what shows at each joint


class PairOutput(NamedTuple):
    """For B stereo pairs, as in `pose.model.Detections`, but with maps of the views as given."""

    joints: Tensor
    features: Tensor
    mask: Tensor
    heatmaps: Tensor
    descriptors: Tensor


class Detector(nn.Module):
    """A MobileNetV4 with a light decoder. Hidden joints are located too."""

    view_size, features, heatmap_size = VIRTUAL_SIZE, FEATURES, HEATMAP_SIZE
    inputs = ("views", "rays")
    cells: Tensor
    planes: Tensor
    twins: Tensor

    def __init__(self, imagenet: bool) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=imagenet)
        blocks = list(backbone.get_submodule("blocks").children())
        stem = (backbone.get_submodule(name) for name in ("conv_stem", "bn1"))
        # ImageNet's first layers are kept as they are, which trains both faster and better.
        self.to_quarter = nn.Sequential(*stem, blocks[0]).requires_grad_(False).eval()
        # Rounding them only on export would move the joints by 14 mm.
        for weight in (p for p in self.to_quarter.parameters() if p.ndim == 4):
            step = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / _WEIGHT_LEVELS
            weight.copy_((weight / step).round() * step)
        self.to_eighth, self.to_sixteenth, self.to_coarsest = blocks[1:4]
        self.summarise = nn.Sequential(
            _conv(128, 32),
            nn.Flatten(),
            nn.Linear(32 * (AIMED_SIZE // 32) ** 2, FEATURES),
            nn.BatchNorm1d(FEATURES),
            nn.ReLU(),
        )
        self.context = nn.Linear(FEATURES, 96)
        # The view is aimed at the trunk, so a place in it means something.
        self.place = nn.Parameter(torch.zeros(1, 96, AIMED_SIZE // 16, AIMED_SIZE // 16))
        self.from_coarsest = _conv(128, 96)
        self.refine = nn.Sequential(_Residual(96, 256, 5), _Residual(96, 256, 3))
        self.middle = nn.Sequential(_conv(96, 192), _conv(192, 192, 5, 192), _conv(192, 64))
        self.lateral = _conv(64, 64)
        self.fine = nn.Sequential(_conv(64, 64, 3), _conv(64, 64, 3, 64), _conv(64, 96))
        self.maps = nn.Conv2d(96, 4 * (JOINT_COUNT + 1), 1)
        self.local_head = nn.Parameter(torch.zeros(2, JOINT_COUNT, 96))
        self.describe = nn.Parameter(0.1 * torch.randn(JOINT_COUNT, 96, DESCRIPTOR_SIZE))
        self.global_head = nn.Linear(FEATURES, 2 * JOINT_COUNT)
        nn.init.zeros_(self.global_head.weight)
        self.register_buffer("cells", torch.tensor(cell_rays()).flatten(0, 1), persistent=False)
        turns = torch.linspace(-_TURN, _TURN, _TURN_STEPS + 1)[:, None]
        gaps = (turns - torch.linspace(-_TURN, _TURN, _PLANES)) / _PLANE_RADIANS
        # How much of a ray lies in each plane, by its turn about the line through the cameras.
        planes = (-(gaps**2) / 2).softmax(-1).clamp(min=1e-9)
        self.register_buffer("planes", planes, persistent=False)
        self.register_buffer("twins", torch.tensor(MIRRORED), persistent=False)

    def train(self, mode: bool = True) -> "Detector":
        """Switch mode, except in the frozen layers."""
        super().train(mode)
        self.to_quarter.eval()
        return self

    def forward(self, views: Tensor) -> DetectorOutput:
        """Run on RGB uint8 views, (B, AIMED_SIZE, AIMED_SIZE, 3)."""
        eighth = self.to_eighth(self.to_quarter(((views.float() - 116) / 58).permute(0, 3, 1, 2)))
        sixteenth = self.to_sixteenth(eighth)
        coarsest = self.to_coarsest(sixteenth)
        features = self.summarise(coarsest)
        middle = sixteenth + _double(self.from_coarsest(coarsest))
        place = self.place + self.context(features)[..., None, None]
        middle = self.middle(self.refine(middle + place.to(middle.dtype)))
        fine = self.fine(self.lateral(eighth) + _double(middle))
        maps = functional.pixel_shuffle(self.maps(fine), 2).float()

        heatmaps = maps[:, :JOINT_COUNT].flatten(2).log_softmax(-1)
        weights = heatmaps.exp()
        with torch.autocast(weights.device.type, enabled=False):
            mean = weights @ self.cells
        radians = (1 - mean.square().sum(-1)).clamp(min=1e-5).sqrt()

        coarse = 4 * functional.avg_pool2d(weights.detach().unflatten(2, (GRID, GRID)), 2)
        pooled = coarse.flatten(2) @ fine.flatten(2).transpose(1, 2)
        scalars = (pooled[:, None] * self.local_head).sum(-1)
        scalars = scalars + self.global_head(features).unflatten(1, (2, JOINT_COUNT))
        return DetectorOutput(
            heatmaps=heatmaps.unflatten(2, (GRID, GRID)),
            rays=functional.normalize(mean, dim=-1),
            log_spread=(radians * _VIEW_PER_RADIAN).log(),
            log_range=scalars[:, 0] * 0.25 - 0.5,
            seen=scalars[:, 1],
            features=features,
            mask=maps[:, JOINT_COUNT],
            descriptors=(pooled.transpose(0, 1) @ self.describe).transpose(0, 1),
        )

    def pair(self, views: Tensor, rays: Tensor) -> PairOutput:
        """Run on both aimed views. The right is mirrored, so that there is only one kind to learn.

        Args:
            views: RGB uint8 (B, 2, AIMED_SIZE, AIMED_SIZE, 3).
            rays: (B, 2, GRID, GRID, 3), of each heatmap cell in the helmet frame.
        """
        return self.join(self(views.flatten(0, 1)), rays)

    def join(self, views: DetectorOutput, rays: Tensor) -> PairOutput:
        """The second half of `pair`, for its outputs for left and right views in turn."""
        found = DetectorOutput(*(part.unflatten(0, (-1, 2)).float() for part in views))
        rays = rays.flatten(2, 3)
        # A joint is in the same plane in both views, so each picks among the other's peaks.
        turns = torch.atan2(rays[..., 0], 1e-9 - rays[..., 2]).clamp(-_TURN, _TURN)
        planes = functional.embedding(
            ((turns / _TURN + 1) * _TURN_STEPS / 2 + 0.5).long(), self.planes
        )
        weights = found.heatmaps.flatten(3).exp().clamp(min=1e-12)
        other = (weights @ planes).flip(1).index_select(2, self.twins)
        weights = weights * weights.sqrt() * (other.clamp(min=1e-4) @ planes.transpose(2, 3))
        weights = weights / weights.sum(-1, keepdim=True)

        scalars = torch.stack([found.log_range, found.log_spread, found.seen.sigmoid()], -1)
        joints = torch.cat([functional.normalize(weights @ rays, dim=-1), scalars], -1)
        joints, weights, descriptors = (
            torch.stack([part[:, 0], part[:, 1].index_select(1, self.twins)], 1)
            for part in (joints, weights, found.descriptors)
        )
        return PairOutput(joints, found.features, found.mask, weights, descriptors)


class _Residual(nn.Sequential):
    """An inverted bottleneck that starts out with no effect."""

    def __init__(self, width: int, inner: int, kernel: int) -> None:
        last = nn.BatchNorm2d(width)
        nn.init.zeros_(last.weight)
        widen, narrow = _conv(width, inner), nn.Conv2d(inner, width, 1, bias=False)
        super().__init__(widen, _conv(inner, inner, kernel, inner), narrow, last)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _double(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")

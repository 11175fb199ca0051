"""The detector: one virtual view in; heatmaps, joints, features and a body mask out."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_pose_ros.geometry.skeleton import JOINT_COUNT, MIRRORED
from ego_pose_ros.geometry.virtual import from_view

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
VIEW_SIZE = 192
FEATURES = 128
_GRID = VIEW_SIZE // 4
_PLANES = 48
# A sure joint's heatmap for the lifters is a Gaussian of peak 1 and this many of its cells.
_HEATMAP_SIGMA = 0.8


class DetectorOutput(NamedTuple):
    """For B views. Heatmaps and masks have a quarter of the view's size."""

    heatmaps: Tensor  # (B, 22, h, w) log-probabilities that sum to one over each map
    coordinates: Tensor  # (B, 22, 2) each heatmap's mean, in view coordinates
    log_spread: Tensor  # (B, 22) of each heatmap about its mean
    log_range: Tensor  # (B, 22) metres from the camera, judged from this view alone
    seen: Tensor  # (B, 22) logit that the joint is visible
    features: Tensor  # (B, FEATURES) a summary of the whole view
    mask: Tensor  # (B, h, w) logit that a pixel shows the wearer


class PairOutput(NamedTuple):
    """For B stereo pairs. `pose.model.Detections` describes each array."""

    joints: Tensor
    features: Tensor
    mask: Tensor
    heatmaps: Tensor


class Detector(nn.Module):
    """A MobileNetV4 with a light decoder. Hidden joints are located too."""

    view_size, features, heatmap_size = VIEW_SIZE, FEATURES, _GRID // 2
    cells: Tensor
    planes: Tensor
    blur: Tensor

    def __init__(self, imagenet: bool) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=imagenet)
        blocks = list(backbone.get_submodule("blocks").children())
        stem = (backbone.get_submodule(name) for name in ("conv_stem", "bn1"))
        # ImageNet's first layers are kept as they are, which trains both faster and better.
        self.to_quarter = nn.Sequential(*stem, blocks[0]).requires_grad_(False).eval()
        self.to_eighth, self.to_sixteenth, self.to_coarsest = blocks[1:4]
        self.summarise = nn.Sequential(
            _conv(128, 32),
            nn.Flatten(),
            nn.Linear(32 * (VIEW_SIZE // 32) ** 2, FEATURES),
            nn.BatchNorm1d(FEATURES),
            nn.ReLU(),
        )
        self.context = nn.Linear(FEATURES, 96)
        # The virtual view is fixed on the head, so a place in it means something.
        self.place = nn.Parameter(torch.zeros(1, 96, VIEW_SIZE // 16, VIEW_SIZE // 16))
        self.from_coarsest = _conv(128, 96)
        self.middle = nn.Sequential(_conv(96, 192), _conv(192, 192, 5, 192), _conv(192, 64))
        self.lateral = _conv(64, 64)
        self.fine = nn.Sequential(_conv(64, 64, 3), _conv(64, 64, 3, 64), _conv(64, 96))
        self.maps = nn.Conv2d(96, 4 * (JOINT_COUNT + 1), 1)
        self.local_head = nn.Parameter(torch.zeros(2, JOINT_COUNT, 96))
        self.global_head = nn.Linear(FEATURES, 2 * JOINT_COUNT)
        nn.init.zeros_(self.global_head.weight)
        cells = cell_centres(_GRID)
        self.register_buffer("cells", cells, persistent=False)
        rays = torch.from_numpy(from_view(cells.numpy())).float()
        turns = torch.atan2(rays[:, :1], -rays[:, 2:]) - torch.linspace(-1.7, 1.7, _PLANES)
        # How much of each heatmap cell lies in each of the planes through both cameras.
        planes = (-((turns / 0.05) ** 2) / 2).softmax(-1).clamp(min=1e-9)
        self.register_buffer("planes", planes, persistent=False)
        gaps = (cells[:_GRID, :1] + 1) * self.heatmap_size / 2 - 0.5 - torch.arange(_GRID // 2)
        blur = (-((gaps / _HEATMAP_SIGMA) ** 2) / 2).exp()
        self.register_buffer("blur", blur * (blur > 1e-4), persistent=False)

    def train(self, mode: bool = True) -> "Detector":
        """Switch mode, except in the frozen layers."""
        super().train(mode)
        self.to_quarter.eval()
        return self

    def forward(self, views: Tensor) -> DetectorOutput:
        """Run on RGB uint8 views, (B, VIEW_SIZE, VIEW_SIZE, 3)."""
        eighth = self.to_eighth(self.to_quarter(((views.float() - 116) / 58).permute(0, 3, 1, 2)))
        sixteenth = self.to_sixteenth(eighth)
        coarsest = self.to_coarsest(sixteenth)
        features = self.summarise(coarsest)
        middle = sixteenth + _double(self.from_coarsest(coarsest))
        middle = self.middle(middle + self.place + self.context(features)[..., None, None])
        fine = self.fine(self.lateral(eighth) + _double(middle))
        maps = functional.pixel_shuffle(self.maps(fine), 2).float()

        heatmaps = maps[:, :JOINT_COUNT].flatten(2).log_softmax(-1)
        weights = heatmaps.exp()
        coordinates, log_spread = moments(weights, self.cells)

        coarse = 4 * functional.avg_pool2d(weights.detach().unflatten(2, (_GRID, _GRID)), 2)
        pooled = coarse.flatten(2) @ fine.flatten(2).transpose(1, 2)
        scalars = (pooled[:, None] * self.local_head).sum(-1)
        scalars = scalars + self.global_head(features).unflatten(1, (2, JOINT_COUNT))
        return DetectorOutput(
            heatmaps=heatmaps.unflatten(2, (_GRID, _GRID)),
            coordinates=coordinates,
            log_spread=log_spread,
            log_range=scalars[:, 0] * 0.25 - 0.5,
            seen=scalars[:, 1],
            features=features,
            mask=maps[:, JOINT_COUNT],
        )

    def pair(self, views: Tensor) -> PairOutput:
        """Run on RGB uint8 (B, 2, VIEW_SIZE, VIEW_SIZE, 3).

        It sees the right view in a mirror, as a left view, so that it has only one kind to learn.
        """
        singles = self(torch.stack([views[:, 0], views[:, 1].flip(2)], 1).flatten(0, 1))
        found = DetectorOutput(*(part.unflatten(0, (-1, 2)) for part in singles))
        scalars = torch.stack([found.log_range, found.log_spread, found.seen.sigmoid()], -1)
        # A joint is in the same plane in both views, so each picks among the other's peaks.
        weights = found.heatmaps.flatten(3).exp().clamp(min=1e-12)
        other = (weights @ self.planes).flip(1)[:, :, MIRRORED.tolist()]
        weights = weights * weights.sqrt() * (other.clamp(min=1e-4) @ self.planes.T)
        total = weights.sum(-1, keepdim=True)
        joints = torch.cat([weights @ self.cells / total, scalars], -1)
        maps = (weights.unflatten(3, (_GRID, _GRID)) @ self.blur).transpose(3, 4) @ self.blur
        maps = maps.transpose(3, 4) / total[..., None]

        right = joints[:, 1, MIRRORED.tolist()] * joints.new_tensor([-1, 1, 1, 1, 1])
        return PairOutput(
            joints=torch.stack([joints[:, 0], right], 1),
            features=found.features,
            mask=torch.stack([found.mask[:, 0], found.mask[:, 1].flip(2)], 1),
            heatmaps=torch.stack([maps[:, 0], maps[:, 1, MIRRORED.tolist()].flip(3)], 1),
        )


def cell_centres(size: int) -> Tensor:
    """The view coordinates (size * size, 2) of a square map's cells, row by row."""
    steps = (torch.arange(size) + 0.5) * 2 / size - 1
    return torch.cartesian_prod(steps, steps).flip(1)


def moments(weights: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (..., 2) and the log of the spread (...) of weights (..., N) that sum to one."""
    with torch.autocast(weights.device.type, enabled=False):
        sums = weights @ torch.cat([cells, cells.square().sum(1, True)], 1)
    variance = (sums[..., 2] - sums[..., :2].square().sum(-1)).clamp(min=1e-5)
    return sums[..., :2], variance.log() / 2


def _conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _double(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")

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


class DetectorOutput(NamedTuple):
    """For B views. Heatmaps and masks have a quarter of the view's size."""

    heatmaps: Tensor  # (B, 22, h, w) log-probabilities that sum to one over each map
    coordinates: Tensor  # (B, 22, 2) each heatmap's mean, in view coordinates
    log_spread: Tensor  # (B, 22) of each heatmap about its mean
    log_range: Tensor  # (B, 22) metres from the camera, judged from this view alone
    seen: Tensor  # (B, 22) logit that the joint is visible
    features: Tensor  # (B, FEATURES) a summary of the whole view
    mask: Tensor  # (B, h, w) logit that a pixel shows the wearer


class Detector(nn.Module):
    """A MobileNetV4 with a light decoder. Hidden joints are located too."""

    cells: Tensor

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
        steps = (torch.arange(_GRID) + 0.5) * 2 / _GRID - 1
        cells = torch.cartesian_prod(steps, steps).flip(1)
        self.register_buffer("cells", cells, persistent=False)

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
        with torch.autocast(views.device.type, enabled=False):
            moments = weights @ torch.cat([self.cells, self.cells.square().sum(1, True)], 1)
        coordinates = moments[..., :2]
        variance = (moments[..., 2] - coordinates.square().sum(-1)).clamp(min=1e-5)

        coarse = 4 * functional.avg_pool2d(weights.detach().unflatten(2, (_GRID, _GRID)), 2)
        pooled = coarse.flatten(2) @ fine.flatten(2).transpose(1, 2)
        scalars = (pooled[:, None] * self.local_head).sum(-1)
        scalars = scalars + self.global_head(features).unflatten(1, (2, JOINT_COUNT))
        return DetectorOutput(
            heatmaps=heatmaps.unflatten(2, (_GRID, _GRID)),
            coordinates=coordinates,
            log_spread=variance.log() / 2,
            log_range=scalars[:, 0] * 0.25 - 0.5,
            seen=scalars[:, 1],
            features=features,
            mask=maps[:, JOINT_COUNT],
        )


class DeployedDetector(nn.Module):
    """The detector on a stereo pair, with the three outputs that `pose.model` reads.

    It sees the right view in a mirror, as a left view, so that it has only one kind to learn.
    """

    planes: Tensor

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        rays = torch.from_numpy(from_view(detector.cells.cpu().numpy())).float()
        turns = torch.atan2(rays[:, :1], -rays[:, 2:]) - torch.linspace(-1.7, 1.7, _PLANES)
        # How much of each heatmap cell lies in each of the planes through both cameras.
        self.register_buffer("planes", (-((turns / 0.05) ** 2) / 2).softmax(-1).clamp(min=1e-9))

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Joints (2, 22, 5) as x, y, log range, log spread, chance seen; features; mask logits."""
        found = self.detector(torch.stack([views[0], views[1].flip(1)]))
        scalars = torch.stack([found.log_range, found.log_spread, found.seen.sigmoid()], -1)
        # A joint is in the same plane in both views, so each picks among the other's peaks.
        weights = found.heatmaps.flatten(2).exp().clamp(min=1e-12)
        other = (weights @ self.planes).flip(0)[:, MIRRORED.tolist()]
        weights = weights * weights.sqrt() * (other.clamp(min=1e-4) @ self.planes.T)
        coordinates = weights @ self.detector.cells / weights.sum(-1, keepdim=True)
        left, right = torch.cat([coordinates, scalars], -1)
        right = right[MIRRORED.tolist()] * right.new_tensor([-1, 1, 1, 1, 1])
        masks = torch.stack([found.mask[0], found.mask[1].flip(1)])
        return torch.stack([left, right]), found.features, masks


def _conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _double(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")

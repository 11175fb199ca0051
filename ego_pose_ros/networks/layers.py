"""What the papers' lifters have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from ego_pose_ros.geometry.skeleton import JOINT_COUNT
from ego_pose_ros.records import LIFTER_DEPTH_SIZE

LEAK = 0.2


@dataclass(frozen=True)
class Sizes:
    """Of what a lifter takes and gives, for each view."""

    heatmap: int  # cells square
    features: int
    depth: int = LIFTER_DEPTH_SIZE  # pixels square
    heatmaps: int = JOINT_COUNT
    joints: int = JOINT_COUNT


class PaperLifter(nn.Module):
    """Regresses joints from heatmaps. It has no measure of doubt, so each joint's sigma is fixed.

    Subclasses name the fields of `pose.model.LifterInput` that they take, for `frames` frames.
    """

    inputs: ClassVar[tuple[str, ...]]
    mean_pose: Tensor
    unit: Tensor
    sigma: Tensor

    def __init__(self, joints: int, frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.register_buffer("mean_pose", torch.zeros(joints, 3))
        self.register_buffer("unit", torch.tensor(0.3))
        self.register_buffer("sigma", torch.full((joints,), 0.1))

    def poses(self, *inputs: Tensor) -> Tensor:
        """Joints (B, N, J, 3) in metres, of the last N frames."""
        raise NotImplementedError

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The last frame's joints (B, J, 3), and their expected RMS error (B, J), in metres."""
        positions = self.poses(*inputs)[:, -1]
        return positions, self.sigma.expand(positions.shape[:2])

    def in_metres(self, outputs: Tensor) -> Tensor:
        """A head's outputs (..., J, 3) as positions."""
        return self.mean_pose + self.unit * outputs.float()


def halvings(channels: Sequence[int], leak: float = LEAK) -> nn.Sequential:
    """Strided convolutions from `channels[0]` through the others, each halving the size."""
    return nn.Sequential(
        *(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.BatchNorm2d(b), nn.LeakyReLU(leak, True))
            for a, b in pairwise(channels)
        )
    )


def per_image(network: nn.Module, images: Tensor) -> Tensor:
    """Run a convolutional network on each of the images (..., C, h, w)."""
    batch = images.flatten(0, -4).contiguous(memory_format=torch.channels_last)
    return network(batch).unflatten(0, images.shape[:-3])


def depth_channels(ranges: Tensor) -> Tensor:
    """Nearness and the region mask (..., 2, h, w), of ranges (..., h, w) that are 0 if unknown."""
    region = (ranges > 0).to(ranges.dtype)
    return torch.stack([region / ranges.clamp(min=0.3), region], -3)

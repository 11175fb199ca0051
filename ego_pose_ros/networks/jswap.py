"""The 3D module of Hong et al., with joint-specific weighted average pooling (JS-WAP).

The paper gives no sizes. docs/papers.md lists what is chosen here.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ego_pose_ros.networks.layers import PaperLifter, Sizes, depth_channels, halvings, per_image


@dataclass(frozen=True)
class JswapSettings:
    """The switches are the rows of the paper's table I."""

    depth: bool = True  # RGBD, or RGB
    pooling: bool = True  # learnt weights, or a plain average
    width: int = 96
    layers: int = 3
    heads: int = 4
    channels: tuple[int, ...] = (8, 16, 32)


class Jswap(PaperLifter):
    """A transformer encoder over one frame's joint embeddings and their weighted average."""

    inputs = ("heatmaps", "stereo_range")

    def __init__(self, settings: JswapSettings, sizes: Sizes) -> None:
        super().__init__(sizes.joints, frames=1)
        self.settings, width = settings, settings.width
        cells = (sizes.heatmap >> len(settings.channels)) ** 2
        self.embed = nn.Sequential(
            halvings((4 if settings.depth else 2, *settings.channels), leak=0),
            nn.Flatten(),
            nn.Linear(settings.channels[-1] * cells, width),
        )
        self.joint_weights = nn.Parameter(torch.ones(sizes.joints, 1), settings.pooling)
        self.places = nn.Parameter(0.5 * torch.randn(sizes.joints + 1, width))
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, settings.heads, 2 * width, 0.0, batch_first=True, norm_first=True
                )
                for _ in range(settings.layers)
            )
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3))

    def poses(self, *inputs: Tensor) -> Tensor:
        """The pose of the window's one frame."""
        heatmaps, stereo_range = inputs
        maps = heatmaps[:, -1].transpose(1, 2)
        if self.settings.depth:
            nearness = depth_channels(stereo_range)[:, None, :, 0] / 3
            maps = torch.cat([maps, nearness.expand_as(maps)], 2)
        tokens = self.encoder(self.pool(per_image(self.embed, maps)) + self.places)
        return self.in_metres(self.head(tokens[:, None, :-1]))

    def pool(self, embeddings: Tensor) -> Tensor:
        """The weighted embeddings (B, J, width), and their average F as one more token."""
        weighted = self.joint_weights * embeddings
        return torch.cat([weighted, weighted.mean(1, keepdim=True)], 1)

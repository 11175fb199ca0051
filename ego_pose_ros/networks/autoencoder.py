"""UnrealEgo's autoencoder, which both papers take as their baseline."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ego_pose_ros.networks.layers import (
    LEAK,
    PaperLifter,
    Sizes,
    depth_channels,
    halvings,
    per_image,
)


@dataclass(frozen=True)
class AutoencoderSettings:
    """UnrealEgo's, by default."""

    frames: int = 1
    depth: bool = False  # table 4 (a) of the stereo video paper
    channels: tuple[int, ...] = (64, 128, 256)
    hidden: tuple[int, ...] = (2048, 512)
    code: int = 20  # for each frame


class Autoencoder(PaperLifter):
    """Heatmaps pass through a short code, from which the poses and the heatmaps are decoded."""

    inputs = ("heatmaps", "scene_range")

    def __init__(self, settings: AutoencoderSettings, sizes: Sizes) -> None:
        super().__init__(sizes.joints, settings.frames)
        self.settings, channels = settings, (2 * sizes.heatmaps, *settings.channels)
        side = sizes.heatmap >> len(settings.channels)
        widths = (self.frames * channels[-1] * side**2, *settings.hidden)
        widths += (self.frames * settings.code,)
        self.convolve = halvings((channels[0] + 4 * settings.depth, *settings.channels))
        self.compress = _dense(widths)
        self.to_poses = nn.Sequential(
            _dense((widths[-1], 32 * self.frames, 32 * self.frames)),
            nn.Linear(32 * self.frames, self.frames * sizes.joints * 3),
        )
        self.expand = nn.Sequential(
            _dense(widths[::-1]), nn.Unflatten(1, (self.frames, -1, side, side))
        )
        self.deconvolve = nn.Sequential(
            *(
                nn.Sequential(nn.ConvTranspose2d(a, b, 4, 2, 1), nn.BatchNorm2d(b), _leak())
                for a, b in pairwise(channels[::-1])
            )
        )

    def encode(self, heatmaps: Tensor, scene_range: Tensor) -> Tensor:
        """The code (B, T * code) of a window."""
        maps = heatmaps.flatten(2, 3)
        if self.settings.depth:
            depth = depth_channels(scene_range).flatten(2, 3)
            maps = torch.cat([maps, per_image(nn.Upsample(maps.shape[-1]), depth)], 2)
        return self.compress(per_image(self.convolve, maps).flatten(1))

    def decode_poses(self, code: Tensor) -> Tensor:
        """Every frame's pose, (B, T, J, 3)."""
        return self.in_metres(self.to_poses(code).unflatten(1, (self.frames, -1, 3)))

    def decode_heatmaps(self, code: Tensor) -> Tensor:
        """The heatmaps again, (B, T, 2, K, h, w). Only training needs them."""
        return per_image(self.deconvolve, self.expand(code)).unflatten(2, (2, -1))

    def poses(self, *inputs: Tensor) -> Tensor:
        """Every frame's pose."""
        return self.decode_poses(self.encode(*inputs))


def _dense(widths: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), _leak()) for a, b in pairwise(widths))
    )


def _leak() -> nn.Module:
    return nn.LeakyReLU(LEAK, inplace=True)

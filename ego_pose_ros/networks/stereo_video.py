"""The 3D module of Akada et al., "3D Human Pose Perception from Egocentric Stereo Videos".

Equation numbers are the paper's.
"""

from dataclasses import dataclass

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
from ego_pose_ros.records import WINDOW_FRAMES


@dataclass(frozen=True)
class StereoVideoSettings:
    """The paper's, by default. The switches are the ablations of its table 4."""

    frames: int = WINDOW_FRAMES  # table 6
    query_adaptation: bool = True  # (b)
    depth: bool = True  # (c)
    padding_mask: bool = True  # (d)
    past_supervision: bool = True  # (e)
    past_queries: bool = True  # (f)
    width: int = 256
    layers: int = 6
    heads: int = 8
    feedforward: int = 1024
    dropout: float = 0.1
    heatmap_channels: tuple[int, ...] = (64, 128, 256, 512)
    depth_channels: tuple[int, ...] = (16, 32, 64, 128)
    # The authors' code decodes from zeros, with the queries as position terms only.
    start_from_queries: bool = True


class StereoVideo(PaperLifter):
    """A transformer decoder whose memory is a window's heatmap and scene depth features."""

    inputs = ("heatmaps", "features", "scene_range", "depth_valid")

    def __init__(self, settings: StereoVideoSettings, sizes: Sizes) -> None:
        super().__init__(sizes.joints, settings.frames)
        self.settings, width = settings, settings.width
        self.encode_heatmaps = _encoder(sizes.heatmaps, settings.heatmap_channels, width)
        cells = (sizes.heatmap >> len(settings.heatmap_channels)) ** 2
        if settings.depth:
            self.encode_depth = _encoder(2, settings.depth_channels, width)
            cells += (sizes.depth >> len(settings.depth_channels)) ** 2
        self.places = nn.Parameter(torch.randn(2 * self.frames * cells, width))
        query_sets = self.frames if settings.past_queries else 1
        self.queries = nn.Parameter(torch.randn(query_sets * sizes.joints, width))
        if settings.query_adaptation:
            self.fuse_views = nn.Linear(2 * sizes.features, width)
            self.fuse_frames = nn.Linear(self.frames * width, width)
        self.finish_queries = nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(LEAK))
        self.layers = nn.ModuleList(_DecoderLayer(settings) for _ in range(settings.layers))
        self.head = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 128),
            nn.LeakyReLU(LEAK),
            nn.Linear(128, 64),
            nn.LeakyReLU(LEAK),
            nn.Linear(64, 3),
        )

    def poses(self, *inputs: Tensor) -> Tensor:
        """A pose for each set of queries."""
        heatmaps, features, scene_range, valid = inputs
        return self.decode(heatmaps, features[..., None], depth_channels(scene_range), valid)

    def decode(self, heatmaps: Tensor, features: Tensor, depth: Tensor, valid: Tensor) -> Tensor:
        """Poses (B, N, J, 3), oldest first.

        Args:
            heatmaps: (B, T, 2, K, h, w).
            features: (B, T, 2, C, cells), of the detector's encoder.
            depth: (B, T, 2, 2, h, w): each view's depth, then its region mask.
            valid: (B, T) bool, whether the frame has depth.
        """
        settings, padding = self.settings, None
        memory = _tokens(self.encode_heatmaps, heatmaps)  # equation 3
        if settings.depth:
            if settings.padding_mask:
                # Equation 4. The zeros keep missing depth out of the batch's statistics too.
                depth = torch.where(valid[..., None, None, None, None], depth, 0)
            scene = _tokens(self.encode_depth, depth)  # equation 2
            if settings.padding_mask:
                cells = scene.shape[1] // (2 * self.frames)
                missing = (~valid)[:, None, :, None].expand(-1, 2, -1, cells).flatten(1)
                padding = nn.functional.pad(missing, (memory.shape[1], 0))
            memory = torch.cat([memory, scene], 1)

        queries = self.queries.expand(len(memory), -1, -1)
        if settings.query_adaptation:
            fused = self.fuse_views(features.flatten(2, 3).transpose(2, 3))  # equation 5
            video = nn.functional.leaky_relu(fused, LEAK).mean(2).flatten(1)  # equation 6
            queries = queries + self.fuse_frames(video)[:, None]  # equation 7
        queries = self.finish_queries(queries)

        content = queries if settings.start_from_queries else torch.zeros_like(queries)
        keys = memory + self.places
        for layer in self.layers:
            content = layer(content, queries, keys, memory, padding)
        return self.in_metres(self.head(content).unflatten(1, (-1, len(self.mean_pose))))


class _DecoderLayer(nn.Module):
    """DETR's: torch's own layer cannot add position terms to the queries and keys alone."""

    def __init__(self, settings: StereoVideoSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.among, self.across = (
            nn.MultiheadAttention(width, settings.heads, dropout, batch_first=True)
            for _ in range(2)
        )
        self.feedforward = nn.Sequential(
            nn.Linear(width, settings.feedforward),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(settings.feedforward, width),
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, content: Tensor, queries: Tensor, keys: Tensor, memory: Tensor, padding: Tensor | None
    ) -> Tensor:
        placed = content + queries
        change = self.among(placed, placed, content, need_weights=False)[0]
        content = self.norms[0](content + self.dropout(change))
        change = self.across(content + queries, keys, memory, padding, need_weights=False)[0]
        content = self.norms[1](content + self.dropout(change))
        return self.norms[2](content + self.dropout(self.feedforward(content)))


def _encoder(inputs: int, channels: tuple[int, ...], width: int) -> nn.Module:
    return nn.Sequential(halvings((inputs, *channels)), nn.Conv2d(channels[-1], width, 1))


def _tokens(encoder: nn.Module, maps: Tensor) -> Tensor:
    """Maps (B, T, 2, C, h, w) as tokens (B, N, width), by view, time, row and column."""
    return per_image(encoder, maps).permute(0, 2, 1, 4, 5, 3).flatten(1, 4)

"""The lifter: a causal window of detections and scene depth in, 3D joints and their error out.

It is the transformer decoder of Akada et al. (depth features, depth padding masks, joint queries
adapted by video features). Its queries also carry calibrated rays and the floor, and it corrects a
blend of a geometric first guess and the motion prior, instead of regressing positions from nothing.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ego_pose_ros.geometry.skeleton import JOINT, JOINT_COUNT, WRISTS
from ego_pose_ros.networks.layers import Sizes, depth_channels
from ego_pose_ros.networks.prior import MotionPrior, steady
from ego_pose_ros.records import DESCRIPTOR_SIZE, WINDOW_FRAMES

_POSE_WIDTH, _VIDEO_WIDTH, _JOINT_WIDTH = 256, 32, 32
# Whatever sees a whole pose or room could recognise the captured motion by it.
_DROPOUT = 0.1
_CUES = 12
_PRESENT_CUES = 8
_RIG_CUES = 13


@dataclass(frozen=True)
class LifterSettings:
    """Of the transformer."""

    width: int = 128
    layers: int = 3


class Lifter(nn.Module):
    """Lifts the last of T = `WINDOW_FRAMES` frames, which are ordered oldest first."""

    inputs = (
        "joints", "features", "scene_range", "depth_valid", "floor", "now_from_past", "baseline",
        "wrist_matches", "descriptors",
    )  # fmt: skip
    frames = WINDOW_FRAMES

    def __init__(self, settings: LifterSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.prior = MotionPrior()
        self.use_matches = _ArmRanges()
        self.standardise = nn.BatchNorm1d(JOINT_COUNT * _CUES, affine=False)
        self.encode_frame = _mlp(JOINT_COUNT * _CUES, _POSE_WIDTH // 2, width, _DROPOUT)
        self.encode_depth = _mlp(2 * sizes.depth**2, width // 4, width, _DROPOUT)
        self.memory_place = nn.Parameter(0.3 * torch.randn(3 * WINDOW_FRAMES, width))

        self.queries = nn.Parameter(0.3 * torch.randn(JOINT_COUNT, width))
        self.fuse_views = nn.Linear(2 * sizes.features, _VIDEO_WIDTH)
        self.adapt_queries = nn.Linear(_VIDEO_WIDTH * WINDOW_FRAMES, width)
        own = WINDOW_FRAMES * _CUES + _PRESENT_CUES + 2 * DESCRIPTOR_SIZE
        self.encode_joint = _mlp(own, 2 * width, width)
        whole = JOINT_COUNT * (_CUES + _PRESENT_CUES) + _RIG_CUES
        whole += WINDOW_FRAMES * (width + _VIDEO_WIDTH)
        self.encode_pose = _mlp(whole, _POSE_WIDTH, JOINT_COUNT * _JOINT_WIDTH, _DROPOUT)
        self.widen = nn.Linear(_JOINT_WIDTH, width)

        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(
                width, 4, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(settings.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 6))

    def forward(
        self,
        joints: Tensor,
        features: Tensor,
        scene_range: Tensor,
        depth_valid: Tensor,
        floor: Tensor,
        now_from_past: Tensor,
        baseline: Tensor,
        wrist_matches: Tensor,
        descriptors: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Helmet-frame positions (B, 22, 3) and their expected RMS error (B, 22), in metres.

        Args:
            joints: (B, T, 2, 22, 6): helmet-frame unit ray, log range, log spread, chance seen.
            features: (B, T, 2, F), from the detector.
            scene_range: (B, T, 2, h, w) metres, 0 where unknown.
            depth_valid: (B, T) bool; other frames' depth has no effect.
            floor: (B, 4), the plane at the last frame; zeros when unknown.
            now_from_past: (B, PATH_FRAMES, 3, 4), the helmet's poses; zeros where unknown.
            baseline: (B,) metres.
            wrist_matches: (B, T, 2, 2, 2): for each view and wrist, stereo's correction to the log
                range and its correlation; zeros with one camera.
            descriptors: (B, 2, 22, D), from the detector, of the last frame.
        """
        # Half precision would round a foot's position to centimetres.
        with torch.autocast(joints.device.type, enabled=False):
            guesses, cues = _triangulate(self.use_matches(joints, wrist_matches), baseline)
            window = steady(guesses, now_from_past, floor)
            guess, turn = window.points[:, -1], window.body_from_helmet
            expected, doubt = self.prior(window, joints[..., 5].amax(2) > 0.5)
            heights = torch.cat([guess[..., 2:], expected[..., 2:]], -1) + floor[:, None, 3:]
            heights = heights * floor[:, None, :3].norm(dim=-1, keepdim=True)
            present = [8 * (expected - guess), doubt + 3, 2 * heights, 2 * torch.tanh(5 * heights)]
            cues = torch.cat([window.points, cues], -1)
        cues = self.standardise(cues.flatten(2).flatten(0, 1)).view_as(cues)
        now = cues[:, -1]

        frames = self.encode_frame(cues.flatten(2))
        depth = self.encode_depth(depth_channels(scene_range).flatten(3))
        memory = torch.cat([frames, depth[:, :, 0], depth[:, :, 1]], 1) + self.memory_place
        padding = torch.cat([torch.zeros_like(depth_valid), ~depth_valid, ~depth_valid], 1)

        past = (cues[:, :-1] - now[:, None]).transpose(1, 2).flatten(2)
        own = torch.cat([now, *present], -1)
        rig = torch.cat(
            [turn.flatten(1), 2 * window.rise[:, 0], (baseline[:, None] - 0.11) * 30], -1
        )
        video = self.fuse_views(features.flatten(2)).flatten(1)
        pose = self.encode_pose(torch.cat([own.flatten(1), rig, frames.flatten(1), video], -1))
        each = self.encode_joint(torch.cat([own, past, *descriptors.unbind(1)], -1))
        queries = self.queries + self.adapt_queries(video)[:, None] + each
        queries = queries + self.widen(pose.unflatten(1, (JOINT_COUNT, -1)))
        for layer in self.layers:
            queries = layer(queries, memory, memory_key_padding_mask=padding)

        with torch.autocast(joints.device.type, enabled=False):
            shift, stretch, trust, log_sigma = self.head(queries).split([3, 1, 1, 1], -1)
        blend = torch.lerp(guess * (1 + 0.05 * stretch), expected, trust.sigmoid())
        positions = ((blend + 0.06 * shift)[..., None] * turn[:, None]).sum(2)
        return positions, 0.07 * log_sigma[..., 0].exp()

    def scale_sigma(self, factor: float) -> None:
        """Multiply every sigma from now on."""
        self.get_parameter("head.1.bias").data[-1] += math.log(factor)


class _ArmRanges(nn.Module):
    """Corrects the arms' ranges and spreads by the wrists' matches, as far as those look right."""

    def __init__(self) -> None:
        super().__init__()
        last = nn.Linear(32, 12)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.weigh = nn.Sequential(nn.Linear(12, 32), nn.GELU(), last)

    def forward(self, joints: Tensor, matches: Tensor) -> Tensor:
        _, log_range, log_spread, seen = joints[..., WRISTS, :].split([3, 1, 1, 1], -1)
        correction, correlation = matches.split(1, -1)
        change, matched = torch.tanh(3 * correction), log_range + correction
        discord = torch.tanh(5 * (matched - matched.flip(2))).abs()
        cues = [change, change.abs(), 3 * correlation - 2, log_spread + 2.5, seen, discord]
        own = torch.cat(cues, -1)
        # Each of these is for the wrist's elbow, itself and its fingertip.
        weights = self.weigh(torch.cat([own, own.flip(2)], -1)).unflatten(-1, (3, 4))
        first, second, shift, spread = weights.unbind(-1)
        stretch = (first * change + second * change.flip(2)) / 3 + 0.05 * shift
        arms = torch.stack([stretch, 0.3 * spread], -1) * (correlation[..., None] != 0)
        around = (3, 1, JOINT["left_elbow"], JOINT_COUNT - JOINT["left_hip"])
        return joints + nn.functional.pad(arms.transpose(3, 4).flatten(3, 4), around)


def _triangulate(joints: Tensor, baseline: Tensor) -> tuple[Tensor, Tensor]:
    """A first guess at each joint (B, T, 22, 3), and the cues that correct it (B, T, 22, 9)."""
    rays, log_range, log_spread, seen = joints.split([3, 1, 1, 1], -1)
    baseline = baseline.view(-1, 1, 1, 1)
    to_left = nn.functional.pad(baseline / 2, (1, 1))
    points = rays * log_range.exp()
    left, right = points[:, :, 0] + to_left, points[:, :, 1] - to_left
    share = torch.sigmoid(2 * (log_spread[:, :, 1] - log_spread[:, :, 0]))
    guess = share * left + (1 - share) * right

    # Two rays meet at `baseline / disparity` from the line through the cameras.
    slope = rays[..., 1:2] / rays[..., ::2].norm(dim=-1, keepdim=True).clamp(min=0.1)
    disparity = slope[:, :, 1] - slope[:, :, 0]
    mismatch = torch.tanh(disparity * guess[..., ::2].norm(dim=-1, keepdim=True) / baseline - 1)
    log_distance = guess.norm(dim=-1, keepdim=True).clamp(min=0.01).log()
    per_view = [*log_spread.unbind(2), *seen.unbind(2)]
    return guess, torch.cat([left - right, mismatch, log_distance, *per_view], -1)


def _mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Module:
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)
    return nn.Sequential(first, nn.GELU(), nn.Dropout(dropout), second)

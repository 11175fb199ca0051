"""The stereo video paper's released checkpoints, as our networks."""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from ego_pose_ros.errors import InputError
from ego_pose_ros.networks.layers import Sizes
from ego_pose_ros.networks.stereo_resnet import FEATURES, StereoHeatmaps
from ego_pose_ros.networks.stereo_video import StereoVideo, StereoVideoSettings

SIZES = Sizes(heatmap=64, features=FEATURES, depth=64, heatmaps=15, joints=16)
# Their code runs six layers, and takes its output from the first.
_SETTINGS = StereoVideoSettings(
    layers=1, depth_channels=(16, 32, 64, 128, 256), start_from_queries=False
)
_REMEDY = "Give the authors' best_net_HeatMap.pth, then their best_net_Pose.pth."
_LAYER = "transformer.decoder.layers.0."

# The start of each of our tensors' names, and of theirs.
_HEATMAP_NAMES = {
    "encoder.": "backbone.backbone.backbone.",
    **{f"skips.{i}.": f"after_backbone.layer{4 - i}_1x1." for i in range(4)},
    **{f"merges.{i}.": f"after_backbone.conv_up{3 - i}." for i in range(3)},
    "head.": "after_backbone.conv_heatmap.",
}
_POSE_NAMES = {
    **{f"encode_heatmaps.0.{i}.": f"conv{i + 1}." for i in range(4)},
    **{f"encode_depth.0.{i}.": f"conv{i + 1}_depth." for i in range(5)},
    "encode_heatmaps.1.": "transformer.input_proj.",
    "encode_depth.1.": "transformer.input_proj_depth.",
    "places": "transformer.pos_embed",
    "queries": "transformer.query_embed.weight",
    "fuse_views.": "transformer.conv_1x1.0.",
    "fuse_frames.": "transformer.feat_fc.",
    "finish_queries.": "transformer.query_fc.",
    "layers.0.among.": f"{_LAYER}self_attn.",
    "layers.0.across.": f"{_LAYER}multihead_attn.",
    "layers.0.feedforward.0.": f"{_LAYER}linear1.",
    "layers.0.feedforward.3.": f"{_LAYER}linear2.",
    **{f"layers.0.norms.{i}.": f"{_LAYER}norm{i + 1}." for i in range(3)},
    "head.0.": "transformer.decoder.norm.",
    "head.1.": "pose_fc1.fc.",
    "head.3.": "pose_fc2.fc.",
    "head.5.": "pose_fc3.",
}


def load_released(heatmap_file: Path, pose_file: Path) -> tuple[StereoHeatmaps, StereoVideo]:
    """Both networks. The second gives 16 joints in metres, in the benchmark's device frame."""
    heatmaps, lifter = StereoHeatmaps(SIZES.heatmaps, imagenet=False), StereoVideo(_SETTINGS, SIZES)
    lifter.unit.fill_(0.01)
    _load(heatmaps, heatmap_file, _HEATMAP_NAMES)
    _load(lifter, pose_file, _POSE_NAMES)
    return heatmaps.eval(), lifter.eval()


def _load(network: nn.Module, path: Path, names: dict[str, str]) -> None:
    tensors = _read(path)
    for name, own in network.state_dict().items():
        for ours, theirs in names.items():
            if name.startswith(ours):
                wanted = theirs + name.removeprefix(ours)
                found = tensors.get(wanted)
                if not isinstance(found, Tensor) or found.squeeze().shape != own.squeeze().shape:
                    raise InputError(f"{path} has no {wanted} of size {[*own.shape]}. {_REMEDY}")
                own.copy_(found.reshape(own.shape))


def _read(path: Path) -> dict[str, object]:
    """`weights_only` builds tensors and plain containers, and refuses all else."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return {re.sub(r"^(_orig_mod\.|module\.)+", "", k): v for k, v in state.items()}
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
    ) as error:
        raise InputError(
            f"{path} is damaged, or holds more than plain tensors. {_REMEDY}"
        ) from error

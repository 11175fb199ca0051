"""Makes a model's folder of the stereo video paper's released checkpoints."""

from pathlib import Path

import numpy as np
import onnx
from torch import Tensor, nn

from ego_pose_ros.files import staged
from ego_pose_ros.networks.released import SIZES, load_released
from ego_pose_ros.networks.stereo_resnet import VIEW_SIZE
from ego_pose_ros.networks.stereo_video import StereoVideo
from ego_pose_ros.pose.manifest import HEATMAPS_FILE, LIFTER_FILE, RELEASED, Manifest
from ego_pose_ros.training.export import to_onnx


class _LastPose(nn.Module):
    def __init__(self, lifter: StereoVideo) -> None:
        super().__init__()
        self.lifter = lifter

    def forward(self, heatmaps: Tensor, features: Tensor, depth: Tensor, valid: Tensor) -> Tensor:
        return self.lifter.decode(heatmaps, features.flatten(4), depth, valid)[:, -1]


def import_released(heatmap_file: Path, pose_file: Path, out: Path) -> None:
    """Both networks stay in float32, so that they give what the authors' code gives."""
    with staged(out) as draft:
        heatmaps, lifter = load_released(heatmap_file, pose_file)
        draft.mkdir()
        pairs = {"pairs": np.zeros((1, 2, VIEW_SIZE, VIEW_SIZE, 3), np.uint8)}
        onnx.save(to_onnx(heatmaps, pairs, ["heatmaps", "features"]), draft / HEATMAPS_FILE)
        shapes = {
            "heatmaps": (SIZES.heatmaps, SIZES.heatmap, SIZES.heatmap),
            "features": (SIZES.features, VIEW_SIZE // 32, VIEW_SIZE // 32),
            "depth": (2, SIZES.depth, SIZES.depth),
        }
        window = {k: np.zeros((1, lifter.frames, 2, *s), np.float32) for k, s in shapes.items()}
        window["valid"] = np.ones((1, lifter.frames), bool)
        onnx.save(to_onnx(_LastPose(lifter), window, ["positions"]), draft / LIFTER_FILE)
        Manifest(lifter=RELEASED, detector_from="default").write(draft)

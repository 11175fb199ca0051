"""A trained model's folder, and its two networks on ONNX Runtime."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from ego_pose_ros.choices import DEVICES
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.aim import VIRTUAL_SIZE, Aimed, aim_at, virtual_heatmaps
from ego_pose_ros.geometry.patch_range import patch_range
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, WRISTS
from ego_pose_ros.geometry.virtual import from_view
from ego_pose_ros.pose.manifest import DETECTOR_FILE, LIFTER_FILE, ModelName, find_model
from ego_pose_ros.records import DESCRIPTOR_SIZE, WINDOW_FRAMES

BLIND = (0.5, 0.0)  # the log spread and the chance seen of a dead camera's joints
_CPU = "CPUExecutionProvider"
# TensorRT is left out: it takes no unsigned 8-bit activations.
_GPUS = [f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM", "Dml")]


@dataclass(frozen=True)
class Detections:
    """What the detector finds in a stereo pair."""

    joints: np.ndarray  # (2, 22, 6) helmet-frame unit ray, log range, log spread, chance seen
    features: np.ndarray  # (2, F)
    mask_logits: np.ndarray  # (2, h, w) of the virtual views, as are the heatmaps
    heatmaps: np.ndarray | None = None  # (2, 22, h, w) from 0 to 1
    # Zeros from the detectors of formats 1 to 3.
    descriptors: np.ndarray = field(
        default_factory=lambda: np.zeros((2, JOINT_COUNT, DESCRIPTOR_SIZE), np.float32)
    )


class LifterInput(NamedTuple):
    """A batch of windows. `networks.lifter.Lifter.forward` describes each array."""

    joints: np.ndarray
    features: np.ndarray
    scene_range: np.ndarray
    depth_valid: np.ndarray
    floor: np.ndarray
    now_from_past: np.ndarray
    baseline: np.ndarray
    # Only for the lifters that ask for them:
    wrist_matches: np.ndarray | None = None  # (B, T, 2, 2, 2) from `match_wrists`
    descriptors: np.ndarray | None = None  # (B, 2, 22, D) of the last frame
    heatmaps: np.ndarray | None = None  # (B, T, 2, 22, h, w)
    stereo_range: np.ndarray | None = None  # (B, 2, h, w) the last frame's `dense_range`


def match_wrists(views: np.ndarray, joints: np.ndarray, baseline: float) -> np.ndarray:
    """The `patch_range` (2, 2, 2) of both wrists in both views, for `Detections.joints`.

    One view tells a wrist's direction well, and its range badly. Other joints gain little.
    """
    return patch_range(views, joints[:, WRISTS, :3], joints[:, WRISTS, 3], baseline)


def blind(found: Detections, side: int) -> None:
    """Mark one camera as out of action, in place."""
    found.joints[side] = found.joints[1 - side]
    found.joints[side, :, -2:] = BLIND
    found.features[side] = found.descriptors[side] = 0
    if found.heatmaps is not None:
        found.heatmaps[side] = 0


class DetectorSession:
    """An exported detector. Heatmaps take time, so it may leave them out unless they are wanted."""

    def __init__(
        self, path: Path, threads: int, device: str = "cpu", with_heatmaps: bool = True
    ) -> None:
        self._with_heatmaps = with_heatmaps
        self._session = open_network(path, threads, device)
        self.provider: str = self._session.get_providers()[0]
        shapes = {wanted.name: wanted.shape for wanted in self._session.get_inputs()}
        # The paper's detector is not aimed, and nor is ours in models of formats 1 and 2.
        self.aimed = "rays" in shapes
        self.view_size: int = VIRTUAL_SIZE if self.aimed else shapes["views"][1]
        self.gives_heatmaps = "heatmaps" in [output.name for output in self._session.get_outputs()]

    def __call__(self, views: np.ndarray, last: Detections | None = None) -> Detections:
        """Run on both virtual views, RGB uint8 (2, size, size, 3), aimed by the `last` frame's."""
        if not self.aimed:
            joints, *others = self._session.run(None, {"views": views})
            rays = from_view(joints[..., :2])
            return Detections(np.concatenate([rays, joints[..., 2:]], -1, dtype="f4"), *others)
        aims = aim_at(last.joints[..., :3]) if last else [np.eye(3)] * 2
        left, right = Aimed(aims[0]), Aimed(aims[1], mirror=True)
        feed = {
            "views": np.stack([left(views[0]), right(views[1])]),
            "rays": np.stack([left.rays, right.rays]),
        }
        joints, features, masks, weights, *descriptors = self._session.run(None, feed)
        masks, heatmaps = np.stack([left.unaimed(masks[0]), right.unaimed(masks[1])]), None
        if self._with_heatmaps:
            heatmaps = virtual_heatmaps(weights, np.stack([left.blobs(), right.blobs()]))
        return Detections(joints, features, masks, heatmaps, *descriptors)


class Model:
    """A detector and the lifter that was trained on it."""

    def __init__(self, model: ModelName, threads: int, device: str = "cpu") -> None:
        self.folder, self.manifest = find_model(model)
        # The lifter's operations are too small to gain from a second thread or a GPU.
        self.lifter = open_network(self.folder / LIFTER_FILE, 1, "cpu")
        self.inputs = {wanted.name: wanted.shape for wanted in self.lifter.get_inputs()}
        self.frames: int = self.inputs.get("heatmaps", (1, WINDOW_FRAMES))[1]
        detector = self.manifest.detector_folder(self.folder) / DETECTOR_FILE
        self.detect = DetectorSession(detector, threads, device, "heatmaps" in self.inputs)

    def lift(self, window: LifterInput) -> tuple[np.ndarray, np.ndarray]:
        """Positions (22, 3) and sigma (22,) for a batch of one window."""
        positions, sigma = self.lifter.run(None, {key: getattr(window, key) for key in self.inputs})
        return positions[0], sigma[0]


def providers(device: str, available: list[str]) -> list[str]:
    """The execution providers to try for a device, best first."""
    if device not in DEVICES:
        raise InputError(f"There is no device '{device}'. Use {' or '.join(DEVICES)}.")
    return [*(name for name in _GPUS if name in available and device == "auto"), _CPU]


def open_network(path: Path, threads: int, device: str) -> onnxruntime.InferenceSession:
    """An ONNX file, ready to run."""
    choices = providers(device, onnxruntime.get_available_providers())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning between frames would take a core from mapping.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(path, options, choices)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise InputError(
            f"Cannot load the network {path}. Copy the whole model folder again. ({error})"
        ) from error

"""A trained model's folder, and its two networks on ONNX Runtime."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from ego_pose_ros.choices import DEVICES
from ego_pose_ros.errors import InputError
from ego_pose_ros.files import check_version
from ego_pose_ros.geometry.virtual import from_view

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parents[1] / "models" / "default"
MANIFEST, DETECTOR_FILE, LIFTER_FILE = "model.json", "detector.onnx", "lifter.onnx"
_CPU = "CPUExecutionProvider"
# TensorRT is left out: it takes no unsigned 8-bit activations.
_GPUS = [f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM", "Dml")]


@dataclass(frozen=True)
class Detections:
    """What the detector finds in a stereo pair."""

    joints: np.ndarray  # (2, 22, 5) view coordinates x and y, log range, log spread, chance seen
    features: np.ndarray  # (2, F)
    mask_logits: np.ndarray  # (2, h, w)


class LifterInput(NamedTuple):
    """A batch of windows. `networks.lifter.Lifter.forward` describes each array."""

    joints: np.ndarray
    features: np.ndarray
    scene_range: np.ndarray
    depth_valid: np.ndarray
    floor: np.ndarray
    now_from_past: np.ndarray
    baseline: np.ndarray


def with_rays(joints: np.ndarray) -> np.ndarray:
    """Detected joints (..., 5) as the lifter takes them (..., 6): rays for view coordinates."""
    return np.concatenate([from_view(joints[..., :2]), joints[..., 2:]], -1, dtype=np.float32)


def blind(joints: np.ndarray, features: np.ndarray, side: int) -> None:
    """Mark one camera as out of action, in joints (..., 2, 22, K) and features (..., 2, F)."""
    joints[..., side, :, :] = joints[..., 1 - side, :, :]
    joints[..., side, :, -2:] = (0.5, 0.0)  # a vast spread, and not seen
    features[..., side, :] = 0


class DetectorSession:
    """An exported detector."""

    def __init__(self, path: Path, threads: int, device: str = "cpu") -> None:
        self._session = _open(
            path, threads, providers(device, onnxruntime.get_available_providers())
        )
        self.provider: str = self._session.get_providers()[0]
        self.view_size: int = self._session.get_inputs()[0].shape[1]

    def __call__(self, views: np.ndarray) -> Detections:
        """Run on both virtual views, RGB uint8 (2, size, size, 3)."""
        return Detections(*self._session.run(None, {"views": views}))


class Model:
    """A detector and the lifter that was trained on it."""

    def __init__(self, folder: Path, threads: int, device: str = "cpu") -> None:
        try:
            version = int(json.loads((folder / MANIFEST).read_bytes())["format_version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder} is not a model: its {MANIFEST} is missing or damaged. Give a folder "
                "written by `ego-pose train`, or leave the model unset to use the shipped one."
            ) from error
        check_version(folder, version, FORMAT_VERSION)
        self.detect = DetectorSession(folder / DETECTOR_FILE, threads, device)
        # The lifter's operations are too small to gain from a second thread or a GPU.
        self._lifter = _open(folder / LIFTER_FILE, 1, [_CPU])

    def lift(self, window: LifterInput) -> tuple[np.ndarray, np.ndarray]:
        """Positions (22, 3) and sigma (22,) for a batch of one window."""
        positions, sigma = self._lifter.run(None, window._asdict())
        return positions[0], sigma[0]


def providers(device: str, available: list[str]) -> list[str]:
    """The execution providers to try for a device, best first."""
    if device not in DEVICES:
        raise InputError(f"There is no device '{device}'. Use {' or '.join(DEVICES)}.")
    return [*(name for name in _GPUS if name in available and device == "auto"), _CPU]


def _open(path: Path, threads: int, choices: list[str]) -> onnxruntime.InferenceSession:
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

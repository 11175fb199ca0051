"""Kalibr camchain files, read and written."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid

MAX_FILE_BYTES = 1_000_000
MAX_IMAGE_SIDE = 8192


def load_rig(path: str | os.PathLike[str]) -> Rig:
    """Read a Kalibr camchain whose `cam0` is the camera on the wearer's left."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the calibration {path} ({error.strerror}). Check the path."
        ) from error
    return parse_rig(text, str(path))


def parse_rig(text: str, origin: str) -> Rig:
    """Read a camchain from its text. `origin` names it in errors."""
    try:
        if len(text) > MAX_FILE_BYTES:
            raise InputError("It is over 1 MB. Give a Kalibr camchain YAML file.")
        # OpenCV's "%YAML:1.0" first line is not YAML. BaseLoader leaves numbers to NumPy, which
        # also reads "1e-5".
        chain = yaml.load(re.sub(r"\A\s*%YAML:.*", "", text), yaml.BaseLoader)
        left, right = _entry(chain, "cam0", "The file"), _entry(chain, "cam1", "The file")
        return Rig.from_stereo(_lens(left, "cam0"), _lens(right, "cam1"), _extrinsics(right))
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Calibration {origin} is not valid YAML. Mend it: {reason}") from error
    except InputError as error:
        raise InputError(f"Calibration {origin}: {error}") from error


def format_rig(rig: Rig) -> str:
    """The rig as the text of a camchain."""
    chain: dict[str, dict[str, Any]] = {
        f"cam{index}": {
            "camera_model": "pinhole",
            "distortion_model": "equidistant",
            "intrinsics": [float(value) for value in (lens.fx, lens.fy, lens.cx, lens.cy)],
            "distortion_coeffs": [float(value) for value in lens.distortion],
            "resolution": [lens.width, lens.height],
        }
        for index, lens in enumerate(rig.lenses)
    }
    chain["cam1"]["T_cn_cnm1"] = (rig.right_from_left.round(12) + 0.0).tolist()
    return yaml.safe_dump(chain, default_flow_style=None, sort_keys=False)


def _entry(section: object, key: str, owner: str) -> Any:
    if isinstance(section, dict):
        for name, value in section.items():
            if name.lower() == key.lower():
                return value
    raise InputError(f"{owner} has no `{key}`. Give a Kalibr camchain of both cameras.")


def _numbers(camera: object, key: str, owner: str, shape: tuple[int, ...]) -> np.ndarray:
    problem = InputError(f"`{owner}.{key}` must hold {' by '.join(map(str, shape))} numbers.")
    try:
        values = np.array(_entry(camera, key, owner), dtype=float)
    except (TypeError, ValueError) as error:
        raise problem from error
    if values.shape != shape or not np.isfinite(values).all():
        raise problem
    return values


def _lens(camera: object, name: str) -> Lens:
    model = "-".join(str(_entry(camera, key, name)) for key in ("camera_model", "distortion_model"))
    if model.lower() != "pinhole-equidistant":
        raise InputError(f"{name} is a {model} lens. Calibrate with Kalibr's pinhole-equi model.")
    size = _numbers(camera, "resolution", name, (2,))
    if not ((size >= 32) & (size <= MAX_IMAGE_SIDE) & (size % 1 == 0)).all():
        raise InputError(f"`{name}.resolution` must be whole pixels, 32 to {MAX_IMAGE_SIDE}.")
    fx, fy, cx, cy = _numbers(camera, "intrinsics", name, (4,)).tolist()
    if min(fx, fy) <= 1 or not (0 < cx < size[0] and 0 < cy < size[1]):
        raise InputError(
            f"`{name}.intrinsics` must be fx, fy, cx, cy in pixels, with the centre on the image."
        )
    distortion = tuple(_numbers(camera, "distortion_coeffs", name, (4,)).tolist())
    return Lens(int(size[0]), int(size[1]), fx, fy, cx, cy, distortion)


def _extrinsics(camera: object) -> np.ndarray:
    matrix = _numbers(camera, "T_cn_cnm1", "cam1", (4, 4))
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3) or np.linalg.det(rotation) < 0:
        raise InputError("`cam1.T_cn_cnm1` is not a rigid transform. Copy it whole from Kalibr.")
    return rigid(Rotation.from_matrix(rotation).as_matrix(), matrix[:3, 3])

"""Calibration files: read from the common tools' formats, and written as a Kalibr camchain."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ego_pose_ros.choices import CAM0_SIDES
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration.document import MAX_FILE_BYTES, parse_document
from ego_pose_ros.geometry.calibration.formats import Mount, Size, read_cameras, read_extrinsics
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import invert


def load_rig(
    *paths: str | os.PathLike[str], image_size: Size | None = None, cam0: str = CAM0_SIDES[0]
) -> Rig:
    """Read a stereo calibration from one file or several, in any format of docs/rig.md.

    `cam0` is the side of the wearer, "left" or "right", on which the files' first camera is. The
    rig always has the wearer's left first. `image_size`, as (width, height), serves files that
    give none.
    """
    return _both(load_calibration(*paths, image_size=image_size, cam0=cam0), _names(paths))


def load_lens(path: str | os.PathLike[str], image_size: Size | None = None) -> Lens:
    """Read the calibration of one camera."""
    found = load_calibration(path, image_size=image_size)
    if isinstance(found, Rig):
        raise InputError(f"Calibration {path} has two cameras. Read it with `load_rig`.")
    return found


def load_calibration(
    *paths: str | os.PathLike[str], image_size: Size | None = None, cam0: str = CAM0_SIDES[0]
) -> Lens | Rig:
    """Read one camera's lens or a stereo rig, whichever the files hold."""
    if not paths:
        raise InputError("No calibration was given. Name its file or files.")
    exchange = cam0_on_right(cam0)
    found = _assemble([(str(path), _read(path)) for path in paths], image_size)
    return found.exchanged() if exchange and isinstance(found, Rig) else found


def cam0_on_right(cam0: str) -> bool:
    """What a `cam0` setting says. One that names no side is refused."""
    if cam0 not in CAM0_SIDES:
        raise InputError(f"cam0 cannot be '{cam0}'. Use {' or '.join(CAM0_SIDES)}.")
    return cam0 == CAM0_SIDES[1]


def parse_rig(text: str, origin: str) -> Rig:
    """Read the text of `format_rig`, or any with cam0 on the left. `origin` names it in errors."""
    return _both(_assemble([(origin, text)], None), origin)


def format_rig(rig: Rig) -> str:
    """The rig as the text of a camchain, whose cam0 is always on the wearer's left."""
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


def _read(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the calibration {path} ({error.strerror}). Check the path."
        ) from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"Calibration {path} is over 1 MB. Give the file that its tool wrote.")
    return data.decode(json.detect_encoding(data), "replace")


def _assemble(texts: Sequence[tuple[str, str]], image_size: Size | None) -> Lens | Rig:
    mounts: list[Mount] = []
    stated: list[np.ndarray] = []
    for origin, text in texts:
        with _blaming(origin):
            file = parse_document(text)
            mounts += read_cameras(file, image_size)
            if (transform := read_extrinsics(file)) is not None:
                stated.append(transform)
    with _blaming(_names([origin for origin, _ in texts])):
        if len(mounts) == 1:
            return mounts[0].camera.lens
        if len(mounts) != 2:
            raise InputError(f"It has {len(mounts)} cameras. Give the left and the right one.")
        if not all(np.allclose(transform, stated[0]) for transform in stated):
            raise InputError("Its files differ on the transform between the cameras. Keep one.")
        left, right = (mount.camera for mount in mounts)
        between = stated[0] if stated else _between(*mounts)
        right_from_left = right.lens_from_file @ between @ invert(left.lens_from_file)
        return Rig.from_stereo(left.lens, right.lens, right_from_left)


def _between(left: Mount, right: Mount) -> np.ndarray:
    first, second = left.frame_from_camera, right.frame_from_camera
    if first is not None and second is not None and left.frame == right.frame:
        right_from_left = invert(second) @ first
        # Cameras that were calibrated one at a time are both at the origin.
        if np.abs(right_from_left[:3, 3]).max() > 1e-9:
            return right_from_left
    raise InputError(
        "The transform between the cameras is missing. Add a YAML file with `R` (3 by 3) and `T` "
        "(3 numbers, in metres), such that x_right = R x_left + T, or add `T_cn_cnm1` to a "
        "camchain's `cam1`."
    )


def _both(found: Lens | Rig, origin: str) -> Rig:
    if isinstance(found, Lens):
        raise InputError(
            f"Calibration {origin} has one camera, and no `cam1`. Give the left camera's file, "
            "the right camera's and, if they lack extrinsics, a file with `R` and `T`; or give a "
            "Kalibr camchain of both."
        )
    return found


def _names(paths: Sequence[object]) -> str:
    return " + ".join(map(str, paths))


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"Calibration {origin}: {error}") from error

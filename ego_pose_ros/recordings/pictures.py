"""Single pictures as files, in RGB."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import write_new
from ego_pose_ros.geometry.lens import MAX_IMAGE_SIDE
from ego_pose_ros.messages.images import read_rgb


def read_picture(path: Path) -> np.ndarray:
    """Decode a file as a camera's compressed image would be."""
    try:
        return read_rgb(SimpleNamespace(data=path.read_bytes(), format=""))
    except InputError as error:
        raise InputError(
            f"Cannot read {path} as an image. Give a whole PNG or JPEG file, of at most "
            f"{MAX_IMAGE_SIDE} pixels a side."
        ) from error


def write_picture(path: Path, rgb: np.ndarray) -> None:
    """Write a new file, in the format of its suffix."""
    write_new(path, cv2.imencode(path.suffix.lower(), rgb[..., ::-1])[1].tobytes())

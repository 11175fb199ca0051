"""The sets' lenses, and where their cameras sit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import load_rig
from ego_pose_ros.geometry.calibration.document import parse_document
from ego_pose_ros.geometry.calibration.formats import Mount, Size, read_cameras, read_extrinsics
from ego_pose_ros.geometry.calibration.models import Camera
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.recordings.unrealego.labels import LabelFile, fit_rigid
from ego_pose_ros.recordings.unrealego.layout import read_text

# Both cameras of the synthetic sets, as the nearest equidistant lens.
SYNTHETIC_LENS = Lens(
    1024, 1024, 512.853, 512.853, 511.118, 510.873, (-0.156427, -0.0124293, 0.0130366, -0.0016986)
)
_SYNTHETIC_FILES = ["fisheye_calibration_UEP.json"]
_REAL_FILES = [f"fisheye_calib_unrealego_rw_{side}_scaramuzza.json" for side in SIDES]
_BASELINE = 0.12


@dataclass(frozen=True, eq=False)
class Placement:
    """The cameras' and the device's frames in the helmet frame, which no lens changes."""

    helmet_from_camera: np.ndarray  # (2, 4, 4)
    helmet_from_device: np.ndarray  # (4, 4)

    @classmethod
    def designed(cls) -> "Placement":
        """Parallel cameras with the wearer at the top of the image, so the left one is at +x."""
        return cls._of(*(rigid(np.eye(3), (x, 0, 0)) for x in (_BASELINE, _BASELINE / 2)))

    @classmethod
    def fitted(cls, files: list[LabelFile], folder: Path) -> "Placement":
        """From labels, which give each joint in all three frames. `folder` names them in errors."""
        left, *others = np.concatenate([(f.left, f.right, f.device) for f in files], axis=1)
        fits = [fit_rigid(left, points)[0] for points in others]
        try:
            if np.isfinite(fits).all():
                return cls._of(*fits)
        except InputError:
            pass
        raise InputError(
            f"The labels in {folder} fit no pair of cameras on a helmet. They must give the same "
            "joints in both cameras' frames, in centimetres. Unpack them again from their archive."
        )

    @classmethod
    def _of(cls, right_from_left: np.ndarray, device_from_left: np.ndarray) -> "Placement":
        poses = Rig.from_stereo(SYNTHETIC_LENS, SYNTHETIC_LENS, right_from_left).helmet_from_camera
        return cls(poses, poses[0] @ invert(device_from_left))


def lens_files(folder: Path, real: bool) -> list[Path]:
    """The set's own calibration files in the nearest folder above a sequence, if they are there."""
    names = _REAL_FILES if real else _SYNTHETIC_FILES
    for above in (folder, *folder.parents):
        if all((above / name).is_file() for name in names):
            return [above / name for name in names]
    if real:
        raise InputError(
            f"{folder} is from UnrealEgo-RW, whose lenses are in {' and '.join(names)}. Put both "
            "in or beside the data's root folder, or pass them with --calibration."
        )
    return []


def build_rig(files: Sequence[Path], placement: Placement, image_size: Size) -> Rig:
    """The rig of one lens for both cameras, of two lenses, or of a whole stereo calibration."""
    read = [_read(path, read_text(path), image_size) for path in files]
    mounts = [mount for found, _ in read for mount in found]
    placed = len(mounts) == 2 and all(mount.frame_from_camera is not None for mount in mounts)
    if placed or len(mounts) > 2 or any(stated for _, stated in read):
        return load_rig(*files, image_size=image_size)
    cameras = [mount.camera for mount in mounts] or [Camera(SYNTHETIC_LENS)]
    left, right = cameras[0], cameras[-1]
    file_from_lens = invert(np.stack([left.lens_from_file, right.lens_from_file]))
    return Rig((left.lens, right.lens), placement.helmet_from_camera @ file_from_lens)


@lru_cache(8)
def _read(path: Path, text: str, image_size: Size) -> tuple[list[Mount], bool]:
    """A file's cameras, and whether it gives the transform between two. Fitting a lens is slow."""
    try:
        file = parse_document(text)
        return read_cameras(file, image_size), read_extrinsics(file) is not None
    except InputError as error:
        raise InputError(f"Calibration {path}: {error}") from error

"""One motion of a set. Nothing is read until it is asked for."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.transforms import apply, invert
from ego_pose_ros.recordings.unrealego import layout
from ego_pose_ros.recordings.unrealego.cameras import Placement, build_rig, lens_files
from ego_pose_ros.recordings.unrealego.labels import LabelFile, Labels, read_label_file
from ego_pose_ros.records import BenchmarkFrame, StereoFrame

FPS = 25
_REAL_IMAGE_SIZE = (872, 872)
_CATEGORIES = (
    "jumping", "falling down", "exercising", "pulling", "singing", "rolling", "crawling", "lying",
    "sitting on the ground", "crouching", "crouching, turning", "crouching to standing",
    "crouching, forward", "crouching, backward", "crouching, sideways", "standing, whole body",
    "standing, upper body", "standing, turning", "standing to crouching", "standing, forward",
    "standing, backward", "standing, sideways", "dancing", "boxing", "wrestling", "soccer",
    "baseball", "basketball", "american football", "golf",
)  # fmt: skip
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sequence:
    """A folder of numbered frames. Frame i has the stamp i / 25 s."""

    path: Path
    name: PurePosixPath  # below the set's root, as in split and prediction files

    @cached_property
    def numbers(self) -> range:
        """The frames that have images, or the labelled ones where no images were unpacked."""
        if self._images is None:
            found = [layout.frame_numbers(self._labels or self.path, "frame", ".json")]
        else:
            cameras = [self._images / f"camera_{side}" for side in SIDES]
            found = [layout.frame_numbers(folder, "final", ".png") for folder in cameras]
        if not (every := set.union(*found)):
            raise InputError(f"{self.path} has no frames. Unpack it again from its archive.")
        numbers = range(min(every), max(every) + 1)
        for side, present in enumerate(found):
            if (gap := next((n for n in numbers if n not in present), None)) is not None:
                path = self._image_path(gap, side) if self._images else self._label_path(gap)
                raise layout.unreadable(path, "it is missing")
        return numbers

    @cached_property
    def real(self) -> bool:
        """Whether it is from UnrealEgo-RW, which has other lenses and joint names."""
        if self._labels:
            return self._label_file(self.numbers[0]).real
        root = layout.root_of(self.path)
        return bool(root and "_rw" in root.name.lower()) or self._image_size == _REAL_IMAGE_SIZE

    @property
    def category(self) -> str | None:
        """The kind of motion, which the synthetic sets give as a folder 001 to 030."""
        folder = self.path.parent.name
        known = re.fullmatch("0[0-9][0-9]", folder) and 1 <= int(folder) <= len(_CATEGORIES)
        return f"{folder} {_CATEGORIES[int(folder) - 1]}" if known else None

    def rig(self, calibration: Iterable[Path] = ()) -> Rig:
        """The cameras. `calibration` replaces the set's lenses, or the whole rig if it has one."""
        files = list(calibration) or lens_files(self.path, self.real)
        return build_rig(files, self.placement, self._image_size)

    @cached_property
    def placement(self) -> Placement:
        """Where the cameras sit. UnrealEgo-RW's mount moved between recording days."""
        if self._labels:
            ends = [self._label_file(self.numbers[index]) for index in (0, -1)]
            return Placement.fitted(ends, self._labels)
        if self.real:
            log.warning("%s has no labels, so its cameras are taken to be parallel", self.path)
        return Placement.designed()

    def frames(self) -> Iterator[StereoFrame]:
        """Every frame, in order."""
        for number in self.numbers:
            extras = BenchmarkFrame(self.placement.helmet_from_device, partial(self.depth, number))
            left, right = self.image(number, 0), self.image(number, 1)
            yield StereoFrame(number * 10**9 // FPS, left, right, extras)

    def image(self, number: int, side: int) -> np.ndarray:
        """One camera's RGB image."""
        return _read_image(self._image_path(number, side), cv2.IMREAD_COLOR_RGB)

    def labels(self, numbers: Iterable[int] | None = None) -> Labels:
        """The truth of some frames, or of all."""
        numbers = list(self.numbers if numbers is None else numbers)
        points, poses = [], []
        for number in numbers:
            file = self._label_file(number)
            points.append(file.device)
            poses.append(file.map_from_device())
        return Labels(
            np.array(numbers) / FPS,
            self.from_device(np.array(points)),
            np.array(poses) @ invert(self.placement.helmet_from_device),
        )

    def check_complete(self) -> None:
        """Refuse a sequence that lacks an image or a label of any frame, without reading them."""
        self._image_path(self.numbers[0], 0)
        labelled = layout.frame_numbers(self._label_path(0).parent, "frame", ".json")
        if missing := set(self.numbers) - labelled:
            raise layout.unreadable(self._label_path(min(missing)), "it is missing")

    def to_device(self, points: np.ndarray) -> np.ndarray:
        """Helmet-frame points (..., N, 3) in the benchmark's device frame, still in metres."""
        return apply(invert(self.placement.helmet_from_device), points)

    def from_device(self, points: np.ndarray) -> np.ndarray:
        """Device-frame points (..., N, 3), in metres, in the helmet frame."""
        return apply(self.placement.helmet_from_device, points)

    def depth(self, number: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The released Metashape depth and region mask, each (2, h, w) uint8 as stored.

        None where either view has no depth, as when a reconstruction failed. The grey levels have
        no known scale.
        """
        if len(folders := self._depths) > 1:
            raise InputError(
                f"{folders[0].parent} has depth from "
                f"{', '.join(folder.name for folder in folders)}. Keep one of them."
            )
        start = number // 100 * 100
        window = f"start{start}_end{start + 99}_remainder{(number - start) % 3}"
        depths, masks = (
            [f / kind / window / f"camera_{s}/{stem}_{number}.png" for f in folders for s in SIDES]
            for kind, stem in (("sfm_depth", "depth"), ("sfm_depth_mask", "mask"))
        )
        if not depths or not all(path.exists() for path in depths):
            return None
        images = [_read_image(path, cv2.IMREAD_GRAYSCALE) for path in depths + masks]
        for path, image in zip(depths + masks, images, strict=True):
            if image.shape != images[0].shape:
                raise layout.unreadable(path, f"it is not of the size of {depths[0]}")
        return np.stack(images[:2]), np.stack(images[2:])

    @cached_property
    def _images(self) -> Path | None:
        return self._find("rgb", layout.IMAGES)

    @cached_property
    def _labels(self) -> Path | None:
        return self._find("pose", layout.LABELS)

    @cached_property
    def _depths(self) -> list[Path]:
        twins = dict.fromkeys(layout.twins(self.path, "sfm"))
        return sorted(path.parent for twin in twins for path in twin.glob("*/sfm_depth"))

    @cached_property
    def _image_size(self) -> tuple[int, int]:
        height, width = self.image(self.numbers[0], 0).shape[:2]
        return width, height

    def _find(self, kind: str, member: str) -> Path | None:
        places = (twin / member for twin in layout.twins(self.path, kind))
        return next((place for place in places if place.is_dir()), None)

    def _image_path(self, number: int, side: int) -> Path:
        folder = self._images or self._lacking("images", layout.IMAGES, "rgb")
        return folder / f"camera_{SIDES[side]}" / f"final_{number}.png"

    def _label_file(self, number: int) -> LabelFile:
        return read_label_file(self._label_path(number))

    def _label_path(self, number: int) -> Path:
        folder = self._labels or self._lacking("labels", layout.LABELS, "pose")
        return folder / f"frame_{number}.json"

    def _lacking(self, what: str, member: str, kind: str) -> Path:
        raise InputError(
            f"{self.path} has no {what} (a folder `{member}`). Unpack the set's `_{kind}` archive "
            "beside the others, and keep the names of their root folders."
        )


def open_sequence(path: Path) -> Sequence:
    """The sequence in a folder, under either the images' root or the labels'."""
    if not layout.is_sequence(path):
        raise InputError(
            f"{path} is not an UnrealEgo sequence. Give a motion's folder, which holds "
            f"`{layout.IMAGES}` or `{layout.LABELS}`."
        )
    folder = layout.absolute(path)
    if layout.root_of(folder) is None:
        folder = folder.resolve()
    name = folder.relative_to(layout.root_of(folder) or folder.parent)
    return Sequence(folder, PurePosixPath(name))


def read_split(path: Path) -> Iterator[Sequence]:
    """The sequences of `train.txt`, `validation.txt` or `test.txt`. All are found beforehand."""
    found = list(layout.listed(path))
    return (Sequence(folder, name) for folder, name in found)


def _read_image(path: Path, flags: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise layout.unreadable(path, error.strerror) from error
    except cv2.error:
        image = None
    if image is None:
        raise layout.unreadable(path, "it is not a whole image")
    return image

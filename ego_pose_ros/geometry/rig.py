"""Two lenses on a helmet, and the helmet frame that they define."""

from dataclasses import dataclass

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import apply, invert, rigid, unit

SIDES = ("left", "right")
BASELINE_LIMITS = (0.01, 0.5)


class ImplausibleRigError(InputError):
    """A calibration can be read, but no helmet has its cameras so."""


@dataclass(frozen=True, eq=False)
class Rig:
    """A calibrated stereo pair. Index 0 is the camera on the wearer's left.

    The helmet frame has its origin midway between the cameras, y from the right camera to the
    left, -z along the mean optical axis, and x forward.
    """

    lenses: tuple[Lens, Lens]
    helmet_from_camera: np.ndarray  # (2, 4, 4)

    @classmethod
    def from_stereo(cls, left: Lens, right: Lens, right_from_left: np.ndarray) -> "Rig":
        """Derive the helmet frame from the transform between the two optical frames."""
        left_from_right = invert(right_from_left)
        right_centre = left_from_right[:3, 3]
        baseline = float(np.linalg.norm(right_centre))
        if not BASELINE_LIMITS[0] <= baseline <= BASELINE_LIMITS[1]:
            raise ImplausibleRigError(
                f"The cameras are {baseline:g} m apart, outside {BASELINE_LIMITS[0]} to "
                f"{BASELINE_LIMITS[1]} m. Give the translation between them in metres."
            )
        y = -right_centre / baseline
        up = -(left_from_right[:3, 2] + (0.0, 0.0, 1.0)) / 2
        up -= y * (up @ y)
        if np.linalg.norm(up) < 0.3:
            raise ImplausibleRigError(
                "The cameras face away from each other, or along the line between them. "
                "Check the transform between them: both must look down, side by side."
            )
        z = unit(up)
        helmet_from_left = invert(rigid(np.stack([np.cross(y, z), y, z], 1), right_centre / 2))
        return cls((left, right), np.stack([helmet_from_left, helmet_from_left @ left_from_right]))

    def exchanged(self) -> "Rig":
        """The same two cameras with left and right exchanged: the helmet frame turns half round."""
        return Rig.from_stereo(self.lenses[1], self.lenses[0], invert(self.right_from_left))

    @property
    def baseline(self) -> float:
        """Metres between the camera centres."""
        return float(self.helmet_from_camera[0, 1, 3] - self.helmet_from_camera[1, 1, 3])

    @property
    def right_from_left(self) -> np.ndarray:
        """The (4, 4) transform between the optical frames."""
        return invert(self.helmet_from_camera[1]) @ self.helmet_from_camera[0]

    def in_cameras(self, points: np.ndarray) -> np.ndarray:
        """Helmet-frame points (N, 3) in both optical frames, (2, N, 3)."""
        return apply(invert(self.helmet_from_camera), points)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Pixels (2, N, 2) of helmet-frame points (N, 3) in both images."""
        local = self.in_cameras(points)
        return np.stack([lens.project(local[side]) for side, lens in enumerate(self.lenses)])

    def check_images(self, left: np.ndarray, right: np.ndarray) -> None:
        """Refuse images that are not 8-bit RGB of the calibrated size, or scaled from it."""
        for side, lens, image in zip(SIDES, self.lenses, (left, right), strict=True):
            check_rgb(image, f"The {side} image")
            try:
                lens.resized(image.shape[1], image.shape[0])
            except InputError as error:
                raise InputError(f"The {side} camera: {error}") from None


def check_rgb(image: np.ndarray, name: str) -> None:
    """Refuse an image that is not 8-bit RGB."""
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise InputError(
            f"{name} is {image.dtype} of shape {image.shape}. "
            "Pass RGB as uint8 of shape (height, width, 3)."
        )

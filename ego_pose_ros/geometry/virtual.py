"""The virtual view: one fixed fisheye, aligned with the helmet frame, for every real camera.

Forward is at the top of the image, and the wearer's left on its left.
"""

from functools import cache

import cv2
import numpy as np

from ego_pose_ros.geometry.lens import Lens, angle_from_axis
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.records import DEPTH_SIZE

HELMET_FROM_VIEW = np.array([[0.0, -1.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, -1.0]])
VIEW_ANGLE = float(np.radians(95))
DEPTH_ANGLE = float(np.radians(85))


@cache
def virtual_lens(size: int) -> Lens:
    """The virtual fisheye at `size` pixels square. It magnifies the centre, where the feet are."""
    distortion = (-0.1, 0.0, 0.0, 0.0)
    focal = size / 2 / (VIEW_ANGLE * (1 + distortion[0] * VIEW_ANGLE**2))
    return Lens(size, size, focal, focal, (size - 1) / 2, (size - 1) / 2, distortion)


def camera_centres(baseline: float) -> np.ndarray:
    """The left and right camera centres in the helmet frame, (2, 3)."""
    return np.array([[0.0, baseline / 2, 0.0], [0.0, -baseline / 2, 0.0]])


def virtual_rig(baseline: float, size: int) -> Rig:
    """Two parallel virtual fisheyes at the real cameras' centres."""
    rotations = np.stack([HELMET_FROM_VIEW] * 2)
    return Rig((virtual_lens(size),) * 2, rigid(rotations, camera_centres(baseline)))


@cache
def depth_rays(size: int = DEPTH_SIZE) -> np.ndarray:
    """Helmet-frame unit rays of a depth image, (size, size, 3); NaN past 85 degrees. Read-only."""
    rays = (virtual_lens(size).rays(DEPTH_ANGLE) @ HELMET_FROM_VIEW.T).astype(np.float32)
    rays.flags.writeable = False
    return rays


def to_view(directions: np.ndarray) -> np.ndarray:
    """Where helmet-frame directions (..., 3) fall in the view, (..., 2).

    These view coordinates run from -1 to 1 across the image, whatever its size. Directions
    outside the view land on its rim.
    """
    local = directions @ HELMET_FROM_VIEW
    lens = virtual_lens(2)
    radius = lens.fx * lens.radius(np.minimum(angle_from_axis(local), VIEW_ANGLE))
    sideways = np.maximum(np.hypot(local[..., 0], local[..., 1]), 1e-12)
    return local[..., :2] * (radius / sideways)[..., None]


def from_view(coordinates: np.ndarray) -> np.ndarray:
    """Helmet-frame unit rays (..., 3) of view coordinates (..., 2)."""
    radius = np.linalg.norm(coordinates, axis=-1, keepdims=True)
    return virtual_lens(2).unproject(coordinates / np.maximum(radius, 1) + 0.5) @ HELMET_FROM_VIEW.T


def halvings(lens: Lens, pixels_per_radian: float) -> int:
    """How often a lens's images can be halved and keep about that much detail."""
    return max(0, int(np.log2(lens.fx / pixels_per_radian) + 0.25))


def sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """An image at float32 `pixels` (h, w, 2), interpolated; 0 outside it."""
    if image.shape[2:] == (3,):  # OpenCV samples four channels twice as fast as three
        padded = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        return cv2.cvtColor(sample(padded, pixels), cv2.COLOR_RGBA2RGB)
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR)


class Resampler:
    """Redraws one camera's images, at any scale, along a fixed grid of helmet-frame rays."""

    def __init__(self, rig: Rig, side: int, rays: np.ndarray, pixels_per_radian: float) -> None:
        self._lens, self._detail = rig.lenses[side], pixels_per_radian
        self._pixels = self._lens.project(rays @ rig.helmet_from_camera[side, :3, :3])
        self.covered = self._lens.contains(self._pixels)
        self._shape: tuple[int, ...] = ()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The image on the grid, black where the camera does not see."""
        if image.shape[:2] != self._shape:
            self._prepare(*image.shape[:2])
        # Halve a much sharper source first, or sampling it would alias.
        for _ in range(self._halvings):
            even = image[: image.shape[0] & ~1, : image.shape[1] & ~1]
            image = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return sample(image, self._map)

    def _prepare(self, height: int, width: int) -> None:
        self._halvings = halvings(self._lens.resized(width, height), self._detail)
        scale = np.array([width / self._lens.width, height / self._lens.height]) / 2**self._halvings
        pixels = (self._pixels + 0.5) * scale - 0.5
        self._map = np.where(self.covered[..., None], pixels, -9).astype(np.float32)
        self._shape = (height, width)


def view_lookup(directions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of helmet-frame directions (..., 3) in a view of `size` pixels."""
    pixels = np.clip(((to_view(directions) + 1) * size / 2).astype(int), 0, size - 1)
    return pixels[..., 1], pixels[..., 0]


def view_resamplers(rig: Rig, size: int) -> list[Resampler]:
    """The resamplers from the left and right cameras into the virtual view."""
    lens = virtual_lens(size)
    rays = lens.rays(VIEW_ANGLE) @ HELMET_FROM_VIEW.T
    return [Resampler(rig, side, rays, lens.fx) for side in range(2)]

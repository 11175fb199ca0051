"""The fisheye lens model, valid beyond 90 degrees from the axis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ego_pose_ros.errors import InputError

MIN_IMAGE_SIDE, MAX_IMAGE_SIDE = 32, 8192


@dataclass(frozen=True)
class Lens:
    """A Kannala-Brandt fisheye, which ROS and Kalibr call `equidistant`.

    Pixels are (column, row), with the centre of the first pixel at (0, 0). Rays are in the optical
    frame: x right, y down, z along the view.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)

    def radius(self, angle: np.ndarray) -> np.ndarray:
        """Distance from the image centre, in focal lengths, of rays at `angle` from the axis."""
        k1, k2, k3, k4 = self.distortion
        square = angle * angle
        return angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Angles and their radii, as far as the polynomial rises and so has an inverse."""
        angles = np.linspace(0.0, np.pi, 8192)
        radii = self.radius(angles)
        rising = np.logical_and.accumulate(np.diff(radii, prepend=-1.0) > 0)
        return angles[rising], radii[rising]

    @property
    def max_angle(self) -> float:
        """The widest angle from the axis, in radians, that the model can describe."""
        return float(self._profile[0][-1])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) of points (..., 3); NaN past `max_angle`. They may miss the image."""
        angle = angle_from_axis(points)
        radius = np.where(angle <= self.max_angle, self.radius(angle), np.nan)
        scale = radius / np.maximum(np.hypot(points[..., 0], points[..., 1]), 1e-12)
        return points[..., :2] * scale[..., None] * (self.fx, self.fy) + (self.cx, self.cy)

    def unproject(self, pixels: np.ndarray) -> np.ndarray:
        """Unit rays (..., 3) through pixels (..., 2); NaN past `max_angle`."""
        plane = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        radius = np.hypot(plane[..., 0], plane[..., 1])
        angles, radii = self._profile
        angle = np.interp(radius, radii, angles, right=np.nan)
        sideways = plane * (np.sin(angle) / np.maximum(radius, 1e-12))[..., None]
        return np.concatenate([sideways, np.cos(angle)[..., None]], axis=-1)

    def rays(self, max_angle: float = np.pi) -> np.ndarray:
        """The unit ray of every pixel, (height, width, 3); NaN past `max_angle` radians."""
        columns, rows = np.meshgrid(np.arange(self.width), np.arange(self.height))
        rays = self.unproject(np.stack([columns, rows], axis=-1).astype(float))
        return np.where(rays[..., 2:] >= np.cos(max_angle), rays, np.nan)

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """Whether pixels (..., 2) lie on the image."""
        inside = (pixels >= -0.5) & (pixels <= (self.width - 0.5, self.height - 0.5))
        return inside[..., 0] & inside[..., 1]

    def scaled(self, factor: float) -> "Lens":
        """The same lens for an image resized by `factor`."""
        return self._stretched(int(self.width * factor), int(self.height * factor), factor, factor)

    def resized(self, width: int, height: int) -> "Lens":
        """The same lens for the whole image at another size. Another shape is refused."""
        if not MIN_IMAGE_SIDE <= min(width, height) <= max(width, height) <= MAX_IMAGE_SIDE:
            raise InputError(
                f"The image is {width}x{height}. "
                f"Give one of {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE} pixels a side."
            )
        across, down = width / self.width, height / self.height
        # Either side may have been rounded to a whole or an even pixel.
        if abs(across - down) > 1 / self.width + 1 / self.height:
            raise InputError(
                f"The image is {width}x{height}, but the calibration is for "
                f"{self.width}x{self.height}, which is another shape. Give the whole image, not "
                "cropped or turned, or calibrate the camera at this size."
            )
        return self.stretched(width, height)

    def stretched(self, width: int, height: int) -> "Lens":
        """The same lens for the whole image at any other width and height."""
        return self._stretched(width, height, width / self.width, height / self.height)

    def _stretched(self, width: int, height: int, across: float, down: float) -> "Lens":
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * across,
            fy=self.fy * down,
            cx=(self.cx + 0.5) * across - 0.5,
            cy=(self.cy + 0.5) * down - 0.5,
        )


def angle_from_axis(points: np.ndarray) -> np.ndarray:
    """Radians between the optical axis and points (..., 3) of the optical frame."""
    return np.arctan2(np.hypot(points[..., 0], points[..., 1]), points[..., 2])

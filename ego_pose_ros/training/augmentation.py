"""Turns a rendered view into one from another rig, another camera and another wardrobe."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import MIRRORED
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, VIEW_ANGLE, to_view, virtual_lens
from ego_pose_ros.simulation.appearance import Slot

_RECOLOURED = ((Slot.TOP, Slot.TOP), (Slot.BOTTOM, Slot.BOTTOM), (Slot.SHOES, Slot.SOCKS))
_SCENE = (Slot.FLOOR, Slot.OTHER_SKIN - 1)


@dataclass(frozen=True)
class Remount:
    """A turn of the cameras, in whole degrees, and a swap of left and right."""

    roll: int = 0
    pitch: int = 0
    yaw: int = 0
    mirror: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Remount":
        """One of few enough choices that their pixel maps can be kept."""
        roll, pitch, yaw = (rng.integers((-1, -3, -2), (2, 4, 3)) * (3, 2, 3)).tolist()
        return cls(roll, pitch, yaw, bool(rng.integers(2)))

    @classmethod
    def of_pair(cls, rng: np.random.Generator | None) -> "Remount":
        """A turn about the line through both cameras, which alone leaves them a parallel pair."""
        return cls(pitch=cls.random(rng).pitch if rng else 0)

    @property
    def matrix(self) -> np.ndarray:
        """`new_from_old` for helmet-frame vectors, (3, 3). A mirror makes it improper."""
        turn = Rotation.from_euler("xyz", (self.roll, self.pitch, self.yaw), degrees=True)
        return turn.as_matrix() * (1, -1 if self.mirror else 1, 1)

    @property
    def joint_order(self) -> np.ndarray:
        """For each joint, the one that it was before."""
        return MIRRORED if self.mirror else np.arange(len(MIRRORED))

    def redraw(
        self, image: np.ndarray, size: int, interpolation: int = cv2.INTER_LINEAR
    ) -> np.ndarray:
        """An image of the virtual view as the remounted camera sees it, `size` pixels square."""
        return cv2.remap(image, _pixel_map(self, len(image), size), None, interpolation)


@cache
def _pixel_map(remount: Remount, source_size: int, size: int) -> np.ndarray:
    rays = virtual_lens(size).rays(VIEW_ANGLE) @ HELMET_FROM_VIEW.T
    pixels = virtual_lens(source_size).project(rays @ remount.matrix @ HELMET_FROM_VIEW)
    return np.nan_to_num(pixels, nan=-9).astype(np.float32)


def random_aperture(rng: np.random.Generator, size: int) -> np.ndarray:
    """The uint8 mask of what a lens of 150 to 200 degrees, sometimes cropped, shows."""
    half_angle = np.radians(rng.triangular(75, 86, 100))
    radius = abs(to_view(np.array([np.sin(half_angle), 0, -np.cos(half_angle)]))[1])
    aperture = np.zeros((size, size), np.uint8)
    centre = np.rint(rng.normal(size / 2, 1, 2)).astype(int).tolist()
    cv2.circle(aperture, centre, int(radius * size / 2), 255, cv2.FILLED)
    if rng.random() < 0.15:
        rows = aperture if rng.random() < 0.7 else aperture.T
        cut = rng.integers(4, size // 8)
        rows[:cut] = rows[-cut:] = 0
    return aperture


def recolour(image: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> None:
    """Give each garment and the room new colours, in place, keeping their shading."""
    for first, last in (*_RECOLOURED, _SCENE):
        if rng.random() < (0.25 if (first, last) == _SCENE else 0.7):
            grey = rng.random() ** 2
            mixing = (1 - grey) * np.eye(3)[rng.permutation(3)] + grey / 3
            mixing *= np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.15, (3, 1)))
            cv2.copyTo(cv2.transform(image, mixing), cv2.inRange(slots, first, last), image)


def degrade(image: np.ndarray, aperture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pass an image through a random camera: rim, vignette, blur, colour, noise and JPEG."""
    size, rim = len(image), cv2.blur(aperture, (int(rng.choice([1, 3, 9])),) * 2)
    light = rim * (1 - 0.6 * rng.random() ** 2 * _off_centre(size))
    image = cv2.multiply(image, cv2.merge([light.astype(np.uint8)] * 3), scale=1 / 255)
    if rng.random() < 0.6:
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.35, 0.8))
    if rng.random() < 0.1:
        streak = np.zeros((5, 5), np.float32)
        x, y = rng.integers(0, 5, 2).tolist()
        cv2.line(streak, (x, y), (4 - x, 4 - y), 1)
        image = cv2.filter2D(image, -1, streak / streak.sum())
    saturation = 0 if rng.random() < 0.07 else rng.uniform(0.6, 1.15)
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(-0.08, 0.18))
    gain = np.exp(rng.normal(0.03, 0.18) + rng.normal(0, 0.03, 3))
    curve = np.clip(255 * gain * levels + rng.uniform(0, 14), 0, 255).astype(np.uint8)
    image = cv2.LUT(image, curve[:, None])
    top, left = rng.integers(size, size=2)
    noise = _noise(size)[top : top + size, left : left + size]
    strength = 0.35 * rng.random() ** 3
    image = cv2.addWeighted(image, 1, noise, strength, -128 * strength)
    if rng.random() < 0.15:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95)))
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return image


@cache
def _off_centre(size: int) -> np.ndarray:
    squares = np.linspace(-1, 1, size, dtype=np.float32) ** 2
    return np.minimum(squares + squares[:, None], 1)


@cache
def _noise(size: int) -> np.ndarray:
    noise = np.random.default_rng(0).normal(128.5, 25, (2 * size, 2 * size, 3))
    return noise.clip(0, 255).astype(np.uint8)

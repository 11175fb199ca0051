"""The fisheye models of other tools, each turned into the one `Lens` by a checked fit."""

from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import polynomial
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.lens import MAX_IMAGE_SIDE, MIN_IMAGE_SIDE, Lens
from ego_pose_ros.geometry.transforms import rigid, unit

MAX_FIT_DEGREES = 0.2
# Beyond the rim of a 200-degree lens, the widest that the networks know.
_WIDEST = np.radians(105)
_ANGLES = np.linspace(0, _WIDEST, 421)[1:]
# Past the rim, a model was never measured. It only keeps the fit tame in the image's corners.
_CORNER_WEIGHT = 0.02


@dataclass(frozen=True)
class Camera:
    """A lens, and the roll that takes the file's optical frame to the lens's."""

    lens: Lens
    lens_from_file: np.ndarray = field(default_factory=lambda: np.eye(4))


def equidistant(size: np.ndarray, intrinsics: np.ndarray, distortion: np.ndarray) -> Camera:
    """Kannala-Brandt with fx, fy, cx, cy and k1 to k4, which needs no fit."""
    _check(size, intrinsics)
    fx, fy, cx, cy = intrinsics.tolist()
    return Camera(Lens(int(size[0]), int(size[1]), fx, fy, cx, cy, tuple(distortion.tolist())))


def double_sphere(size: np.ndarray, intrinsics: np.ndarray, xi: float, alpha: float) -> Camera:
    """The double-sphere model of Usenko, Demmel and Cremers."""
    if abs(xi) > 1:
        raise InputError(f"The lens's xi is {xi:g}, outside -1 to 1. Check the values' order.")
    return _unified(size, intrinsics, xi + np.cos(_ANGLES), alpha, 1.0)


def extended_unified(size: np.ndarray, intrinsics: np.ndarray, alpha: float, beta: float) -> Camera:
    """The EUCM of Khomutenko, Garcia and Martinet."""
    if beta <= 0:
        raise InputError(f"The lens's beta is {beta:g}, not above 0. Check the values' order.")
    return _unified(size, intrinsics, np.cos(_ANGLES), alpha, beta)


def scaramuzza(
    size: np.ndarray, centre: np.ndarray, stretch: np.ndarray, terms: np.ndarray, rim: float | None
) -> Camera:
    """Scaramuzza's model, with everything in (column, row) order.

    The pixel `centre + stretch @ (u, v)` has the ray (u, v, z), where z is the polynomial of
    hypot(u, v) with `terms`, constant first. `rim` is the image circle's radius, if known.
    """
    if not 2 <= len(terms) <= 20 or terms[0] <= 1:
        raise InputError(
            "The lens's polynomial must have 2 to 20 terms and start with the focal length, "
            "with the sign that its tool gives it. Copy it whole."
        )
    if np.abs(stretch - np.eye(2)).max() > 0.5:
        raise InputError("The lens's affine terms c, d, e must be near 1, 0, 0. Check their order.")
    _check(size, np.array([terms[0], terms[0], *centre]))
    radii = np.linspace(0, np.hypot(*size), 1000)[1:]
    angles = np.arctan2(radii, polynomial.polyval(radii, terms))
    return _fit(size, centre, stretch, angles, radii, rim)


def _unified(
    size: np.ndarray, intrinsics: np.ndarray, z: np.ndarray, alpha: float, beta: float
) -> Camera:
    _check(size, intrinsics)
    if not 0 <= alpha <= 1:
        raise InputError(f"The lens's alpha is {alpha:g}, outside 0 to 1. Check the values' order.")
    sideways = np.sin(_ANGLES)
    divisor = alpha * np.sqrt(beta * sideways**2 + z**2) + (1 - alpha) * z
    radii = intrinsics[0] * sideways / np.maximum(divisor, 1e-9)
    stretch = np.diag([1, intrinsics[1] / intrinsics[0]])
    return _fit(size, intrinsics[2:], stretch, _ANGLES, radii, None)


def _fit(
    size: np.ndarray,
    centre: np.ndarray,
    stretch: np.ndarray,
    angles: np.ndarray,
    radii: np.ndarray,
    rim: float | None,
) -> Camera:
    """The nearest `Lens` to one that draws rays at `angles` at `radii` pixels, then stretches."""
    # As a model nears the angle where it folds back, it squeezes many degrees into one pixel.
    steps = np.diff(angles, prepend=0), np.diff(radii, prepend=0)
    usable = (steps[0] > 0) & (steps[1] > 0.2 * steps[0] * radii[0] / angles[0])
    corner = np.hypot(*np.maximum(centre, size - centre))
    usable = np.logical_and.accumulate(usable & (angles <= _WIDEST) & (radii <= corner))
    angles, radii = angles[usable], radii[usable]
    inside = radii <= (rim or size.max() / 2)
    if inside.sum() < 20:
        raise InputError("The lens's model covers almost none of the image. Calibrate it again.")

    # Weighted so that the error in angle is least.
    weights = np.where(inside, 1, _CORNER_WEIGHT) * np.gradient(angles, radii)
    powers = angles[:, None] ** np.arange(1, 10, 2)
    terms = np.linalg.lstsq(powers * weights[:, None], radii * weights, rcond=None)[0]
    # A `Lens` has no skew, but the part of the stretch that is a roll can turn the frame instead.
    roll = Rotation.from_euler("z", np.arctan2(stretch[1, 0] - stretch[0, 1], np.trace(stretch)))
    focals = terms[0] * np.diag(stretch @ roll.as_matrix()[:2, :2].T)
    lens = equidistant(size, np.concatenate([focals, centre]), terms[1:] / terms[0]).lens

    around = np.linspace(0, 2 * np.pi, 16, endpoint=False).repeat(inside.sum())
    angles, radii = np.tile(angles[inside], 16), np.tile(radii[inside], 16)
    outward = np.stack([np.cos(around), np.sin(around)], axis=-1)
    rays = roll.apply(np.column_stack([outward * np.sin(angles)[:, None], np.cos(angles)]))
    fitted = np.nan_to_num(lens.unproject(centre + (outward * radii[:, None]) @ stretch.T))
    error = np.degrees(np.arccos(np.clip((unit(fitted) * rays).sum(axis=-1).min(), -1, 1)))
    if error > MAX_FIT_DEGREES:
        raise InputError(
            f"The nearest equidistant lens is {error:.2f} degrees off this one, over the limit of "
            f"{MAX_FIT_DEGREES}. Calibrate with the equidistant model, or with the board out to "
            "the rim of the image."
        )
    return Camera(lens, rigid(roll.as_matrix()))


def _check(size: np.ndarray, intrinsics: np.ndarray) -> None:
    if not ((size >= MIN_IMAGE_SIDE) & (size <= MAX_IMAGE_SIDE) & (size % 1 == 0)).all():
        raise InputError(
            f"The image size is {size[0]:g}x{size[1]:g}. "
            f"Give whole pixels, {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE}."
        )
    if intrinsics[:2].min() <= 1 or not ((intrinsics[2:] > 0) & (intrinsics[2:] < size)).all():
        values = ", ".join(f"{value:g}" for value in intrinsics)
        raise InputError(
            f"The intrinsics fx, fy, cx, cy are {values}. Give them in pixels, with the centre on "
            f"the {size[0]:g}x{size[1]:g} image."
        )

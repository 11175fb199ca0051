"""The range of a few points, from where the patch around each shows in the other view."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ego_pose_ros.geometry.virtual import to_view

STEP = 0.0125  # radians between samples: a pixel of the default model's view
HALF, DISPARITIES = 6, 36
_ROWS, _COLUMNS = np.arange(-HALF, HALF + 1), np.arange(-HALF, HALF + DISPARITIES)
CENTRED_SPREAD = 50
_CENTRED = np.exp(-(_ROWS[:, None] ** 2 + _ROWS**2) / CENTRED_SPREAD).astype(np.float32)
LIKE_LEVELS, NOISE_VARIANCE = 20, 9
# What a match loses in correlation, for each square of its distance from the guess in log range.
PULL = 1.5
_OUTWARD = np.array([1, -1])[:, None, None]


def patch_range(
    views: np.ndarray, rays: np.ndarray, log_range: np.ndarray, baseline: float
) -> np.ndarray:
    """A correction to each guessed `log_range` (2, N), and its match's correlation: (2, N, 2).

    `views` are both virtual views, and `rays` (2, N, 3) the points' directions in each.
    """
    lean = np.arcsin(rays[..., 1:2].clip(-1, 1))
    turn = np.arctan2(rays[..., :1], -rays[..., 2:])
    correlation = _correlation(*_strips(views, turn, lean))

    def correction(disparity: np.ndarray) -> np.ndarray:
        angle = STEP * np.maximum(disparity, 0.3)
        across = np.cos(lean + _OUTWARD * angle).clip(0.05)
        return np.log(baseline * across / np.sin(angle)) - log_range[..., None]  # the law of sines

    score = correlation - PULL * correction(np.arange(DISPARITIES)) ** 2
    best = score.argmax(-1, keepdims=True).clip(1, DISPARITIES - 2)
    before, peak, after = (np.take_along_axis(correlation, best + k, -1) for k in (-1, 0, 1))
    between = (after - before) / 2 / np.maximum(2 * peak - before - after, 1e-3)
    return np.concatenate([correction(best + between.clip(-0.5, 0.5)), peak], -1, dtype=np.float32)


def _strips(views: np.ndarray, turn: np.ndarray, lean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's patch, and the other view's strip along its epipolar line: (2, N, h, w, 3)."""
    turns = (turn + STEP * _ROWS / np.cos(lean).clip(0.3)).astype(np.float32)[..., None]
    leans = (lean + STEP * _COLUMNS * _OUTWARD).astype(np.float32)[..., None, :]
    parts = np.sin(turns) * np.cos(leans), np.sin(leans), -np.cos(turns) * np.cos(leans)
    pixels = (to_view(np.stack(np.broadcast_arrays(*parts), -1)) + 1) * views.shape[1] / 2 - 0.5
    maps = pixels.astype(np.float32).reshape(2, -1, len(_COLUMNS), 2)
    own, other = (
        np.array(
            [cv2.remap(v, m, None, cv2.INTER_LINEAR) for v, m in zip(pair, maps, strict=True)],
            np.float32,
        ).reshape(*pixels.shape[:-1], 3)
        for pair in (views, views[::-1])
    )
    return own[..., : len(_ROWS), :], other


def _correlation(patches: np.ndarray, strips: np.ndarray) -> np.ndarray:
    """At each disparity. Pixels unlike the patch's middle are mostly background, and count less."""
    middle = patches[..., HALF - 1 : HALF + 2, HALF - 1 : HALF + 2, :].mean((2, 3), keepdims=True)
    patches, strips = patches - middle, strips - middle
    weights = _CENTRED * np.exp(-np.abs(patches).mean(-1) / LIKE_LEVELS)
    weights = (weights / weights.sum((2, 3), keepdims=True)).reshape(2, -1, 1, 1, _CENTRED.size)
    # The patch itself is one more window, so that its moments come with the others'.
    windows = sliding_window_view(np.moveaxis(strips, -1, 2), _CENTRED.shape, (3, 4))[:, :, :, 0]
    windows = np.concatenate([np.moveaxis(patches, -1, 2)[:, :, :, None], windows], 3)
    windows = windows.reshape(*windows.shape[:4], -1)
    windows = windows - windows @ weights.swapaxes(3, 4)
    covariance = (windows @ (weights * windows[..., :1, :]).swapaxes(3, 4)).sum((2, 4))
    variance = (windows**2 @ weights.swapaxes(3, 4)).sum((2, 4)) + NOISE_VARIANCE
    return covariance[..., 1:] / np.sqrt(variance[..., 1:] * variance[..., :1])

"""What a camera does to a rendered image: motion blur, soft optics and noise."""

import cv2
import numpy as np

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import advance, apply

EXPOSURE_SECONDS = 0.008
_NOISE_LEVELS = 3.0
_MAX_TAPS = 9


def expose(
    image: np.ndarray, points: np.ndarray, lens: Lens, twist: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The uint8 picture of a camera that moves at `twist` while its shutter is open.

    `points` (H, W, 3) are what the pixels show, in the optical frame; NaN where nothing moves.
    """
    sparse = points[2::4, 2::4]
    half_way = advance(twist, EXPOSURE_SECONDS / 2)
    flow = np.nan_to_num(lens.project(apply(half_way, sparse)) - lens.project(sparse))
    taps = int(min(_MAX_TAPS, 2 * np.percentile(np.abs(flow), 95) + 2))
    flow = cv2.resize(flow.astype(np.float32), (lens.width, lens.height))
    blurred = _NOISE_LEVELS * taps * rng.standard_normal(image.shape, np.float32)
    image = cv2.GaussianBlur(image, (3, 3), 0.6)
    for share in ((2 * np.arange(taps) + 1) / taps - 1).tolist():
        blurred += cv2.remap(image, share * flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    return np.clip(blurred / taps + 0.5, 0, 255).astype(np.uint8)

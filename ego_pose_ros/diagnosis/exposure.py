"""Whether the pictures are too dark, too bright, or unlike each other."""

import numpy as np

from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.recent import Recent
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.virtual import virtual_lens

# A few hundred pixels, well inside the image circle.
_GRID, _ANGLE = 32, np.radians(70)
_LUMA = np.array([0.299, 0.587, 0.114])
# The pose error rises by half when the highlights are at 25, or 65% of the picture is clipped.
_MIN_HIGHLIGHTS, _CLIPPED, _MAX_CLIPPED = 40, 245, 0.4
_MAX_RATIO = 1.8
_MIN_SAMPLES = 3


class Exposure:
    """Judges the median of the last `memory` seconds."""

    def __init__(self, rig: Rig, memory: float) -> None:
        self._spots = [_spots(lens) for lens in rig.lenses]
        self._samples = [Recent(memory), Recent(memory)]

    def add(self, now: float, left: np.ndarray, right: np.ndarray) -> None:
        """Measure two RGB images, at any scale. The black that stands for a dead camera is not."""
        for image, spots, samples in zip((left, right), self._spots, self._samples, strict=True):
            rows, columns = (spots * image.shape[:2]).astype(int).T
            grey = np.sort(image[rows, columns] @ _LUMA)
            if grey[-1] > 0:
                samples.add(now, (grey[-len(grey) // 20], (grey >= _CLIPPED).mean(), grey.mean()))

    def findings(self) -> list[Finding]:
        """The faults of the exposure."""
        found, means = [], []
        for side, samples in zip(SIDES, self._samples, strict=True):
            if len(samples) < _MIN_SAMPLES:
                continue
            highlights, clipped, mean = np.median(samples.values(), axis=0)
            means.append(mean)
            if highlights < _MIN_HIGHLIGHTS:
                fault = f"The {side} picture is too dark: its highlights are {highlights:.0f}/255."
                found.append(Finding("underexposed", fault))
            elif clipped > _MAX_CLIPPED:
                fault = f"The {side} picture is too bright: {clipped:.0%} of it is pure white."
                found.append(Finding("overexposed", fault))
        if not found and means and (ratio := max(means) / min(means)) > _MAX_RATIO:
            brighter = SIDES[int(np.argmax(means))]
            fault = f"The {brighter} picture is {ratio:.1f} times as bright as the other."
            found.append(Finding("uneven_exposure", fault))
        return found


def _spots(lens: Lens) -> np.ndarray:
    """Rows and columns (N, 2), as shares of the image's height and width."""
    pixels = lens.project(virtual_lens(_GRID).rays(_ANGLE).reshape(-1, 3))
    shares = (pixels[lens.contains(pixels)] + 0.5) / (lens.width, lens.height)
    return np.minimum(shares[:, ::-1], 1 - 1e-9)

"""What training needs of a clip, whether it was simulated or comes from a data set."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from ego_pose_ros.geometry.virtual import camera_centres
from ego_pose_ros.simulation.clips import Clip, read_view


@dataclass(frozen=True)
class ClipView:
    """One camera's virtual view of one frame, with the detector's targets."""

    image: np.ndarray  # (256, 256, 3) RGB
    slots: np.ndarray  # (256, 256) of `Slot`; 0 outside the lens
    offsets: np.ndarray  # (22, 3) the joints from this camera's centre, in the helmet's axes
    unobstructed: np.ndarray  # (22,) bool
    worn: bool
    # If not, `slots` only outlines the lens and `unobstructed` is a placeholder.
    segmented: bool


@dataclass(frozen=True)
class ClipLabels(Clip):
    """A clip's labels, and which of them are known."""

    mapped: bool  # if not, `map_from_helmet` is a placeholder, and there is no floor or path


class ClipSource(Protocol):
    """A clip that is read when it is asked for. As text, it says which clip it is."""

    def labels(self) -> ClipLabels:
        """Of all its frames."""

    def view(self, frame: int, side: int) -> ClipView:
        """Of one of its frames."""


@dataclass(frozen=True)
class SimulatedClip:
    """One entry of `simulation.clips.read_clips`, in which everything is known."""

    path: Path
    clip: Clip = field(repr=False)

    def labels(self) -> ClipLabels:
        """Of all its frames."""
        return ClipLabels(**vars(self.clip), mapped=True)

    def view(self, frame: int, side: int) -> ClipView:
        """Of one of its frames."""
        clip = self.clip
        return ClipView(
            *read_view(self.path, frame, side),
            offsets=clip.positions[frame] - camera_centres(float(clip.baseline))[side],
            unobstructed=clip.unobstructed[frame, side],
            worn=bool(clip.worn),
            segmented=True,
        )

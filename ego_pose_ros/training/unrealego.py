"""A split of an UnrealEgo set as training clips, read from disk when they are asked for."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ego_pose_ros.geometry.derived_joints import complete
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT_COUNT
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.geometry.virtual import Resampler, depth_rays, view_resamplers
from ego_pose_ros.recordings.unrealego import Sequence, read_split
from ego_pose_ros.recordings.unrealego.layout import unreadable
from ego_pose_ros.records import DEPTH_LAG_FRAMES, LIFTER_DEPTH_SIZE
from ego_pose_ros.simulation.appearance import Slot
from ego_pose_ros.simulation.clips import CLIP_FRAMES, CLIP_SIZE, labelled_frames
from ego_pose_ros.training.clip_sources import ClipLabels, ClipView

_OFFSETS = labelled_frames(CLIP_FRAMES) - labelled_frames(1)
_STRIDE = int(_OFFSETS[1])
# A depth image is usable if this share of enough pixels that face the floor agree on its scale.
_FLOOR_PIXELS, _FLOOR_SHARE, _FLOOR_TOLERANCE = 20, 0.6, 0.04


@dataclass(frozen=True, slots=True)
class UnrealEgoClip:
    """Eight frames of a sequence, three apart. Those before its first repeat the first."""

    sequence: Sequence
    start: int

    @property
    def numbers(self) -> np.ndarray:
        """The frames' numbers in the sequence."""
        return np.maximum(self.start + _OFFSETS, self.sequence.numbers[0])

    def labels(self) -> ClipLabels:
        """Of all its frames."""
        earlier = self.numbers[:, None] - (0, DEPTH_LAG_FRAMES, DEPTH_LAG_FRAMES + 1)
        needed, rows = np.unique(np.maximum(earlier, self.sequence.numbers[0]), return_inverse=True)
        labels, rows = self.sequence.labels(needed.tolist()), rows.reshape(earlier.shape)
        positions = self._completed(labels.positions[rows[:, 0]])
        poses, rig = labels.map_from_helmet[rows], self.sequence.rig()
        ranges = [
            scene_range(rig, self.sequence.depth(number), floor)
            for number, floor in zip(self.numbers.tolist(), poses[:, 0, 2], strict=True)
        ]
        if mapped := bool(np.isfinite(poses).all()):
            poses[..., :2, 3] -= poses[0, 0, :2, 3].copy()  # a game level's origin may be far away
        else:
            poses[:] = np.eye(4)
        return ClipLabels(
            baseline=np.array(rig.baseline),
            worn=np.array(True),
            positions=positions.astype(np.float32),
            map_from_helmet=poses,
            scene_range=np.array(ranges, np.float16),
            unobstructed=np.ones((CLIP_FRAMES, 2, JOINT_COUNT), bool),
            mapped=mapped,
        )

    def view(self, frame: int, side: int) -> ClipView:
        """Of one of its frames."""
        number, rig = int(self.numbers[frame]), self.sequence.rig()
        positions = self._completed(self.sequence.labels([number]).positions)
        # Rounded, so that sequences whose fitted rigs differ only by noise share their pixel maps.
        axes = tuple(rig.helmet_from_camera[:, :3, :3].round(4).flat)
        resampler = _resamplers(rig.lenses, axes)[side]
        return ClipView(
            image=resampler(self.sequence.image(number, side)),
            slots=np.where(resampler.covered, Slot.WALL, Slot.NOTHING).astype(np.uint8),
            offsets=positions[0] - rig.helmet_from_camera[side, :3, 3],
            unobstructed=np.ones(JOINT_COUNT, bool),
            worn=True,
            segmented=False,
        )

    def _completed(self, positions: np.ndarray) -> np.ndarray:
        filled = complete(positions)
        if not np.isfinite(filled).all():
            where = f"frames {self.numbers[0]} to {self.numbers[-1]}"
            raise unreadable(self.sequence.path, f"a joint is NaN in the labels of {where}")
        return filled


def read_split_clips(split: Path) -> list[UnrealEgoClip]:
    """Clips that hold every frame of a split. Only folders are listed, to find missing files."""
    clips = []
    span = _STRIDE * CLIP_FRAMES
    for sequence in tqdm(read_split(split), desc="Listing", unit="sequence", disable=None, delay=1):
        sequence.check_complete()
        first, end = sequence.numbers.start, sequence.numbers.stop
        for block in range(first, end, span):
            start = min(block, end - span)
            clips += [UnrealEgoClip(sequence, start + phase) for phase in range(_STRIDE)]
    clips[0].view(0, 0)  # a missing calibration is refused now, not in a loader's process
    return clips


def scene_range(
    rig: Rig, depth: tuple[np.ndarray, np.ndarray] | None, floor: np.ndarray
) -> np.ndarray:
    """Metres (2, h, w) along `depth_rays` from Metashape's grey levels; NaN where unknown.

    Neither their scale nor whether they hold range or z is published. The labelled floor decides
    both, and a frame whose floor fits neither is left unknown.
    """
    rays = depth_rays(LIFTER_DEPTH_SIZE)
    ranges = np.full((2, *rays.shape[:2]), np.nan)
    if depth is None:
        return ranges
    local = rays @ rig.helmet_from_camera[:, None, :3, :3]
    levels = ranges.copy()
    for side, (lens, grey, mask) in enumerate(zip(rig.lenses, *depth, strict=True)):
        lens = lens.stretched(*grey.shape[::-1])
        pixels = lens.project(local[side])
        inside = lens.contains(pixels)
        columns, rows = np.minimum(np.rint(pixels[inside]), np.array(grey.shape[::-1]) - 1).T
        known = np.where((mask > 127) & (grey > 0) & (grey < 255), grey, np.nan)
        levels[side][inside] = known[rows.astype(int), columns.astype(int)]

    steepness = -(rays @ floor[:3])
    heights = rig.helmet_from_camera[:, :, 3] @ floor
    to_floor = heights[:, None, None] / np.where(steepness > 0.5, steepness, np.nan)
    best = _FLOOR_SHARE
    for unscaled in (levels, levels / np.where(local[..., 2] > 0.1, local[..., 2], np.nan)):
        scales = (to_floor / unscaled)[to_floor / unscaled > 0]
        if len(scales) >= _FLOOR_PIXELS:
            scale = np.median(scales)
            if (share := np.mean(np.abs(scales / scale - 1) < _FLOOR_TOLERANCE)) >= best:
                best, ranges = share, scale * unscaled
    return ranges


@lru_cache(16)
def _resamplers(lenses: tuple[Lens, Lens], axes: tuple[float, ...]) -> list[Resampler]:
    return view_resamplers(Rig(lenses, rigid(np.reshape(axes, (2, 3, 3)))), CLIP_SIZE)

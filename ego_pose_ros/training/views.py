"""The detector's examples: single views of rendered clips."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import Dataset

from ego_pose_ros.geometry.virtual import camera_centres, to_view, view_lookup
from ego_pose_ros.networks.detector import VIEW_SIZE
from ego_pose_ros.simulation.appearance import is_wearer
from ego_pose_ros.simulation.clips import CLIP_FRAMES, Clip, read_view
from ego_pose_ros.training.augmentation import Remount, degrade, random_aperture, recolour

_OTHER_WAY_SHARE = 0.08


class Views(Dataset[dict[str, np.ndarray]]):
    """Every view of the clips. Example `len(self) * k + i` is view i under augmentation k."""

    def __init__(self, clips: dict[Path, Clip], augment: bool) -> None:
        self._clips, self._augment = clips, augment
        self._views = [
            (path, frame, side)
            for path in clips
            for frame in range(CLIP_FRAMES)
            for side in range(2)
        ]
        self.distinct = len(self._views)
        if augment:
            # Most frames are close to standing, and soon learnt. The oddest third come twice.
            poses = np.array([clips[path].positions[frame] for path, frame, _ in self._views])
            oddness = np.linalg.norm(poses - np.median(poses, axis=0), axis=-1).mean(axis=1)
            self._views += [self._views[i] for i in np.argsort(-oddness)[: len(poses) // 3]]

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(index)
        path, frame, side = self._views[index % len(self)]
        clip = self._clips[path]
        remount = Remount.random(rng) if self._augment else Remount()
        # Right views are mirrored, as in use. A few are not, for cameras nearer the middle.
        other_way = self._augment and rng.random() < _OTHER_WAY_SHARE
        remount = replace(remount, mirror=(side == 1) != other_way)
        image, slots = read_view(path, frame, side)
        image, slots = remount.redraw(image), remount.redraw(slots, VIEW_SIZE, cv2.INTER_NEAREST)
        if self._augment:
            recolour(image, slots, rng)
            aperture = random_aperture(rng)
            image, slots = degrade(image, aperture, rng), slots & aperture

        offsets = clip.positions[frame] - camera_centres(float(clip.baseline))[side]
        offsets = offsets[remount.joint_order] @ remount.matrix.T
        in_lens = slots[view_lookup(offsets, VIEW_SIZE)] > 0
        seen = clip.unobstructed[frame, side, remount.joint_order] & in_lens
        mask = is_wearer(slots).astype(np.float32)
        return {
            "view": image,
            "coordinates": to_view(offsets).astype(np.float32),
            "log_range": np.log(np.linalg.norm(offsets, axis=1), dtype=np.float32),
            "seen": seen.astype(np.float32),
            "mask": cv2.resize(mask, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA),
            "worn": clip.worn.astype(np.float32),
        }

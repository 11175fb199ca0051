"""The detectors' examples: single views and stereo pairs of clips."""

from dataclasses import replace

import cv2
import numpy as np
from torch.utils.data import Dataset

from ego_pose_ros.geometry.aim import Aimed, aim_at, from_aimed, to_aimed
from ego_pose_ros.geometry.dense_range import dense_range
from ego_pose_ros.geometry.skeleton import BONES
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.geometry.virtual import to_view, view_lookup, virtual_lens
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.simulation.appearance import is_wearer
from ego_pose_ros.simulation.clips import CLIP_FRAMES
from ego_pose_ros.training.augmentation import Remount, degrade, random_aperture, recolour
from ego_pose_ros.training.clip_sources import ClipSource, ClipView, SimulatedClip
from ego_pose_ros.training.designs import AnyDetector

Example = dict[str, np.ndarray]
_OTHER_WAY_SHARE = 0.08
# In use the aim is a frame old and a little wrong, and the first frame has none.
AIM_RADIANS, UNAIMED_SHARE = 0.075, 0.08
# A data set without masks gets limbs of this radius drawn in, and they count for this little.
_LIMB_RADIUS, _ROUGH_WEIGHT = 0.07, 0.1


class Views(Dataset[Example]):
    """Every view of the clips. Example `len(self) * k + i` is view i under augmentation k."""

    def __init__(self, clips: list[ClipSource], detector: AnyDetector, augment: bool) -> None:
        self._clips, self._detector, self._augment = clips, detector, augment
        frames = np.arange(len(clips) * CLIP_FRAMES).reshape(-1, CLIP_FRAMES)
        simulated = {i: c.clip for i, c in enumerate(clips) if isinstance(c, SimulatedClip)}
        self._frames = frames.ravel()
        if augment and simulated:
            # Most frames are close to standing, and soon learnt. The oddest third come twice.
            poses = np.concatenate([clip.positions for clip in simulated.values()])
            oddness = np.linalg.norm(poses - np.median(poses, axis=0), axis=-1).mean(axis=1)
            oddest = frames[list(simulated)].ravel()[np.argsort(-oddness)[: len(poses) // 3]]
            self._frames = np.concatenate([self._frames, oddest])

    def __len__(self) -> int:
        return 2 * len(self._frames)

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng(index) if self._augment else None
        row, side = divmod(index % len(self), 2)
        clip, frame = divmod(int(self._frames[row]), CLIP_FRAMES)
        remount = Remount.random(rng) if rng else Remount()
        # Right views are mirrored, as in use. A few are not, for cameras nearer the middle.
        other_way = rng is not None and rng.random() < _OTHER_WAY_SHARE
        remount = replace(remount, mirror=(side == 1) != other_way)
        return _example(self._clips[clip].view(frame, side), remount, self._detector, rng)


class Pairs(Dataset[Example]):
    """Both views of every frame, as in use. With `lifting`, also what a lifter needs."""

    def __init__(
        self, clips: list[ClipSource], detector: AnyDetector, augment: bool, lifting: bool = False
    ) -> None:
        self._clips, self._detector, self._augment = clips, detector, augment
        self._lifting = lifting

    def __len__(self) -> int:
        return len(self._clips) * CLIP_FRAMES

    def __getitem__(self, index: int) -> Example:
        clip, frame = divmod(index % len(self), CLIP_FRAMES)
        remount = Remount.of_pair(np.random.default_rng(index) if self._augment else None)
        views = [self._clips[clip].view(frame, side) for side in range(2)]
        # With the same seed, both views get the same clothes.
        rngs = [np.random.default_rng([index, 1]) if self._augment else None for _ in views]
        left, right = (
            _example(views[side], remount, self._detector, rngs[side], side) for side in range(2)
        )
        pair = {key: np.stack([left[key], right[key]]) for key in left}
        if self._lifting:
            baseline = float(views[1].offsets[0, 1] - views[0].offsets[0, 1])
            pair["stereo_range"] = dense_range(
                pair["virtual"], baseline, self._detector.heatmap_size
            )
            centred = (views[0].offsets + views[1].offsets) / 2
            pair["positions"] = (centred @ remount.matrix.T)[None].astype(np.float32)
        return pair


def _example(
    view: ClipView,
    remount: Remount,
    detector: AnyDetector,
    rng: np.random.Generator | None,
    side: int | None = None,
) -> Example:
    """A single view, or that `side` of a pair."""
    size = detector.view_size
    image = remount.redraw(view.image, size)
    slots = remount.redraw(view.slots, size, cv2.INTER_NEAREST)
    if rng:
        recolour(image, slots, rng)
        aperture = random_aperture(rng, size)
        image, slots = degrade(image, aperture, rng), slots & aperture

    offsets = view.offsets[remount.joint_order] @ remount.matrix.T
    seen = view.unobstructed[remount.joint_order] & (slots[view_lookup(offsets, size)] > 0)
    body = is_wearer(slots) if view.segmented else _rough_mask(offsets, size) & (slots > 0)
    if isinstance(detector, Detector):
        aim = _flawed(aim_at(unit(offsets)), rng)
        aimed, coordinates = Aimed(aim, mirror=side == 1), to_aimed(offsets @ aim).astype("f4")
        own, mask = {"views": aimed(image)}, aimed(body.astype("f4"))
        if side is None:
            own |= {"coordinates": coordinates, "directions": from_aimed(coordinates).astype("f4")}
        else:
            own |= {"virtual": image, "rays": aimed.rays, "blobs": aimed.blobs()}
    else:
        own = {"views": image, "virtual": image, "coordinates": to_view(offsets).astype("f4")}
        mask = body.astype("f4")
    return own | {
        "log_range": np.log(np.linalg.norm(offsets, axis=1), dtype=np.float32),
        "seen": seen.astype(np.float32),
        "mask": cv2.resize(mask, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA),
        "mask_weight": np.array(1 if view.segmented else _ROUGH_WEIGHT, np.float32),
        "worn": np.array(view.worn, np.float32),
    }


def _flawed(aim: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    if rng is None:
        return aim
    turn = cv2.Rodrigues(rng.normal(0, AIM_RADIANS * rng.lognormal(0, 0.6), 3))[0]
    return turn if rng.random() < UNAIMED_SHARE else aim @ turn


def _rough_mask(offsets: np.ndarray, size: int) -> np.ndarray:
    points = np.linspace(offsets[BONES[:, 0]], offsets[BONES[:, 1]], 8).reshape(-1, 3)
    radii = virtual_lens(size).fx * np.arctan2(_LIMB_RADIUS, np.linalg.norm(points, axis=1))
    mask = np.zeros((size, size), np.uint8)
    for row, column, radius in zip(*view_lookup(points, size), radii, strict=True):
        cv2.circle(mask, (int(column), int(row)), int(radius), 1, cv2.FILLED)
    return mask > 0

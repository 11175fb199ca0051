"""Clips as the lifters meet them: through the exported detector's eyes, in arrays on disk."""

import os
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from tqdm.contrib.concurrent import thread_map

from ego_pose_ros.files import staged
from ego_pose_ros.geometry.dense_range import dense_range
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.pose.model import Detections, DetectorSession, match_wrists
from ego_pose_ros.records import LIFTER_DEPTH_SIZE
from ego_pose_ros.simulation.clips import CLIP_FRAMES, carried_forward
from ego_pose_ros.training.augmentation import Remount, degrade, random_aperture
from ego_pose_ros.training.clip_sources import ClipSource

HEATMAP_LEVELS = 255


def detect_all(
    clips: list[ClipSource], detector: Path, augment: bool, with_maps: bool
) -> dict[str, Path]:
    """The files of `_detect`'s arrays, with a row for each clip.

    They are kept beside the detector, for a resumed run and for other lifters.
    """
    name = f"detections_{'train' if augment else 'val'}_{zlib.crc32(str(clips).encode()):08x}"
    folder = detector.with_name(f"{name}_with_maps")
    if not (with_maps or folder.exists()):
        folder = detector.with_name(name)
    if not folder.exists():
        session = DetectorSession(detector, threads=1, with_heatmaps=with_maps)
        with staged(folder) as draft:
            draft.mkdir()
            arrays = {
                key: np.lib.format.open_memmap(
                    draft / f"{key}.npy", "w+", row.dtype, (len(clips), *row.shape)
                )
                for key, row in _detect(clips[0], session, None, with_maps).items()
            }

            def fill(index: int) -> None:
                seed = index if augment else None
                for key, row in _detect(clips[index], session, seed, with_maps).items():
                    arrays[key][index] = row

            rows = range(len(clips))
            thread_map(fill, rows, max_workers=os.cpu_count(), desc="Detecting", disable=None)
    return {path.stem: path for path in folder.glob("*.npy")}


@cache
def mapped(path: Path) -> np.ndarray:
    """One of those arrays. Data sets hold only paths, so that no process is sent a copy."""
    return np.asarray(np.load(path, "r"))


def _detect(
    source: ClipSource, detector: DetectorSession, seed: int | None, with_maps: bool
) -> dict[str, np.ndarray]:
    """Run the detector over a clip's N frames. A seed gives it another tilt and camera."""
    rng, size = np.random.default_rng(seed), detector.view_size
    clip, remount = source.labels(), Remount.of_pair(None if seed is None else rng)
    aperture = random_aperture(rng, size)
    cameras = rng.integers(2**32, size=2)

    def view(frame: int, side: int) -> np.ndarray:
        image = remount.redraw(source.view(frame, side).image, size)
        # A camera stays the same through a clip, and so do the mistakes that it causes.
        camera = np.random.default_rng(cameras[side])
        return image if seed is None else degrade(image, aperture, camera)

    pairs = [np.stack([view(frame, 0), view(frame, 1)]) for frame in range(CLIP_FRAMES)]
    found: list[Detections] = []
    for pair in pairs:
        found.append(detector(pair, found[-1] if found else detector(pair)))
    joints = np.array([pair.joints for pair in found])
    matches = [match_wrists(v, j, float(clip.baseline)) for v, j in zip(pairs, joints, strict=True)]

    poses = clip.map_from_helmet @ rigid(remount.matrix.T)
    ranges = [
        [remount.redraw(view, LIFTER_DEPTH_SIZE) for view in pair]
        for pair in clip.scene_range.astype(np.float32)
    ]
    row = {
        "worn": np.array(clip.worn),
        "mapped": np.array(clip.mapped),
        "baseline": np.array(clip.baseline, np.float32),
        "positions": np.array(clip.positions @ remount.matrix.T, np.float32),  # (N, 22, 3)
        "map_from_helmet": np.array(poses, np.float32),  # (N, 3, 4, 4)
        "assumed": np.array(carried_forward(poses), np.float32),  # (N, 4, 4)
        "scene_range": np.nan_to_num(np.array(ranges, np.float16)),  # (N, 2, h, w)
        "joints": joints,  # (N, 2, 22, 6)
        "wrist_matches": np.array(matches),  # (N, 2, 2, 2)
        "features": np.array([pair.features for pair in found], np.float16),  # (N, 2, F)
        "descriptors": np.array([pair.descriptors for pair in found], np.float16),  # (N, 2, 22, D)
    }
    if with_maps:
        heatmaps = np.array([pair.heatmaps for pair in found]).clip(0, 1)
        stereo = [dense_range(pair, float(clip.baseline), heatmaps.shape[-1]) for pair in pairs]
        row["heatmaps"] = np.rint(HEATMAP_LEVELS * heatmaps).astype(np.uint8)  # (N, 2, 22, h, w)
        row["stereo_range"] = np.array(stereo, np.float16)  # (N, 2, h, w)
    return row

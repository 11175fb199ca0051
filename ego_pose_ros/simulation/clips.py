"""Training clips: short takes, rendered straight into the virtual view, one .npz file each."""

from dataclasses import dataclass, fields
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import check_version, read_arrays, write_arrays
from ego_pose_ros.geometry.transforms import advance, twist_between
from ego_pose_ros.geometry.virtual import VIEW_ANGLE, depth_rays, virtual_lens, virtual_rig
from ego_pose_ros.records import (
    DEPTH_LAG_FRAMES,
    LIFTER_DEPTH_SIZE,
    PATH_FRAMES,
    WINDOW_STEP_SECONDS,
)
from ego_pose_ros.simulation.assets import MOTION_FPS
from ego_pose_ros.simulation.motion import Motion
from ego_pose_ros.simulation.repertoire import random_motion, unusual_motion
from ego_pose_ros.simulation.take import Shot, Take
from ego_pose_ros.simulation.workers import Source

FORMAT_VERSION = 1
CLIP_SIZE = 256
CLIP_FRAMES = PATH_FRAMES
STILLS = "_stills"  # ends such a clip's name
_STRIDE = round(WINDOW_STEP_SECONDS * MOTION_FPS)
_UNWORN_SHARE = 0.03
_COMPANY_SHARE = 0.08


@dataclass(frozen=True)
class Clip:
    """The labels of N frames, one step of the lifter's window apart unless they are stills."""

    baseline: np.ndarray  # () metres
    worn: np.ndarray  # () whether anybody wears the helmet
    positions: np.ndarray  # (N, 22, 3) helmet frame
    # (N, 3, 4, 4): at the frame, at the newest frame that mapping has finished, and one before that
    map_from_helmet: np.ndarray
    scene_range: np.ndarray  # (N, 2, h, w) along `depth_rays`
    unobstructed: np.ndarray  # (N, 2, 22) nothing hides the joint from the camera


def labelled_frames(count: int) -> np.ndarray:
    """The frames of a motion that get labels. Mapping's lag needs a few before the first."""
    return DEPTH_LAG_FRAMES + 1 + _STRIDE * np.arange(count)


def sample_motion(motion: Motion, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A clip's `positions` and `map_from_helmet`."""
    earlier = frames[:, None] - (0, DEPTH_LAG_FRAMES, DEPTH_LAG_FRAMES + 1)
    return motion.positions[frames].astype(np.float32), motion.map_from_helmet[earlier]


def carried_forward(map_from_helmet: np.ndarray) -> np.ndarray:
    """The poses (..., 4, 4) that the tracker assumes, from a clip's (..., 3, 4, 4)."""
    mapped, before = map_from_helmet[..., 1, :, :], map_from_helmet[..., 2, :, :]
    step = advance(twist_between(before, mapped, 1).reshape(-1, 6), DEPTH_LAG_FRAMES)
    return mapped @ step.reshape(mapped.shape)


def write_clip(source: Source, folder: Path, unusual: bool, stills: bool, number: int) -> None:
    """Simulate one clip on a random rig, unless an earlier run left it in `folder`.

    With `stills`, it has only the first and last frame of each of several takes, all in new looks.
    """
    kind = "_unusual" * unusual + STILLS * stills
    path = folder / f"clip_{source.split}_{source.seed}_{number:06d}{kind}.npz"
    if path.exists():
        return
    rng = source.rng(number, 1 + 2 * unusual + 4 * stills)
    frames = labelled_frames(CLIP_FRAMES)[[0, -1] if stills else slice(None)]
    rig = virtual_rig(rng.uniform(0.06, 0.16), CLIP_SIZE)
    rays = depth_rays(LIFTER_DEPTH_SIZE) @ rig.helmet_from_camera[0, :3, :3]
    worn = rng.random() > _UNWORN_SHARE
    choose = unusual_motion if unusual else random_motion

    shots: list[Shot] = []
    ranges, motions = [], []
    for _ in range(CLIP_FRAMES // len(frames)):
        company = rng.random() < _COMPANY_SHARE
        take = Take(source.assets, rig, int(frames[-1]) + 1, rng, choose, worn, company)
        motions.append(sample_motion(take.motion, frames))
        for frame in frames.tolist():
            if stills or not shots:
                look = take.new_appearance()
            shots.append(take.shoot(frame, [_view_rays()] * 2, look, rng))
            ranges.append([take.scene_range(frame, side, rays) for side in range(2)])

    pictures = {}
    for (index, shot), side in product(enumerate(shots), range(2)):
        pictures[f"image_{index}_{side}"] = cv2.imencode(".jpg", shot.images[side][..., ::-1])[1]
        pictures[f"slots_{index}_{side}"] = cv2.imencode(".png", shot.slots[side])[1]
    positions, map_from_helmet = map(np.concatenate, zip(*motions, strict=True))
    clip = Clip(
        baseline=np.array(rig.baseline),
        worn=np.array(worn),
        positions=positions,
        map_from_helmet=map_from_helmet,
        scene_range=np.array(ranges, np.float16),
        unobstructed=np.array([shot.unobstructed for shot in shots], bool),
    )
    write_arrays(path, {"format_version": FORMAT_VERSION, **vars(clip), **pictures})


def read_clips(folders: list[Path]) -> dict[Path, Clip]:
    """The labels of every clip in some folders."""
    clips = {}
    for folder in folders:
        paths = sorted(folder.glob("clip_*.npz"))
        if not paths:
            raise InputError(f"{folder} has no training clips. Make some with `ego-pose simulate`.")
        for path in paths:
            arrays = read_arrays(path, ["format_version", *(field.name for field in fields(Clip))])
            check_version(path, int(arrays.pop("format_version")), FORMAT_VERSION)
            clips[path] = Clip(**arrays)
    return clips


def read_view(path: Path, frame: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """One view's RGB image and the material slot of each of its pixels."""
    image, slots = read_arrays(path, (f"image_{frame}_{side}", f"slots_{frame}_{side}")).values()
    return cv2.imdecode(image, cv2.IMREAD_COLOR_RGB), cv2.imdecode(slots, cv2.IMREAD_GRAYSCALE)


@cache
def _view_rays() -> np.ndarray:
    return virtual_lens(CLIP_SIZE).rays(VIEW_ANGLE).astype(np.float32)

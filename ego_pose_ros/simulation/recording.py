"""Simulated recordings: two videos, their calibration and the truth."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.files import staged, write_arrays
from ego_pose_ros.geometry.calibration import format_rig, parse_rig
from ego_pose_ros.geometry.lens import Lens, angle_from_axis
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.geometry.transforms import invert, rigid, twist_between
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, camera_centres
from ego_pose_ros.recordings.video import write_video
from ego_pose_ros.simulation.appearance import is_wearer
from ego_pose_ros.simulation.assets import MOTION_FPS
from ego_pose_ros.simulation.body import Placing
from ego_pose_ros.simulation.repertoire import random_motion
from ego_pose_ros.simulation.sensor import expose
from ego_pose_ros.simulation.take import Take
from ego_pose_ros.simulation.workers import Source, in_parallel

FORMAT_VERSION = 1
_RANGE_EVERY = 5
_MAX_HALF_ANGLE = np.radians(100)


@dataclass(frozen=True)
class Script:
    """Everything that decides a recording."""

    source: Source
    frames: int
    category: str | None
    camchain: str | None  # None for a random rig
    passer_by: bool = False
    blank_floor: bool = False
    placing: Placing | None = None


def random_rig(rng: np.random.Generator) -> Rig:
    """Two slightly misaligned 512-pixel fisheyes of 150 to 200 degrees, either way up."""
    half_angle, bend = np.radians(rng.uniform(75, 100)), rng.uniform(-0.04, 0.01)
    focal = 256 / (half_angle * (1 + bend * half_angle**2))
    upright = Rotation.from_euler("z", 180 * rng.integers(2), degrees=True)
    turns = (upright * Rotation.from_rotvec(rng.normal(0, 1.5, (2, 3)), degrees=True)).as_matrix()
    left, right = rigid(HELMET_FROM_VIEW @ turns, camera_centres(rng.uniform(0.06, 0.16)))
    lens = Lens(512, 512, focal, focal, 255.5, 255.5, (bend, 0.0, 0.0, 0.0))
    return Rig.from_stereo(lens, lens, invert(right) @ left)


def write_recording(
    script: Script,
    folder: Path,
    workers: int | None,
    progress: Callable[[Iterator], Iterable] = iter,
) -> None:
    """Render a recording into a new folder. `progress` wraps the stream of frames."""
    studio = _studio(script)
    motion = studio.take.motion
    unobstructed, masks = [], []
    with staged(folder) as draft:
        draft.mkdir()
        left_video, right_video = (
            write_video(draft / f"{side}.mp4", MOTION_FPS, 22) for side in SIDES
        )
        with left_video as add_left, right_video as add_right:
            for left, right, mask, free in progress(
                in_parallel(partial(_render, script), range(script.frames), workers)
            ):
                add_left(left)
                add_right(right)
                masks.append(mask)
                unobstructed.append(free)

        rig = studio.rig
        pixels = np.array([rig.project(points) for points in motion.positions])
        angles = np.array([angle_from_axis(rig.in_cameras(points)) for points in motion.positions])
        in_view = [
            lens.contains(pixels[:, side]) & (angles[:, side] < _half_angle(lens))
            for side, lens in enumerate(rig.lenses)
        ]
        range_frames = range(0, script.frames, _RANGE_EVERY)
        coarse_rays = rig.lenses[0].scaled(0.25).rays(_half_angle(rig.lenses[0]))
        truth = {
            "format_version": FORMAT_VERSION,
            "joint_names": JOINT_NAMES,
            "stamps": np.arange(script.frames) / MOTION_FPS,
            "positions": motion.positions.astype(np.float32),
            "pixels": pixels.astype(np.float32),
            "visible": np.array(unobstructed) & np.stack(in_view, axis=1),
            "map_from_helmet": motion.map_from_helmet,
            "range_frames": range_frames,
            "scene_range": np.array(
                [studio.take.scene_range(f, 0, coarse_rays) for f in range_frames], np.float16
            ),
            "body_mask": masks[::_RANGE_EVERY],
        }
        write_arrays(draft / "truth.npz", truth)
        (draft / "rig.yaml").write_text(format_rig(rig))


class _Studio:
    """The take of a script. Each process builds the same one from the seed."""

    def __init__(self, script: Script) -> None:
        rng = script.source.rng()
        self.rig = (
            parse_rig(script.camchain, "of the recording") if script.camchain else random_rig(rng)
        )
        choose = partial(random_motion, category=script.category)
        assets = script.source.assets
        self.take = Take(
            assets, self.rig, script.frames, rng, choose, True, script.passer_by, script.placing
        )
        self.look = self.take.new_appearance(script.blank_floor)

    @cached_property
    def rays(self) -> list[np.ndarray]:
        return [lens.rays(_half_angle(lens)).astype(np.float32) for lens in self.rig.lenses]


_studio = lru_cache(maxsize=1)(_Studio)


def _render(script: Script, frame: int) -> tuple[np.ndarray, ...]:
    """Both images, the left body mask at a quarter of the size, and the unobstructed joints."""
    studio, rng = _studio(script), script.source.rng(frame + 1)
    shot = studio.take.shoot(frame, studio.rays, studio.look, rng)
    poses = studio.take.motion.map_from_helmet[[max(frame - 1, 0), frame]]
    images = []
    for side, lens in enumerate(studio.rig.lenses):
        before, now = poses @ studio.rig.helmet_from_camera[side]
        twist = twist_between(before, now, 1 / MOTION_FPS)
        # The wearer moves with the cameras, more or less, and is left sharp.
        ranges = np.where(is_wearer(shot.slots[side]), np.nan, shot.ranges[side])
        points = studio.rays[side] * ranges[..., None]
        images.append(expose(shot.images[side], points, lens, twist, rng))
    coarse = studio.rig.lenses[0].scaled(0.25)
    mask = is_wearer(shot.slots[0][2::4, 2::4][: coarse.height, : coarse.width])
    return (*images, mask, shot.unobstructed)


def _half_angle(lens: Lens) -> float:
    """A calibration does not give the lens's rim: take the circle that spans the longer side."""
    edge = (0.0, lens.cy) if lens.width >= lens.height else (lens.cx, 0.0)
    return float(np.fmin(angle_from_axis(lens.unproject(np.array(edge))), _MAX_HALF_ANGLE))

"""Builds a whole assets folder."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ego_pose_ros.files import staged, write_arrays
from ego_pose_ros.simulation.assets import MOTION_FPS
from ego_pose_ros.sources.bodies import bake_bodies, check_anny
from ego_pose_ros.sources.garments import read_garments, wardrobe
from ego_pose_ros.sources.motions import write_motions
from ego_pose_ros.sources.photos import write_textures

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """What an assets folder is made from."""

    motion: Path
    garments: Path
    textures: Path
    bodies: int
    seed: int


def build_assets(sources: Sources, out: Path, progress: Callable[[list], Iterable] = iter) -> None:
    """Write the folder `out`, whole or not at all. `progress` wraps the list of performers."""
    check_anny()
    with staged(out) as draft:
        garments = read_garments(sources.garments)
        _log.info("Textures: %d", write_textures(sources.textures, draft / "textures"))
        clips = write_motions(sources.motion, draft / "motion", progress)
        for split in ("train", "val", "test"):
            frames = [int(clip["ok_frames"]) for clip in clips if clip["split"] == split]
            minutes = sum(frames) / MOTION_FPS / 60
            _log.info("Motion for %s: %d clips, %.1f clean minutes", split, len(frames), minutes)
        _log.info("Baking %d bodies. anny takes a minute or two the first time.", sources.bodies)
        bodies = bake_bodies(sources.bodies, sources.seed)
        clothes = wardrobe(sources.garments, garments, bodies)
        _log.info("Garments: %d", len(clothes["garments"]))
        write_arrays(draft / "bodies.npz", bodies | clothes)

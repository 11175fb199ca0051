"""The first paper's way of mapping, with stock pycolmap: the reference for mapping's speed."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pycolmap

from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.virtual import view_lookup
from ego_pose_ros.mapping.solver import colmap_camera
from ego_pose_ros.records import BodyView, StereoFrame

WINDOW_FRAMES = 100
_EVERY = 3


def reconstruct_window(
    frames: Sequence[StereoFrame], views: Sequence[BodyView], rig: Rig
) -> tuple[float, float]:
    """Sparse SfM on every third masked pair: its CPU seconds, and the share that it registered.

    The paper's dense step needs CUDA and is left out, which favours this reference.
    """
    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    chosen = list(zip(frames, views, strict=True))[:WINDOW_FRAMES:_EVERY]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for side in range(2):
            _write_images(folder, chosen, rig, side)
        start = time.process_time()
        models = _reconstruct(folder, rig)
        seconds = time.process_time() - start
    return seconds, max((m.num_reg_frames() for m in models.values()), default=0) / len(chosen)


def _write_images(
    folder: Path, chosen: list[tuple[StereoFrame, BodyView]], rig: Rig, side: int
) -> None:
    # COLMAP's fisheye gives wrong rays past 90 degrees.
    rays = rig.lenses[side].rays(np.radians(85)) @ rig.helmet_from_camera[side, :3, :3].T
    lookup = view_lookup(np.nan_to_num(rays), chosen[0][1].masks.shape[-1])
    for number, (frame, view) in enumerate(chosen):
        usable = np.isfinite(rays[..., 0]) & ~view.masks[side][lookup]
        image = (frame.left, frame.right)[side][..., ::-1]
        for name, pixels in (
            ("images/{}.png", image),
            ("masks/{}.png.png", 255 * np.uint8(usable)),
        ):
            path = folder / name.format(f"{SIDES[side]}/{number:04d}")
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), pixels)


def _reconstruct(folder: Path, rig: Rig) -> dict[int, pycolmap.Reconstruction]:
    database, images = folder / "database.db", folder / "images"
    pycolmap.extract_features(
        database,
        images,
        camera_mode=pycolmap.CameraMode.PER_FOLDER,
        reader_options=pycolmap.ImageReaderOptions(mask_path=folder / "masks"),
        extraction_options=pycolmap.FeatureExtractionOptions(num_threads=1),
    )
    cameras = [
        pycolmap.RigConfigCamera(
            ref_sensor=side == 0,
            image_prefix=f"{SIDES[side]}/",
            camera=colmap_camera(lens, side + 1),
            cam_from_rig=pycolmap.Rigid3d(rig.right_from_left[:3]) if side else None,
        )
        for side, lens in enumerate(rig.lenses)
    ]
    with pycolmap.Database.open(database) as opened:
        pycolmap.apply_rig_config([pycolmap.RigConfig(cameras=cameras)], opened)
    pycolmap.match_sequential(database, pycolmap.FeatureMatchingOptions(num_threads=1))
    options = pycolmap.IncrementalPipelineOptions(
        ba_refine_focal_length=False,
        ba_refine_extra_params=False,
        ba_refine_sensor_from_rig=False,
        num_threads=1,
        random_seed=0,
    )
    return pycolmap.incremental_mapping(database, images, folder / "models", options)

"""The rig's pose and windowed bundle adjustment, on pycolmap, at the baseline's metric scale."""

from dataclasses import dataclass

import numpy as np
import pycolmap

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import invert, rigid

MAX_ERROR_PIXELS = 1.5
# COLMAP puts the centre of the first pixel at (0.5, 0.5).
_HALF_PIXEL = 0.5


@dataclass
class Keyframe:
    """A pose, and where the landmarks were seen from it."""

    world_from_helmet: np.ndarray
    ids: np.ndarray  # (N,) ascending
    pixels: np.ndarray  # (2, N, 2), NaN where a camera did not see the landmark


class Solver:
    """Solves for a rig whose calibration is held fixed. COLMAP's rig frame is the left camera's."""

    def __init__(self, rig: Rig) -> None:
        self._helmet_from_left = rig.helmet_from_camera[0]
        self._cameras_from_left = [_to_colmap(np.eye(4)), _to_colmap(rig.right_from_left)]
        self._cameras = [colmap_camera(lens, side + 1) for side, lens in enumerate(rig.lenses)]
        self._ransac = pycolmap.RANSACOptions(
            max_error=MAX_ERROR_PIXELS,
            min_num_trials=15,
            max_num_trials=150,
            confidence=0.99,
            random_seed=0,
        )
        self._refinement = pycolmap.AbsolutePoseRefinementOptions(max_num_iterations=5)
        self._adjustment = pycolmap.BundleAdjustmentOptions(
            refine_focal_length=False,
            refine_extra_params=False,
            refine_sensor_from_rig=False,
            print_summary=False,
        )
        self._adjustment.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
        self._adjustment.ceres.loss_function_scale = 0.5
        self._adjustment.ceres.solver_options.max_num_iterations = 4
        self._adjustment.ceres.solver_options.num_threads = 1

    def locate(
        self, points: np.ndarray, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """`world_from_helmet` and inliers (2, N), from world points (N, 3) seen at (2, N, 2)."""
        sides, indices = np.nonzero(np.isfinite(pixels[..., 0]))
        if len(sides) < 8:
            return None
        answer = pycolmap.estimate_and_refine_generalized_absolute_pose(
            pixels[sides, indices] + _HALF_PIXEL,
            points[indices],
            sides.tolist(),
            self._cameras_from_left,
            self._cameras,
            self._ransac,
            self._refinement,
        )
        if answer is None:
            return None
        inliers = np.zeros(pixels.shape[:2], bool)
        inliers[sides, indices] = answer["inlier_mask"]
        return self._helmet_pose(answer["rig_from_world"]), inliers

    def adjust(self, keyframes: list[Keyframe], points: np.ndarray) -> np.ndarray:
        """Refine the keyframes' poses in place, holding the oldest.

        `points` are the world positions of the newest keyframe's landmarks. Returns them refined.
        """
        model, config = pycolmap.Reconstruction(), pycolmap.BundleAdjustmentConfig()
        rig = pycolmap.Rig(rig_id=1)
        for camera in self._cameras:
            model.add_camera(camera)
        rig.add_ref_sensor(self._cameras[0].sensor_id)
        rig.add_sensor(self._cameras[1].sensor_id, self._cameras_from_left[1])
        model.add_rig(rig)

        ids = keyframes[-1].ids
        tracks = [pycolmap.Track() for _ in ids]
        for number, keyframe in enumerate(keyframes, 1):
            frame = pycolmap.Frame(frame_id=number, rig_id=1)
            frame.rig_from_world = _to_colmap(
                invert(keyframe.world_from_helmet @ self._helmet_from_left)
            )
            images = []
            for side, camera in enumerate(self._cameras):
                seen = np.isfinite(keyframe.pixels[side, :, 0]) & np.isin(keyframe.ids, ids)
                image_id = 2 * number + side
                image = pycolmap.Image(
                    str(image_id),
                    keyframe.pixels[side, seen] + _HALF_PIXEL,
                    camera.camera_id,
                    image_id,
                )
                image.frame_id = number
                frame.add_data_id(image.data_id)
                images.append(image)
                for index, landmark in enumerate(np.searchsorted(ids, keyframe.ids[seen]).tolist()):
                    tracks[landmark].add_element(image_id, index)
            model.add_frame(frame)
            for image in images:
                model.add_image(image)
                config.add_image(image.image_id)
        point_ids = [model.add_point3D(*point) for point in zip(points, tracks, strict=True)]

        config.set_constant_rig_from_world_pose(1)
        pycolmap.create_default_bundle_adjuster(self._adjustment, config, model).solve()
        for number, keyframe in enumerate(keyframes, 1):
            keyframe.world_from_helmet = self._helmet_pose(model.frame(number).rig_from_world)
        return np.array([model.point3D(point_id).xyz for point_id in point_ids])

    def _helmet_pose(self, left_from_world: pycolmap.Rigid3d) -> np.ndarray:
        matrix = rigid(left_from_world.rotation.matrix(), left_from_world.translation)
        return invert(self._helmet_from_left @ matrix)


def colmap_camera(lens: Lens, camera_id: int) -> pycolmap.Camera:
    """A lens as COLMAP describes it."""
    centre = (lens.cx + _HALF_PIXEL, lens.cy + _HALF_PIXEL)
    return pycolmap.Camera(
        camera_id=camera_id,
        model="OPENCV_FISHEYE",
        width=lens.width,
        height=lens.height,
        params=[lens.fx, lens.fy, *centre, *lens.distortion],
        has_prior_focal_length=True,
    )


def _to_colmap(transform: np.ndarray) -> pycolmap.Rigid3d:
    return pycolmap.Rigid3d(transform[:3])

"""SceneMapper: stereo frames and body masks in; the helmet's pose and scene depth out."""

import cv2
import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.stereo import StereoMatcher
from ego_pose_ros.geometry.transforms import apply, rigid, unit
from ego_pose_ros.geometry.virtual import camera_centres, depth_rays, from_view
from ego_pose_ros.mapping.features import FeatureTracker
from ego_pose_ros.mapping.floor import Floor
from ego_pose_ros.mapping.odometry import Odometry
from ego_pose_ros.mapping.solver import Solver
from ego_pose_ros.mapping.surface import MAX_RANGE, Surface
from ego_pose_ros.records import BodyView, SceneDepth, SurfaceMesh

# Tracking is tried against the old map for this long before a new one is begun.
_PATIENCE_SECONDS = 0.3
_REMESH_KEYFRAMES = 5
# The body hides the floor under it. Within this radius, holes are filled from the floor plane.
_FILLED_METRES = 1.2
_MASK_SIZE = 96
_LOWER_BODY = [JOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("hip", "ankle")]


class SceneMapper:
    """Maps the scene from one rig's frames, given in order. A lasting loss begins a new map."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._features = FeatureTracker(rig)
        self._solver = Solver(self._features.rig)
        self._stereo = StereoMatcher(rig)
        self._centres = camera_centres(rig.baseline)
        self._odom_from_helmet = np.eye(4)
        self._stamp = self._tracked_stamp = -np.inf
        self.reset()

    def reset(self) -> None:
        """Forget the map. The odom frame goes on from where it was."""
        self._odometry = Odometry(self._features, self._solver)
        self._floor = Floor()
        self._surface = Surface()
        self._keyframes = 0

    def step(self, left: np.ndarray, right: np.ndarray, view: BodyView) -> SceneDepth:
        """Map two RGB uint8 images, given the `Pose.view` that `PoseTracker.step` made of them."""
        self._rig.check_images(left, right)
        if (
            self._keyframes
            and not self._stamp < view.stamp < self._tracked_stamp + _PATIENCE_SECONDS
        ):
            self.reset()
        self._stamp = view.stamp
        greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left, right)]
        masks = np.stack([_widened(mask) for mask in view.masks])

        motion = self._odometry.step(self._features.prepare(greys, masks), view.stamp)
        if motion is None:
            if not self._keyframes:
                self._odometry = Odometry(self._features, self._solver)
            reason = "tracking lost" if self._keyframes else "too little texture to start"
            return SceneDepth.invalid(view.stamp, reason)
        self._tracked_stamp = view.stamp
        self._odom_from_helmet = self._odom_from_helmet @ motion
        if self._odometry.at_keyframe:
            self._fuse(greys, masks, view)
        if not self._floor.known or self._surface.empty:
            return SceneDepth.invalid(view.stamp, "looking for the floor")

        map_from_helmet = self._floor.map_from_world @ self._odometry.world_from_helmet
        ranges = self._render(map_from_helmet)
        return SceneDepth(
            view.stamp, "", ranges, map_from_helmet, self._odom_from_helmet, self._odometry.twist
        )

    def mesh(self) -> SurfaceMesh | None:
        """The surface near the helmet, in the map frame; None until there is a map."""
        if not self._floor.known or self._surface.empty:
            return None
        return self._surface.preview(self._floor.map_from_world)

    def _fuse(self, greys: list[np.ndarray], masks: np.ndarray, view: BodyView) -> None:
        world_from_eye = self._odometry.world_from_helmet @ rigid(np.eye(3), self._centres[0])
        eye = world_from_eye[:3, 3]
        ranges = self._stereo(greys, masks)
        sparse = ranges[::4, ::4]
        near = sparse < MAX_RANGE
        points = apply(world_from_eye, self._stereo.rays[::4, ::4][near] * sparse[near, None])

        # Legs point at the floor more surely than the cameras do.
        down = unit(from_view(view.joints[:, _LOWER_BODY]).mean(axis=(0, 1)))
        self._floor.update(points, eye, world_from_eye[:3, :3] @ -down)
        self._surface.fuse(ranges, points, world_from_eye)
        self._keyframes += 1
        if self._keyframes > 1 and (
            self._surface.empty or self._keyframes % _REMESH_KEYFRAMES == 0
        ):
            self._surface.remesh(eye)

    def _render(self, map_from_helmet: np.ndarray) -> np.ndarray:
        inside = np.isfinite(depth_rays()[..., 0])
        rays = depth_rays()[inside]
        world_from_helmet = self._odometry.world_from_helmet
        origins = apply(world_from_helmet, self._centres)[:, None]
        measured = self._surface.cast(origins, rays @ world_from_helmet[:3, :3].T)

        descent = np.maximum(-rays @ map_from_helmet[2, :3], 1e-6)
        to_floor = apply(map_from_helmet, self._centres)[:, 2:] / descent
        underfoot = (to_floor > 0) & (to_floor**2 * (1 - descent**2) < _FILLED_METRES**2)
        ranges = np.full((2, *inside.shape), np.nan, np.float32)
        ranges[:, inside] = np.where(
            np.isfinite(measured), measured, np.where(underfoot, to_floor, np.nan)
        )
        return ranges


def _widened(mask: np.ndarray) -> np.ndarray:
    """The mask with a margin: a corner on the body's outline would move with the wearer."""
    larger = cv2.resize(
        mask.astype(np.uint8), (_MASK_SIZE, _MASK_SIZE), interpolation=cv2.INTER_NEAREST
    )
    return cv2.dilate(larger, np.ones((3, 3), np.uint8)) > 0

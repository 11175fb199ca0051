"""SceneMapper: stereo frames and body masks in; the helmet's pose and scene depth out."""

from functools import partial

import cv2
import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.stereo import GOOD_ERROR, RangeImage, StereoMatcher
from ego_pose_ros.geometry.transforms import apply, rigid
from ego_pose_ros.geometry.virtual import camera_centres
from ego_pose_ros.mapping.atlas import Atlas
from ego_pose_ros.mapping.depth import render
from ego_pose_ros.mapping.features import FeatureTracker, View
from ego_pose_ros.mapping.floor import Floor, Sighting
from ego_pose_ros.mapping.odometry import Odometry
from ego_pose_ros.mapping.places import describe
from ego_pose_ros.mapping.segmenter import BackgroundSegmenter
from ego_pose_ros.mapping.solver import Solver
from ego_pose_ros.mapping.surface import MAX_RANGE, Surface
from ego_pose_ros.records import BodyView, SceneDepth, SurfaceMesh

# Tracking is tried against the last keyframe for this many frames and seconds, then begun anew.
_PATIENCE_FRAMES, _PATIENCE_SECONDS = 2, 0.5
_SURVEY_SECONDS = 0.23
_REMESH_SURVEYS = 3
# For this many surveys after a start, every one is meshed and looked up in the earlier maps.
_FIRST_SURVEYS = 4
# Depth is wrong when most of the fresh stereo is further than this from it, by a margin of rays.
_MAX_DISAGREEMENT, _DOUBTFUL_RAYS = 0.12, 30
_TRUSTED_WEIGHT = 0.15
_MASK_SIZE = 96


class SceneMapper:
    """Maps the scene from one rig's frames, given in order.

    Args:
        rig: From `load_rig`.
        segmenter: Gives the body masks of the fused depth, in place of the detector's.
    """

    def __init__(self, rig: Rig, segmenter: BackgroundSegmenter | None = None) -> None:
        self._rig, self._segmenter = rig, segmenter
        self._features = FeatureTracker(rig)
        self._solver = Solver(self._features.rig)
        self.pixels_per_radian = self._features.rig.lenses[0].fx  # finer images gain nothing
        self._stereo = StereoMatcher(rig)
        self._centres = camera_centres(rig.baseline)
        self._helmet_from_eye = rigid(np.eye(3), self._centres[0])
        self._odom_from_helmet = np.eye(4)
        self._atlas = Atlas()
        self._stamp = -np.inf
        self._restart()

    def reset(self) -> None:
        """Forget every map. The odom frame goes on from where it was."""
        self._atlas.clear()
        self._restart()

    def step(self, left: np.ndarray, right: np.ndarray, view: BodyView) -> SceneDepth:
        """Map two RGB uint8 images, given the `Pose.view` that `PoseTracker.step` made of them."""
        self._rig.check_images(left, right)
        if view.stamp == self._stamp:
            return SceneDepth.invalid(view.stamp, "the stamp repeats")
        if view.stamp < self._stamp:
            self.reset()
        self._stamp = view.stamp
        greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (left, right)]
        views = self._features.prepare(greys, np.stack([_widened(mask) for mask in view.masks]))

        reason = self._track(views, view.stamp)
        # The two slow steps take turns, unless a survey is overdue.
        delay = _SURVEY_SECONDS / 2 if self._odometry.at_keyframe and self._surveys > 1 else 0
        if not reason and view.stamp >= self._survey_due + delay:
            reason = self._survey((left, right), self._stereo(greys), views[0], view)
        if self._segmenter:
            self._segmenter.deliver()
        if not reason and self._surveys < 2:
            reason = "levelling the map"
        return SceneDepth.invalid(view.stamp, reason) if reason else self._render(view.stamp)

    def mesh(self, whole: bool = False) -> SurfaceMesh | None:
        """The current map's surface, or a coarse one near the helmet. None until there is a map."""
        return self._atlas.current.surface.mesh(whole) if self._atlas.current else None

    def _restart(self) -> None:
        self._odometry = Odometry(self._features, self._solver)
        self._floor: Floor | None = None
        self._failures = self._surveys = 0
        self._survey_due = -np.inf

    def _track(self, views: list[View], stamp: float) -> str:
        """Find the helmet's pose. Returns why that failed, or nothing."""
        if self._failures >= _PATIENCE_FRAMES or stamp - self._odometry.stamp > _PATIENCE_SECONDS:
            self._restart()
        started = self._odometry.started
        motion = self._odometry.step(views, stamp)
        if motion is None:
            self._failures += 1
            return "tracking lost" if started else "too little texture"
        self._failures = 0
        self._odom_from_helmet = self._odom_from_helmet @ motion
        return ""

    def _survey(
        self, images: tuple[np.ndarray, np.ndarray], dense: RangeImage, left: View, body: BodyView
    ) -> str:
        """Level, place and extend the map by dense stereo. Returns why it is unfit, or nothing."""
        scene = dense.without(body.masks)
        world_from_helmet = self._odometry.world_from_helmet
        world_from_eye = world_from_helmet @ self._helmet_from_eye
        offsets, weights = scene.samples(3, MAX_RANGE)
        landmarks, errors = self._odometry.landmarks()
        seen = Sighting(
            stamp=body.stamp,
            eye=world_from_eye[:3, 3],
            points=np.vstack([apply(world_from_eye, offsets), landmarks]),
            weights=np.append(weights, 1 / (0.1 + (errors / GOOD_ERROR) ** 2)),
            edges=self._features.straight_edges(left) @ world_from_helmet[:3, :3].T,
            joints=apply(world_from_helmet, body.positions),
        )
        if self._floor is None:
            self._floor = Floor.find(seen, world_from_helmet[:3, 1])
            if self._floor is None:
                return "looking for the floor under a wearer"
            self._atlas.begin()
        else:
            self._floor.update(seen)
        self._surveys += 1
        self._survey_due = body.stamp + _SURVEY_SECONDS / (2 if self._surveys == 1 else 1)
        early = self._surveys <= _FIRST_SURVEYS
        offsets = offsets[weights > _TRUSTED_WEIGHT]
        returned = self._visit(self._floor, left, offsets, world_from_eye, early)

        assert self._atlas.current is not None
        surface = self._atlas.current.surface
        map_from_eye = self._floor.map_from_world @ world_from_eye
        if returned:
            surface.remesh(map_from_eye[:3, 3])
        errors = np.abs(surface.compare(offsets, map_from_eye) - 1)
        if np.nansum(np.sign(errors - _MAX_DISAGREEMENT)) > _DOUBTFUL_RAYS:
            self._restart()
            return "the map disagrees with what the cameras see"
        fuse = partial(_fuse, surface, dense, map_from_eye)
        # A new map cannot wait for a slow segmenter.
        if not (self._surveys > 1 and self._segmenter and self._segmenter.take(images, body, fuse)):
            surface.fuse(scene, map_from_eye)
        if early or self._surveys % _REMESH_SURVEYS == 0:
            surface.remesh(map_from_eye[:3, 3])
        return ""

    def _visit(
        self, floor: Floor, left: View, offsets: np.ndarray, world_from_eye: np.ndarray, early: bool
    ) -> bool:
        """Note this place. Returns whether it has led back into an earlier map."""
        assert self._atlas.current is not None
        map_from_eye = floor.map_from_world @ world_from_eye
        due = early or self._atlas.current.places.due(map_from_eye[:3, 3], self._stamp)
        if floor.height is None or not due:
            return False
        place = describe(left, map_from_eye, floor.height, self._stamp)
        moved = self._atlas.visit(place, offsets, map_from_eye, thorough=early)
        if moved is not None:
            floor.map_from_world = moved @ floor.map_from_world
            floor.height += moved[2, 3]
        return moved is not None

    def _render(self, stamp: float) -> SceneDepth:
        assert self._floor is not None and self._atlas.current is not None
        map_from_helmet = self._floor.map_from_world @ self._odometry.world_from_helmet
        height = np.nan if self._floor.height is None else self._floor.height
        ranges, filled = render(self._atlas.current.surface, height, map_from_helmet, self._centres)
        return SceneDepth(
            stamp=stamp,
            reason="",
            range=ranges,
            filled=filled,
            floor=map_from_helmet[2] - height * np.eye(4)[3],
            map_number=self._atlas.current.number,
            map_from_helmet=map_from_helmet,
            odom_from_helmet=self._odom_from_helmet,
            twist=self._odometry.twist,
        )


def _fuse(surface: Surface, dense: RangeImage, map_from_eye: np.ndarray, masks: np.ndarray) -> None:
    surface.fuse(dense.without(masks), map_from_eye)


def _widened(mask: np.ndarray) -> np.ndarray:
    """The mask with a margin: a corner on the body's outline would move with the wearer."""
    larger = cv2.resize(
        mask.astype(np.uint8), (_MASK_SIZE, _MASK_SIZE), interpolation=cv2.INTER_NEAREST
    )
    return cv2.dilate(larger, np.ones((3, 3), np.uint8)) > 0

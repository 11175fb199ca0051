"""A take: one wearer performing one motion in one room, and everything that is true of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.simulation.appearance import Appearance, random_appearance
from ego_pose_ros.simulation.assets import Assets
from ego_pose_ros.simulation.body import Body, Figure, dress, random_body
from ego_pose_ros.simulation.mesh import merge
from ego_pose_ros.simulation.motion import Motion, random_motion
from ego_pose_ros.simulation.renderer import Renderer, Tracer
from ego_pose_ros.simulation.room import random_room

# A joint counts as visible when the surface in front of it is within this many metres of it.
_FLESH = {"elbow": 0.09, "wrist": 0.07, "fingertip": 0.04, "knee": 0.12, "ankle": 0.12, "toe": 0.08}
_DEPTHS = np.array([_FLESH.get(name.split("_")[-1], 0.16) for name in JOINT_NAMES])


@dataclass(frozen=True)
class Shot:
    """One stereo frame. Each field is for the left camera, then the right."""

    images: list[np.ndarray]  # RGB uint8
    slots: list[np.ndarray]  # the material slot of each pixel
    unobstructed: np.ndarray  # (2, 22) nothing hides the joint; it may still be outside the lens


class Take:
    """A random scene for a rig. With `worn` false the helmet moves with nobody in it."""

    def __init__(
        self,
        assets: Assets,
        rig: Rig,
        frames: int,
        rng: np.random.Generator,
        choose: Callable[[Assets, Body, int, np.random.Generator], Motion] = random_motion,
        worn: bool = True,
    ) -> None:
        self._assets, self._rig, self._rng, self._worn = assets, rig, rng, worn
        self._body = random_body(assets, rng)
        self.motion = choose(assets, self._body, frames, rng)
        self._room = Tracer(random_room(self.motion.joints, rng))
        self._outfit_rng = np.random.default_rng(rng.integers(2**63))

    @cached_property
    def _figure(self) -> Figure:
        return dress(self._assets, self._body, self._rig.baseline, self._outfit_rng)

    @cached_property
    def _uv(self) -> np.ndarray:
        meshes = [self._room.mesh, self._figure.mesh] if self._worn else [self._room.mesh]
        return merge(meshes).texture_coordinates()

    def new_appearance(self) -> Appearance:
        """Draw materials and light for this take."""
        return random_appearance(
            self._assets.atlas, self.motion.joints.mean(axis=(0, 1)), self._rng
        )

    def scene_range(self, frame: int, side: int, rays: np.ndarray) -> np.ndarray:
        """Metres to the room, through the wearer, along a camera's rays (..., 3)."""
        return self._room.cast(*self._in_map(frame, side, rays)).range

    def shoot(
        self, frame: int, rays: list[np.ndarray], look: Appearance, rng: np.random.Generator
    ) -> Shot:
        """Render a frame along each camera's own rays (H, W, 3)."""
        tracer = self._room
        if self._worn:
            figure = self._figure.posed(self.motion.map_from_rest[frame])
            tracer = Tracer(merge([self._room.mesh, figure]))
        renderer = Renderer(tracer, self._uv, self._assets.atlas, look)
        images, slots, unobstructed = [], [], []
        for side, lens in enumerate(self._rig.lenses):
            origin, directions = self._in_map(frame, side, rays[side])
            image, hits = renderer.render(origin, directions, 1 / float(lens.fx), rng)
            to_joints = self.motion.joints[frame] - origin
            free = tracer.cast(origin, unit(to_joints)).range
            images.append(image)
            slots.append(hits.slots)
            unobstructed.append(~(free < np.linalg.norm(to_joints, axis=1) - _DEPTHS) & self._worn)
        return Shot(images, slots, np.array(unobstructed))

    def _in_map(self, frame: int, side: int, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        map_from_camera = self.motion.map_from_helmet[frame] @ self._rig.helmet_from_camera[side]
        return map_from_camera[:3, 3], rays @ map_from_camera[:3, :3].T.astype(rays.dtype)

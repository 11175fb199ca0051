"""A take: one wearer performing one motion in one room, and everything that is true of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid, unit
from ego_pose_ros.simulation.appearance import Appearance, Slot, random_appearance
from ego_pose_ros.simulation.assets import Assets
from ego_pose_ros.simulation.body import Body, Placing, random_body
from ego_pose_ros.simulation.figure import JOINT_DEPTHS, Figure, dress
from ego_pose_ros.simulation.mesh import merge, mesh_of
from ego_pose_ros.simulation.motion import Motion
from ego_pose_ros.simulation.renderer import Renderer, Tracer
from ego_pose_ros.simulation.repertoire import random_motion
from ego_pose_ros.simulation.room import fittings, random_room


@dataclass(frozen=True)
class Shot:
    """One stereo frame. Each field is for the left camera, then the right."""

    images: list[np.ndarray]  # RGB uint8
    slots: list[np.ndarray]  # the material slot of each pixel
    ranges: list[np.ndarray]  # metres to what each pixel shows
    unobstructed: np.ndarray  # (2, 22) nothing hides the joint; it may still be outside the lens


class Take:
    """A random scene for a rig.

    With `worn` false the helmet moves with nobody in it. With `passer_by` someone else walks past.
    """

    def __init__(
        self,
        assets: Assets,
        rig: Rig,
        frames: int,
        rng: np.random.Generator,
        choose: Callable[[Assets, Body, int, np.random.Generator], Motion] = random_motion,
        worn: bool = True,
        passer_by: bool = False,
        placing: Placing | None = None,
    ) -> None:
        self._assets, self._rig, self._rng, self._worn = assets, rig, rng, worn
        body = random_body(assets, rng, placing)
        self.motion = choose(assets, body, frames, rng)
        self._people: list[tuple[Figure, np.ndarray]] = []
        if worn:
            self._people.append((dress(assets, body, rig.baseline, rng), self.motion.map_from_rest))
        if passer_by:
            self._people.append(self._passer_by())
        room = random_room(self.motion.joints, rng) + fittings(self.motion, rng)
        self._room = Tracer(mesh_of(room))

    def _passer_by(self) -> tuple[Figure, np.ndarray]:
        """Someone whose slots are the scene's, and who is a metre away half-way through."""
        assets, rng, frames = self._assets, self._rng, len(self.motion.joints)
        body = random_body(assets, rng)
        figure, walk = (
            dress(assets, body, 0.1, rng),
            random_motion(assets, body, frames, rng, "stroll"),
        )
        clothed = (figure.mesh.slots >= Slot.TOP) & (figure.mesh.slots <= Slot.GEAR)
        slots = np.where(clothed, figure.mesh.slots + Slot.PROP, Slot.OTHER_SKIN)
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
        here, there = (motion.joints[frames // 2, 0] * (1, 1, 0) for motion in (self.motion, walk))
        place = rigid(turn, here + turn @ ((0, rng.uniform(0.8, 1.3), 0) - there))
        return replace(figure, mesh=replace(figure.mesh, slots=slots)), place @ walk.map_from_rest

    @cached_property
    def _uv(self) -> np.ndarray:
        figures = [figure.mesh for figure, _ in self._people]
        return merge([self._room.mesh, *figures]).texture_coordinates()

    def new_appearance(self, blank_floor: bool = False) -> Appearance:
        """Draw materials and light for this take."""
        centre = self.motion.joints.mean(axis=(0, 1))
        return random_appearance(self._assets.atlas, centre, self._rng, blank_floor)

    def scene_range(self, frame: int, side: int, rays: np.ndarray) -> np.ndarray:
        """Metres to the room, through the wearer, along a camera's rays (..., 3)."""
        return self._room.cast(*self._in_map(frame, side, rays)).range

    def shoot(
        self, frame: int, rays: list[np.ndarray], look: Appearance, rng: np.random.Generator
    ) -> Shot:
        """Render a frame along each camera's own rays (H, W, 3)."""
        people = [figure.posed(poses[frame]) for figure, poses in self._people]
        tracer = Tracer(merge([self._room.mesh, *people]))
        renderer = Renderer(tracer, self._uv, self._assets.atlas, look)
        images, slots, ranges, unobstructed = [], [], [], []
        for side, lens in enumerate(self._rig.lenses):
            origin, directions = self._in_map(frame, side, rays[side])
            image, hits = renderer.render(origin, directions, 1 / float(lens.fx), rng)
            to_joints = self.motion.joints[frame] - origin
            free = tracer.cast(origin, unit(to_joints)).range
            images.append(image)
            slots.append(hits.slots)
            ranges.append(hits.range)
            hidden = free < np.linalg.norm(to_joints, axis=1) - JOINT_DEPTHS
            unobstructed.append(~hidden & self._worn)
        return Shot(images, slots, ranges, np.array(unobstructed))

    def _in_map(self, frame: int, side: int, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        map_from_camera = self.motion.map_from_helmet[frame] @ self._rig.helmet_from_camera[side]
        return map_from_camera[:3, 3], rays @ map_from_camera[:3, :3].T.astype(rays.dtype)

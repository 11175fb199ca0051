"""A random body, and where the cameras sit on its head."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.simulation.assets import Z_UP, Assets

SKIN_VERTICES = 13380
_EYE_VERTICES = slice(14598, 14742)


@dataclass(frozen=True)
class Body:
    """An undressed body at rest, with B bones."""

    vertices: np.ndarray
    bones: dict[str, int]
    parents: np.ndarray  # (B,)
    heads: np.ndarray  # (B, 3)
    fingertips: np.ndarray  # (2, 3) left and right
    rest_from_helmet: np.ndarray  # (4, 4)

    def head_of(self, bone: str) -> np.ndarray:
        """Where a bone starts."""
        return self.heads[self.bones[bone]]

    @property
    def eye_height(self) -> float:
        """The z of the eyes."""
        return float(self.vertices[_EYE_VERTICES, 2].mean())


@dataclass(frozen=True)
class Placing:
    """Where the cameras are on the head."""

    ahead: float  # metres in front of the brow
    tilt: float  # degrees from straight down, toward the body


def random_body(assets: Assets, rng: np.random.Generator, placing: Placing | None = None) -> Body:
    """A blend of two of the split's bodies. The cameras' `placing` is random unless given."""
    pair = rng.choice(assets.body_indices, 2)
    shares = rng.dirichlet([0.5, 0.5]) * rng.uniform(0.96, 1.04)
    vertices, heads = (
        np.tensordot(shares, assets.bodies[key][pair], 1)[:, Z_UP] for key in ("verts", "joints")
    )
    bones = {name: index for index, name in enumerate(assets.bodies["bones"].tolist())}
    skin = vertices[:SKIN_VERTICES]
    fingertips = []
    for side in ("Left", "Right"):
        fingers = skin[assets.bodies["skin_idx"][: len(skin), 0] == bones[f"{side}HandFinger1"]]
        reach = np.linalg.norm(fingers - heads[bones[f"{side}Hand"]], axis=1)
        fingertips.append(fingers[reach.argmax()])

    eyes = vertices[_EYE_VERTICES]
    brow = np.array([eyes[:, 0].max() + 0.005, 0.0, eyes[:, 2].mean()])
    offset = (0.02 + 0.08 * rng.random() ** 1.5, rng.normal(0, 0.003), rng.uniform(-0.015, 0.06))
    tilt = (rng.normal(0, 1.5), rng.triangular(-24, 0, 24), rng.normal(0, 1.5))
    if placing:
        offset, tilt = (placing.ahead, *offset[1:]), (tilt[0], placing.tilt, tilt[2])
    mount = rigid(Rotation.from_euler("xyz", tilt, degrees=True).as_matrix(), brow + offset)
    return Body(vertices, bones, assets.bodies["parents"], heads, np.array(fingertips), mount)

"""The helmet's recent path as the tracker knows it, and the motion prior's examples."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import Dataset

from ego_pose_ros.geometry.skeleton import JOINT, JOINT_NAMES, MIRRORED
from ego_pose_ros.geometry.transforms import invert
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.simulation.clips import carried_forward

# The detector's usual error on each axis as a share of the range, and how often it sees a joint
# that the trunk does not hide: the limb's own flesh hides most knees and ankles.
_PARTS = {
    "elbow": (0.07, 0.5), "wrist": (0.05, 1.0), "fingertip": (0.06, 0.9),
    "knee": (0.07, 0.3), "ankle": (0.08, 0.1), "toe": (0.06, 0.75),
}  # fmt: skip
_ERROR, _SEEN = torch.tensor(
    [_PARTS.get(name.split("_")[-1], (0.035, 1.0)) for name in JOINT_NAMES]
).T
_HANDS = torch.tensor([name.endswith(("wrist", "fingertip")) for name in JOINT_NAMES])
NO_MAPPING_SHARE, _SHORT_PATH_SHARE = 0.2, 0.25


def path_to(assumed: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`now_from_past` (..., N, 3, 4) of poses (..., N, 4, 4), with the last one assumed."""
    path = invert(assumed)[..., None, :, :] @ poses
    path[..., -1, :, :] = np.eye(4)
    return path[..., :3, :].astype(np.float32)


class Motions(Dataset[dict[str, np.ndarray]]):
    """The last frame of each stretch of motion, with what came before it."""

    def __init__(self, parts: list[list[np.ndarray]]) -> None:
        """Each part has M stretches' `positions` and `map_from_helmet`, as clips have them."""
        assumed = [carried_forward(poses[:, -1]) for _, poses in parts]
        self._arrays = {
            "positions": np.concatenate([points[:, -WINDOW_FRAMES:] for points, _ in parts]),
            "now_from_past": np.concatenate(
                [
                    path_to(now, poses[:, :, 0])
                    for now, (_, poses) in zip(assumed, parts, strict=True)
                ]
            ),
            "floor": np.concatenate([now[:, 2] for now in assumed], dtype=np.float32),
        }

    def __len__(self) -> int:
        return len(self._arrays["floor"])

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return {key: values[index % len(self)] for key, values in self._arrays.items()}


def as_tracked(batch: dict[str, Tensor]) -> tuple[Tensor, ...]:
    """A batch of `Motions` as a detector and a mapper would give it, mirrored in part.

    Returns the points, whether each is seen, `now_from_past`, the floor and the true last pose.
    """
    points, path, floor = batch["positions"], batch["now_from_past"], batch["floor"]
    count = len(points)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, device=points.device)

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, device=points.device)

    mirror = uniform(1, 1, 1) < 0.5
    signs = torch.where(mirror, points.new_tensor([1, -1, 1, 1]), 1)
    points = torch.where(mirror, points[:, :, MIRRORED.tolist()], points) * signs[..., :3]
    path, floor = path * signs * signs[..., :3].transpose(2, 3), floor * signs[:, 0, 0]

    ranges = points.norm(dim=-1, keepdim=True)
    seen = _in_sight(points, 0.08 + 0.1 * uniform(1, 1)) & (
        uniform(*points.shape[1:3]) > 0.2 * uniform(1, 1)
    )
    seen &= uniform(1, len(JOINT_NAMES)) < _SEEN.to(points)
    error = _ERROR.to(points) * torch.where(_HANDS.to(seen) & ~seen, 2, 1)
    error = error * (0.45 * normal(1, len(JOINT_NAMES)) - 0.1).exp()
    noise = (
        0.75 * normal(1, *points.shape[2:])
        + 0.45 * normal(*points.shape[1:])
        + 0.4 * normal(1, 1, 3)
    )
    found = points * (1 + 0.03 * normal(1, 1, 1)) + ranges * error[..., None] * noise

    mapping = uniform(1) > NO_MAPPING_SHARE
    first = (uniform(1) * PATH_FRAMES).floor() * (uniform(1) < _SHORT_PATH_SHARE)
    known = mapping & (torch.arange(PATH_FRAMES, device=points.device) >= first)
    path[:, :-1, :, 3] += 0.004 * normal(PATH_FRAMES - 1, 3)
    up, height = (
        normalize(floor[:, :3] + 0.01 * normal(3), dim=-1),
        floor[:, 3:] + 0.015 * normal(1),
    )
    floor = torch.cat([up, height], 1) * mapping
    return found, seen, path * known[..., None, None], floor, points[:, -1]


def _in_sight(points: Tensor, girth: Tensor) -> Tensor:
    """Roughly: below the cameras, in front of the face, and not behind a trunk of that radius."""
    rays = normalize(points, dim=-1)
    trunk = points[:, :, [JOINT[name] for name in ("pelvis", "spine_mid", "spine_upper")]]
    along = rays @ trunk.transpose(2, 3)
    aside = trunk.square().sum(-1)[:, :, None] - along**2
    behind = (aside < girth[..., None] ** 2) & (along < points.norm(dim=-1, keepdim=True))
    return ~behind.any(-1) & (rays[..., 2] < -0.1) & (rays[..., 0] > -0.6)

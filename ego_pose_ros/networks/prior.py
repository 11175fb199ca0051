"""The motion prior: the whole pose from the helmet's path and the joints that are in sight.

The body hides the legs most of the time, but the head's sway and the arms' swing give the gait
away, and a planted foot is still where it was last seen. It needs no pictures to learn that.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from ego_pose_ros.geometry.skeleton import JOINT, JOINT_COUNT
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES

_WIDTH = 384
_BLOCKS = 2
_USUAL_HEIGHT = 1.5
_FIRST_ARM_JOINT, _FIRST_LEG_JOINT = JOINT["left_elbow"], JOINT["left_knee"]


class Steadied(NamedTuple):
    """A window in the body frame: at the helmet, with z up and y along the shoulders."""

    points: Tensor  # (B, T, 22, 3) with the helmet's own motion taken out, where that is known
    path: Tensor  # (B, PATH_FRAMES, 3, 4) body_from_helmet; zeros where unknown
    body_from_helmet: Tensor  # (B, 3, 3) now
    rise: Tensor  # (B, 1, 3) the helmet over its usual height; zeros without a floor


def steady(points: Tensor, now_from_past: Tensor, floor: Tensor) -> Steadied:
    """Take each frame's helmet-frame points (B, T, 22, 3) into the body frame of the last.

    Without a floor the trunk stands in for the vertical.
    """
    now = points[:, -1]
    has_floor = floor[:, :3].norm(dim=-1, keepdim=True)
    up = normalize(
        floor[:, :3] + (1 - has_floor) * (now[:, JOINT["neck"]] - now[:, JOINT["pelvis"]]), dim=-1
    )
    across = now[:, JOINT["left_shoulder"]] - now[:, JOINT["right_shoulder"]]
    forward = normalize(torch.linalg.cross(across, up), dim=-1)
    turn = torch.stack([forward, torch.linalg.cross(up, forward), up], 1)

    recent = now_from_past[:, -WINDOW_FRAMES:]
    unknown = 1 - recent[..., :1, :3].square().sum(-1, keepdim=True)
    moved = points @ recent[..., :3].transpose(2, 3) + recent[:, :, None, :, 3] + unknown * points
    rise = pad(floor[:, 3:] - _USUAL_HEIGHT * has_floor, (2, 0))
    return Steadied(
        moved @ turn[:, None].transpose(2, 3), turn[:, None] @ now_from_past, turn, rise[:, None]
    )


class MotionPrior(nn.Module):
    """A residual perceptron."""

    def __init__(self) -> None:
        super().__init__()
        inputs = WINDOW_FRAMES * JOINT_COUNT * 4 + PATH_FRAMES * 12 + 3
        self.standardise = nn.BatchNorm1d(inputs, affine=False, eps=1e-4)
        self.first = nn.Linear(inputs, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(_WIDTH),
                nn.Linear(_WIDTH, _WIDTH),
                nn.GELU(),
                nn.Dropout(0.1),
                nn.Linear(_WIDTH, _WIDTH),
            )
            for _ in range(_BLOCKS)
        )
        self.head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 4 * JOINT_COUNT))

    def forward(self, window: Steadied, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Body-frame joints (B, 22, 3) and the log of their error (B, 22, 1).

        Leg joints that are not `seen` (B, T, 22) have no effect.
        """
        index = torch.arange(JOINT_COUNT, device=seen.device)
        seen = seen & (index >= _FIRST_ARM_JOINT)  # whether the trunk shows depends on the rig
        used = (seen | (index < _FIRST_LEG_JOINT))[..., None]
        points = (window.points + window.rise[:, None]) * used
        # Differences show motion, which is small beside the positions.
        points = torch.cat([(points[:, :-1] - points[:, -1:]) * used[:, :-1], points[:, -1:]], 1)
        path = window.path[:, :-1] - window.path[:, 1:]
        path = torch.cat([path * (window.path[:, :-1] != 0), window.path[:, -1:]], 1)
        cues = [points, seen.to(points.dtype), path, window.rise]
        hidden = self.first(self.standardise(torch.cat([cue.flatten(1) for cue in cues], 1)))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        joints, log_error = (
            self.head(hidden).float().unflatten(1, (JOINT_COUNT, 4)).split([3, 1], -1)
        )
        return 0.3 * joints - window.rise, log_error - 2.8

"""`geometry.aim`, `geometry.virtual` and `geometry.patch_range`, for batches of tensors."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from ego_pose_ros.geometry import aim, patch_range
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.virtual import VIEW_ANGLE, virtual_lens

_LENS = virtual_lens(2)


def axes_from(z: Tensor, y_hint: Tensor) -> Tensor:
    """As `transforms.axes_from`."""
    z = normalize(z, dim=-1)
    x = normalize(torch.linalg.cross(y_hint, z), dim=-1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -1)


def rotation(turns: Tensor) -> Tensor:
    """The matrices (..., 3, 3) of rotation vectors (..., 3)."""
    angle = turns.norm(dim=-1)[..., None, None] + 1e-9
    identity = torch.eye(3, device=turns.device)
    skew = torch.linalg.cross(identity.expand(*turns.shape, 3), turns[..., None, :]) / angle
    return identity + angle.sin() * skew + (1 - angle.cos()) * skew @ skew


def aim_at(joints: Tensor) -> Tensor:
    """As `aim.aim_at`."""
    down = joints[..., JOINT["pelvis"], :] + joints[..., JOINT["spine_mid"], :]
    across = joints[..., JOINT["left_shoulder"], :] - joints[..., JOINT["right_shoulder"], :]
    x, y, z = axes_from(-down, across).unbind(-1)
    cosine, _, sine = aim.AHEAD[0].tolist()
    x, z = cosine * x - sine * z, sine * x + cosine * z
    axis = torch.stack([y[..., 2] - z[..., 1], z[..., 0] - x[..., 2], x[..., 1] - y[..., 0]], -1)
    angle = torch.atan2(axis.norm(dim=-1), x[..., 0] + y[..., 1] + z[..., 2] - 1)
    return rotation(normalize(axis, dim=-1) * angle.clamp(max=aim.MAX_TURN)[..., None])


def _angles(directions: Tensor) -> Tensor:
    """Each direction's angle from straight down, along the view's two axes: (..., 2)."""
    sideways = directions[..., :2].norm(dim=-1, keepdim=True) + 1e-12
    return -directions[..., :2].flip(-1) * torch.atan2(sideways, -directions[..., 2:]) / sideways


def to_view(directions: Tensor) -> Tensor:
    """As `virtual.to_view`, but directions outside the view land outside its rim."""
    angles = _angles(directions)
    within = angles.norm(dim=-1, keepdim=True).clamp(max=VIEW_ANGLE)
    return angles * float(_LENS.fx) * (1 + _LENS.distortion[0] * within**2)


def to_aimed(directions: Tensor) -> Tensor:
    """As `aim.to_aimed`."""
    return (torch.atan(_angles(directions) / float(aim.RADIANS)) / aim.BULGE).clamp(-1, 1)


def from_aimed(coordinates: Tensor) -> Tensor:
    """As `aim.from_aimed`."""
    angles = float(aim.RADIANS) * torch.tan(aim.BULGE * coordinates)
    angle = angles.norm(dim=-1, keepdim=True) + 1e-9
    return -torch.cat([angles.flip(-1) * angle.sin() / angle, angle.cos()], -1)


def match(views: Tensor, rays: Tensor, log_range: Tensor, baseline: Tensor) -> Tensor:
    """As `patch_range.patch_range`, for views (B, 2, S, S, 3), rays (B, 2, N, 3) and so on."""
    half, count, step = patch_range.HALF, patch_range.DISPARITIES, patch_range.STEP
    columns = torch.arange(-half, half + count, device=views.device)
    rows, outward = columns[: 2 * half + 1], (1 - 2 * torch.arange(2, device=views.device))
    outward = outward[:, None, None]
    lean, turn = rays[..., 1:2].clamp(-1, 1).asin(), torch.atan2(rays[..., :1], -rays[..., 2:])
    turns = (turn + step * rows / lean.cos().clamp(min=0.3))[..., None]
    leans = (lean + step * columns * outward)[..., None, :]
    parts = turns.sin() * leans.cos(), leans.sin(), -turns.cos() * leans.cos()
    grid = to_view(torch.stack(torch.broadcast_tensors(*parts), -1))
    grid = grid / grid.norm(dim=-1, keepdim=True).clamp(min=1)
    images = views.flatten(0, 1).permute(0, 3, 1, 2).float()
    own, other = (
        grid_sample(images, where.flatten(0, 1).flatten(1, 2), align_corners=False)
        .view(-1, 2, 3, *grid.shape[2:5])
        .transpose(2, 3)
        for where in (grid, grid.flip(1))
    )
    correlation = _correlation(own[..., : len(rows)], other.flip(1), rows)

    def correction(disparity: Tensor) -> Tensor:
        angle = step * disparity.clamp(min=0.3)
        across = (lean + outward * angle).cos().clamp(min=0.05)
        return (baseline[:, None, None, None] * across / angle.sin()).log() - log_range[..., None]

    score = correlation - patch_range.PULL * correction(columns[half:-half].float()) ** 2
    best = score.argmax(-1, keepdim=True).clamp(1, count - 2)
    before, peak, after = (correlation.gather(-1, best + k) for k in (-1, 0, 1))
    between = (after - before) / 2 / (2 * peak - before - after).clamp(min=1e-3)
    return torch.cat([correction(best + between.clamp(-0.5, 0.5)), peak], -1)


def _correlation(patches: Tensor, strips: Tensor, rows: Tensor) -> Tensor:
    """Of patches (..., 3, h, h) with each window of strips (..., 3, h, w)."""
    middle = slice(patch_range.HALF - 1, patch_range.HALF + 2)
    unlike = (patches - patches[..., middle, middle].mean((-2, -1), keepdim=True)).abs().mean(-3)
    centred = (rows[:, None] ** 2 + rows**2) / patch_range.CENTRED_SPREAD
    weights = (-centred - unlike / patch_range.LIKE_LEVELS).flatten(-2).softmax(-1)
    weights = weights[..., None, None, :]
    windows = torch.cat([patches[..., None, :], strips.unfold(-1, len(rows), 1)], -2)
    windows = windows.transpose(-3, -2).flatten(-2)
    windows = windows - (windows * weights).sum(-1, keepdim=True)
    covariance = (windows * (weights * windows[..., :1, :])).sum((-3, -1))
    variance = (windows**2 * weights).sum((-3, -1)) + patch_range.NOISE_VARIANCE
    return covariance[..., 1:] / (variance[..., 1:] * variance[..., :1]).sqrt()

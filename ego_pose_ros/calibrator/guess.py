"""A first calibration from sightings alone, near enough for bundle adjustment."""

from collections.abc import Sequence

import numpy as np

from ego_pose_ros.calibrator.adjustment import Fit
from ego_pose_ros.calibrator.board import Board, Pair, Sighting
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import apply, invert, rigid

# Focal lengths to try, as shares of the image's longer side.
_FOCAL_SHARES = np.geomspace(0.14, 0.9, 24)


def first_guess(
    board: Board, pairs: Sequence[Pair], shapes: Sequence[tuple[int, ...]]
) -> tuple[Fit, list[Pair]]:
    """A rough fit, and the pairs with a chessboard's corners numbered alike in both cameras.

    `shapes` are the two images'. Both cameras must see the board in some of the pairs.
    """
    lenses = [
        _lens([p[side] for p in pairs if len(p[side].points)], shapes[side]) for side in (0, 1)
    ]
    poses = np.array([[_pose(*both) for both in zip(lenses, pair, strict=True)] for pair in pairs])
    shared = np.flatnonzero(np.isfinite(poses).all(axis=(1, 2, 3)))

    # Each view offers a transform for each way of numbering. Only the right ones agree.
    turns = board.symmetries
    offers = poses[shared, 1, None] @ rigid(turns.swapaxes(1, 2)) @ invert(poses[shared, 0, None])
    scale = np.array([1, 1, 1, 1 / np.median(np.linalg.norm(poses[shared, 0, :3, 3], axis=1))])
    candidates = offers.reshape(-1, 4, 4)
    gaps = np.array([np.linalg.norm((offers - one) * scale, axis=(2, 3)) for one in candidates])
    best = np.median(gaps.min(axis=2), axis=1).argmin()
    right_from_left = candidates[best]

    numbered = list(pairs)
    for view, turn in zip(shared.tolist(), turns[gaps[best].argmin(axis=1)], strict=True):
        left, right = pairs[view]
        numbered[view] = left, Sighting(right.points @ turn.T, right.pixels)
    from_right = invert(right_from_left) @ poses[:, 1]
    left_from_board = np.where(np.isfinite(poses[:, 0, :1, :1]), poses[:, 0], from_right)
    return Fit((lenses[0], lenses[1]), right_from_left, left_from_board), numbered


def _lens(sightings: Sequence[Sighting], shape: tuple[int, ...]) -> Lens:
    """The centred, ideal fisheye through which the boards look flattest."""
    height, width = shape

    def error(lens: Lens) -> float:
        misses = [lens.project(apply(_pose(lens, s), s.points)) - s.pixels for s in sightings]
        return float(np.mean([np.log(np.median(np.abs(miss)) + 0.1) for miss in misses]))

    # A shorter lens would see further round than straight behind.
    shortest = np.hypot(width, height) / 2 / 3
    focals = np.unique(np.maximum(_FOCAL_SHARES * max(shape), shortest)).tolist()
    return min((Lens(width, height, f, f, width / 2, height / 2) for f in focals), key=error)


def _pose(lens: Lens, sighting: Sighting) -> np.ndarray:
    """`camera_from_board` by a homography onto rays, which may point backward; NaN if unseen."""
    if not len(sighting.points):
        return np.full((4, 4), np.nan)
    rays = lens.unproject(sighting.pixels)
    centre, size = sighting.points.mean(axis=0), sighting.points.std()
    flat = (sighting.points - centre) / size + (0, 0, 1)
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    normal = np.einsum("nij,nk,nl->ikjl", across, flat, flat).reshape(9, 9)
    homography = np.linalg.eigh(normal)[1][:, 0].reshape(3, 3)
    homography *= np.sign(np.sum(rays * (flat @ homography.T)))
    u, stretch, vt = np.linalg.svd(homography[:, :2], full_matrices=False)
    x, y = (u @ vt).T
    rotation = np.column_stack([x, y, np.cross(x, y)])
    return rigid(rotation, homography[:, 2] * size / stretch.mean() - rotation @ centre)

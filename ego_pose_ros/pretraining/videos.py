"""The second stage's examples: windows of takes, through the finished detector's eyes."""

import torch
from torch import Tensor

from ego_pose_ros.geometry.skeleton import WRISTS
from ego_pose_ros.networks.detector import Detector, PairOutput
from ego_pose_ros.pretraining.casts import FRAMES
from ego_pose_ros.pretraining.scenes import random_scenes
from ego_pose_ros.pretraining.sightlines import aim_at, match
from ego_pose_ros.pretraining.studio import Studio
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.training.flaws import Batch
from ego_pose_ros.training.precision import mixed_precision

# Early frames give short windows and paths, as at start-up. A few suffice.
_LAST_FRAMES = (
    *range(FRAMES),
    *range(WINDOW_FRAMES - 1, FRAMES),
    *[*range(PATH_FRAMES - 1, FRAMES)] * 4,
)


@torch.no_grad()
def watch(studio: Studio, detector: Detector, count: int) -> Batch:
    """Render `count` takes and detect in them as the tracker does. Each row has all frames."""
    pool = studio.pool
    scenes = random_scenes(pool, count)
    baseline = pool.arrays["baseline"][scenes.casts]

    def detect(views: Tensor, aims: Tensor) -> PairOutput:
        aimed, rays = studio.aimed(views, aims)
        with mixed_precision(pool.device, True):
            found = detector(aimed.flatten(0, 1)[..., :3].contiguous())
        return detector.join(found, rays)

    def aims_by(found: PairOutput) -> Tensor:
        rays = found.joints[..., :3]
        return aim_at(torch.where(scenes.dead[..., None, None], rays.flip(1), rays))

    rows = []
    for frame in range(FRAMES):
        shot = studio.shoot(scenes, torch.full_like(scenes.casts, frame))
        if frame == 0:
            found = detect(shot.views, torch.eye(3, device=pool.device).expand(count, 2, 3, 3))
        found = detect(shot.views, aims_by(found))
        wrists = found.joints[:, :, WRISTS]
        rows.append(
            {
                "joints": found.joints,
                "features": found.features.half(),
                "descriptors": found.descriptors.half(),
                "wrist_matches": match(
                    shot.views[..., :3], wrists[..., :3], wrists[..., 3], baseline
                ),
                "scene_range": shot.scene_range.half(),
            }
        )
    takes = {key: torch.stack([row[key] for row in rows], 1) for key in rows[0]}
    for key in ("positions", "map_from_helmet", "assumed"):
        takes[key] = pool.arrays[key][scenes.casts, scenes.takes]
    return takes | {"baseline": baseline, "dead": scenes.dead}


class Videos:
    """Each call gives `count` random windows of watched takes, as `training.windows` has them."""

    def __init__(self, parts: list[Batch], count: int) -> None:
        self._takes = {key: torch.cat([part.pop(key) for part in parts]) for key in list(parts[0])}
        self._count, self._device = count, self._takes["joints"].device
        self._lasts = torch.tensor(_LAST_FRAMES, device=self._device)

    def __call__(self) -> Batch:
        """With no flaws yet."""
        takes, device = self._takes, self._device
        rows = torch.randint(len(takes["joints"]), (self._count,), device=device)
        last = self._lasts[torch.randint(len(self._lasts), (self._count,), device=device)]
        steps = last[:, None] + torch.arange(1 - PATH_FRAMES, 1, device=device)
        frames = steps[:, -WINDOW_FRAMES:].clamp(min=0)
        keys = ("joints", "features", "scene_range", "wrist_matches", "positions")
        window = {key: takes[key][rows[:, None], frames].float() for key in keys}

        assumed = takes["assumed"][rows, last]
        poses = takes["map_from_helmet"][rows[:, None], steps.clamp(min=0), :3]
        poses[..., 3] -= assumed[:, None, :3, 3]
        path = assumed[:, None, :3, :3].mT @ poses
        path[:, -1] = torch.eye(3, 4, device=device)
        tracked = last[:, None] > 0
        return window | {
            "descriptors": takes["descriptors"][rows, last].float(),
            "depth_valid": frames < last[:, None],
            "floor": assumed[:, 2] * tracked,
            "now_from_past": path * ((steps >= 0) & tracked)[..., None, None],
            "baseline": takes["baseline"][rows],
            "dead": takes["dead"][rows],
        }

"""Chooses what a wearer does: a captured excerpt, a scripted posture, or a long walk."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.simulation.assets import MOTION_FPS, Assets, Performance
from ego_pose_ros.simulation.body import Body
from ego_pose_ros.simulation.motion import Bearing, Motion, retarget
from ego_pose_ros.simulation.remix import at_any_pace, mirrored, restless, with_arms_of
from ego_pose_ros.simulation.scripts import POSTURES, stroll

_HANDS = [JOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("wrist", "fingertip")]
_ATTEMPTS = 200
# How often each scripted posture is drawn when no category is asked for.
_POSTURE_SHARES = {"seated": 0.04, "desk": 0.08, "kneeling": 0.02, "crawling": 0.015, "lying": 0.02}
_UNUSUAL_SHARE, _OTHER_ARMS_SHARE = 0.3, 0.12
_WALKS = ("stroll", "stairs")
_STROLL_RADIUS = 9.0
_STAIRS = (1.2, 3.6, 1.36)
_BEARING: Bearing = {"neck": (2, 5, 3), "head": (2, 6, 3), "spine": (1, 3, 1), "chest": (1, 3, 1)}
_BEARING |= dict.fromkeys(("collar_l", "collar_r", "upperarm_l", "upperarm_r"), (4, 2, 4))
_UNUSUAL_BEARING = _BEARING | {"neck": (4, 5, 12), "head": (5, 6, 12), "chest": (3, 3, 7)}
_UNUSUAL_BEARING |= dict.fromkeys(("upperarm_l", "upperarm_r"), (8, 8, 12))
_UNUSUAL_BEARING |= dict.fromkeys(("thigh_l", "thigh_r"), (4, 4, 5))


Change = Callable[[Performance], Performance]


def unusual_motion(
    assets: Assets, body: Body, frames: int, rng: np.random.Generator, change: Change | None = None
) -> Motion:
    """The oddest of a few motions with exaggerated bearing: most captures are plain walking."""
    motions = [_draw(assets, body, frames, rng, None, _UNUSUAL_BEARING, change) for _ in range(4)]
    poses = np.array([motion.positions for motion in motions])
    distances = np.linalg.norm(poses - np.median(poses, axis=(0, 1)), axis=-1)
    return motions[np.minimum(distances, 0.4).mean(axis=(1, 2)).argmax()]


def random_motion(
    assets: Assets,
    body: Body,
    frames: int,
    rng: np.random.Generator,
    category: str | None = None,
    change: Change | None = None,
) -> Motion:
    """`frames` frames of a category of the assets or a scripted one; by default, of any."""
    if category is None and rng.random() < sum(_POSTURE_SHARES.values()):
        shares = np.array(list(_POSTURE_SHARES.values()))
        category = str(rng.choice(list(_POSTURE_SHARES), p=shares / shares.sum()))
    motion = _draw(assets, body, frames, rng, category, _BEARING, change)
    return _up_stairs(motion) if category == "stairs" else motion


def remixed_motion(assets: Assets, body: Body, frames: int, rng: np.random.Generator) -> Motion:
    """A plain or an unusual motion, changed so that millions of them do not repeat the captures."""

    def change(performance: Performance) -> Performance:
        performance = at_any_pace(performance, frames, rng)
        if rng.random() < _OTHER_ARMS_SHARE:
            performance = with_arms_of(_any(assets, frames, None, rng), performance, rng)
        return restless(mirrored(performance) if rng.random() < 0.5 else performance, rng)

    choose = unusual_motion if rng.random() < _UNUSUAL_SHARE else random_motion
    return choose(assets, body, frames, rng, change=change)


@lru_cache(maxsize=32)
def _choices(assets: Assets, frames: int, category: str | None) -> tuple[list[dict], np.ndarray]:
    """The clips that suit, and their chances. Rare categories get more than their share."""
    source = "walk" if category in _WALKS else None if category in POSTURES else category
    clips = [
        clip
        for clip in assets.clips
        if (int(clip["frames"]) >= frames or category in _WALKS)
        and source in (None, clip["category"])
    ]
    counts = Counter(clip["category"] for clip in clips)
    chances = np.array([int(c["frames"]) ** 0.6 / counts[c["category"]] ** 0.3 for c in clips])
    return clips, chances / chances.sum()


def _any(
    assets: Assets, frames: int, category: str | None, rng: np.random.Generator
) -> Performance:
    clips, chances = _choices(assets, frames, category)
    return assets.performance(clips[rng.choice(len(clips), p=chances)])


def _draw(
    assets: Assets,
    body: Body,
    frames: int,
    rng: np.random.Generator,
    category: str | None,
    bearing: Bearing,
    change: Change | None,
) -> Motion:
    """A clean excerpt."""
    for _ in range(_ATTEMPTS if _choices(assets, frames, category)[0] else 0):
        performance = _any(assets, frames, category, rng)
        if category in _WALKS:
            walk = stroll(performance, frames, (category == "stroll") / _STROLL_RADIUS)
            if walk is None:
                continue
            performance = walk
        performance = change(performance) if change else performance
        if category in POSTURES:
            performance = POSTURES[category](performance, rng)
        start = int(rng.integers(len(performance.root) - frames + 1))
        if performance.usable[start : start + frames].all():
            motion = retarget(performance, body, start, frames, bearing, rng)
            # On other proportions a hand can pass through the cameras.
            if np.linalg.norm(motion.positions[:, _HANDS], axis=-1).min() > 0.09:
                return motion
    known = sorted({clip["category"] for clip in assets.clips} | {*POSTURES, *_WALKS})
    raise InputError(
        f"{assets.folder} has no clean {category or 'motion'} clip of {frames / MOTION_FPS:g} s in "
        f"this split. Ask for a shorter one, or for another of {', '.join(known)}."
    )


def _up_stairs(walk: Motion) -> Motion:
    """Lift a straight walk over a flight. The head moves as on stairs; the gait does not."""
    foot, top, rise = _STAIRS
    lift = np.zeros((len(walk.joints), 4, 4))
    lift[:, 2, 3] = np.interp(walk.joints[:, JOINT["pelvis"], 0], (foot - 0.3, top), (0, rise))
    return replace(
        walk,
        map_from_rest=walk.map_from_rest + lift[:, None],
        map_from_helmet=walk.map_from_helmet + lift,
        joints=walk.joints + lift[:, None, :3, 3],
        stairs=_STAIRS,
    )

"""Random scenes: a take of the pool, in mixed looks, under a new light, through new cameras."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ego_pose_ros.geometry.virtual import VIEW_ANGLE, virtual_lens
from ego_pose_ros.pretraining.casts import LOOKS, TAKES
from ego_pose_ros.pretraining.pool import Pool
from ego_pose_ros.simulation.appearance import PROP_SLOTS, Slot
from ego_pose_ros.training.flaws import random_dead


class Scenes(NamedTuple):
    """P scenes. `render.cu` describes the rows of the last five."""

    casts: Tensor  # (P,) in the pool
    takes: Tensor  # (P,) of each cast
    worn: Tensor  # (P,) bool
    dead: Tensor  # (P, 2) bool; such a camera's view is a copy of the other's
    solids: Tensor
    materials: Tensor
    patches: Tensor
    lights: Tensor  # the lamp is placed from the floor below the wearer
    sensors: Tensor


class _Dice:
    """Random columns for `count` rows."""

    def __init__(self, count: int, device: torch.device) -> None:
        self._count, self._device = count, device

    def whole(self, limit: int) -> Tensor:
        return torch.randint(limit, (self._count,), device=self._device)

    def uniform(self, low: float = 0, high: float = 1, columns: int = 1) -> Tensor:
        return torch.empty(self._count, columns, device=self._device).uniform_(low, high)

    def normal(self, mean: float, spread: float, columns: int = 1) -> Tensor:
        return torch.empty(self._count, columns, device=self._device).normal_(mean, spread)

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share


def random_scenes(pool: Pool, count: int, unworn: int = 0) -> Scenes:
    """In the last `unworn` of them, nobody wears the helmet."""
    dice, arrays = _Dice(count, pool.device), pool.arrays
    casts, takes = dice.whole(len(pool)), dice.whole(TAKES)
    dead = random_dead(count, pool.device)
    sensors = _sensors(dice)
    return Scenes(
        casts,
        takes,
        torch.arange(count, device=pool.device) < count - unworn,
        dead,
        arrays["solids"][casts, takes],
        _materials(pool, dice),
        arrays["patches"][casts, dice.whole(LOOKS)],
        _lights(dice),
        torch.where(dead[..., None], sensors.flip(1), sensors),
    )


def _materials(pool: Pool, dice: _Dice) -> Tensor:
    """One look for the wearer and another for the room, with garments from any surface."""
    wearer, room, spare = (
        pool.arrays["materials"][dice.whole(len(pool)), dice.whole(LOOKS)] for _ in range(3)
    )
    rest = slice(Slot.FLOOR, Slot.PROP + PROP_SLOTS)
    wearer[:, rest] = room[:, rest]
    for slot in (Slot.TOP, Slot.BOTTOM, Slot.SHOES):
        other = torch.where(dice.chance(0.25), spare[:, Slot.PROP + slot], spare[:, slot])
        wearer[:, slot] = torch.where(dice.chance(0.3), other, wearer[:, slot])
    wearer[:, Slot.FLOOR] = torch.where(dice.chance(0.15), spare[:, Slot.PROP], room[:, Slot.FLOOR])
    wearer[:, Slot.NOTHING] = spare[:, Slot.FLOOR]  # its texture stains every surface
    return wearer


def _lights(dice: _Dice) -> Tensor:
    share, power = dice.uniform(0.05, 0.8), dice.uniform(1.0, 1.42) ** 2
    warmth = dice.normal(0, 0.1, 2)[..., None] * torch.linspace(1, -1, 3, device=share.device)
    brighter = dice.normal(0, 0.7, 3)
    brighter[:, 2] += 0.6
    columns = [
        dice.normal(0, 1.5, 2),
        dice.uniform(2.1, 3.3),
        power * share * warmth[:, 0].exp(),
        power * (1 - share) * warmth[:, 1].exp(),
        normalize(brighter) * dice.uniform(0.1, 0.65),
        dice.normal(0, 70, 3),  # the folds' waves, a metre
        dice.normal(0, 25, 3),
        dice.uniform(0.05, 1.2),
        dice.uniform() ** 2 * 0.8,
        dice.uniform() ** 2,
    ]
    return torch.cat(columns, 1)


def _sensors(dice: _Dice) -> Tensor:
    """(P, 2, 19): two cameras of one make, with a lens of 150 to 200 degrees, sometimes cropped."""
    lens = virtual_lens(2)
    half_angle = (dice.uniform(73, 102, 2).mean(1, True).deg2rad()).clamp(max=VIEW_ANGLE)
    radius = float(lens.fx) * half_angle * (1 + lens.distortion[0] * half_angle**2)
    crops = [2 - dice.chance(share) * dice.uniform(1.03, 1.25) for share in (0.045, 0.105)]
    blur, chroma_blur = dice.uniform(-0.05, 0.25), dice.uniform()
    streak = dice.normal(0, 1.2, 2) * dice.chance(0.12)
    saturation = dice.uniform(0.55, 1.25) * ~dice.chance(0.07)
    gamma, gain = dice.normal(-0.06, 0.18), dice.normal(0.02, 0.17)
    rim, vignette, noise = 0.005 + 0.07 * dice.uniform() ** 2, dice.uniform(), dice.uniform()

    def camera() -> Tensor:
        columns = [
            blur + dice.normal(0, 0.025),
            streak,
            chroma_blur,
            radius,
            rim,
            dice.normal(0, 0.008, 2),
            *crops,
            0.6 * vignette**2,
            saturation,
            (gamma + dice.normal(0, 0.06)).exp(),
            dice.uniform(0, 14),
            8 * noise**3,
            dice.uniform(0, 60000).floor(),
            (gain + dice.normal(0, 0.1) + dice.normal(0, 0.03, 3) * (saturation > 0)).exp(),
        ]
        return torch.cat(columns, 1)

    return torch.stack([camera(), camera()], 1)

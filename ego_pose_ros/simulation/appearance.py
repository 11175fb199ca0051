"""Random materials and light for a scene."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.simulation.textures import Atlas


class Slot(IntEnum):
    """What a triangle belongs to. Clips store these numbers."""

    NOTHING = 0
    SKIN = 1
    EYES = 2
    TOP = 3
    BOTTOM = 4
    SHOES = 5
    SOCKS = 6
    GEAR = 7
    FLOOR = 8
    WALL = 9
    PROP = 10  # the first of PROP_SLOTS
    OTHER_SKIN = 26
    LIPS = 27
    HAIR = 28
    PRINT = 29
    HELD = 30


PROP_SLOTS = 16


def is_wearer(slots: np.ndarray) -> np.ndarray:
    """Where an array of slots shows the body, its clothes, what it holds or the helmet."""
    return (slots >= Slot.SKIN) & (slots <= Slot.GEAR) | (slots >= Slot.LIPS)


@dataclass(frozen=True)
class Material:
    """A texture that blends between two display-space colours."""

    tile: int
    metres: float  # covered by one tile
    dark: np.ndarray
    bright: np.ndarray
    gloss: float = 0.0
    turn: float = 0.0  # of the texture, radians


@dataclass(frozen=True)
class Appearance:
    """A material for every slot, a lamp that casts soft shadows, and the room's ambient light."""

    materials: list[Material]
    lamp: np.ndarray  # position in the map
    lamp_radius: float
    lamp_share: float  # of all light
    ambient_direction: np.ndarray  # toward the brighter side; its length is the contrast
    tint: np.ndarray  # (3,) exposure and white balance


def random_appearance(
    atlas: Atlas, centre: np.ndarray, rng: np.random.Generator, blank_floor: bool = False
) -> Appearance:
    """Dress and light a scene whose wearer stands near the map position `centre`."""
    skin = _skin_colour(rng)
    materials = [
        _plain(atlas, rng, np.zeros(3)),
        _plain(atlas, rng, skin, mottle=0.14, gloss=rng.uniform(0, 0.25)),
        _plain(atlas, rng, np.full(3, rng.uniform(0.05, 0.5))),
        _surface(atlas, rng, plain=0.35, photo=0.2, photos=("fabric",), metres=(0.1, 0.6)),
        _surface(atlas, rng, plain=0.6, photo=0.25, photos=("fabric",), metres=(0.1, 0.6)),
        _plain(atlas, rng, _colour(rng), mottle=0.3, gloss=0.1),
        _plain(atlas, rng, _colour(rng)),
        _plain(atlas, rng, _colour(rng) * rng.choice([0.15, 0.15, 1])),
        _surface(atlas, rng, 0.08, 0.87, ("floor", "floor", "floor", "ground"), (0.6, 2.5)),
        _plain(atlas, rng, rng.uniform(0.55, 0.9) * rng.normal(1, 0.04, 3))
        if rng.random() < 0.4
        else _surface(atlas, rng, 0.25, 0.7, ("wall",), (1.0, 3.0)),
        *(
            _surface(atlas, rng, 0.4, 0.25, ("floor", "fabric"), (0.3, 1.2))
            for _ in range(PROP_SLOTS)
        ),
        _plain(atlas, rng, _skin_colour(rng), mottle=0.1),
        _plain(atlas, rng, skin * (0.9, 0.68, 0.7), gloss=0.2),
        _plain(atlas, rng, skin * rng.uniform(0.15, 0.8), mottle=0.5),
        *(_surface(atlas, rng, 0.4, 0.0, (), (0.05, 0.2)) for _ in (Slot.PRINT, Slot.HELD)),
    ]
    if rng.random() < 0.2:  # one colour from neck to toe, most often black
        colour = rng.choice([0.06, 0.1, 0.14, 0.9]) * rng.normal(1, 0.05, 3)
        for slot in (Slot.TOP, Slot.BOTTOM, Slot.SHOES, Slot.SOCKS):
            materials[slot] = _plain(atlas, rng, colour)
    if blank_floor:
        materials[Slot.FLOOR] = _plain(atlas, rng, np.full(3, 0.6), mottle=0.0)
    return Appearance(
        materials=materials,
        lamp=np.array([*(centre[:2] + rng.normal(0, 1.3, 2)), rng.uniform(2.0, 3.2)]),
        lamp_radius=rng.uniform(0.05, 0.7),
        lamp_share=rng.uniform(0.1, 0.75),
        ambient_direction=unit(rng.normal((0, 0, 0.6), 0.7)) * rng.uniform(0.2, 0.8),
        tint=rng.uniform(1.0, 1.45) * (1 + rng.normal(0, 0.04) * np.array([1, 0, -1])),
    )


def _colour(rng: np.random.Generator) -> np.ndarray:
    """Greys, black and white are as common as strong colours."""
    value = np.clip(rng.uniform(-0.05, 1.05), 0.07, 0.95)
    saturation = rng.choice([0.05, 0.2, 0.5, 0.9])
    hue = rng.random(3)
    hue = (hue - hue.min()) / np.ptp(hue)
    return value * (1 - saturation * hue)


def _skin_colour(rng: np.random.Generator) -> np.ndarray:
    share = rng.random()
    colour = share * np.array([0.93, 0.76, 0.66]) + (1 - share) * np.array([0.30, 0.18, 0.13])
    return colour * rng.normal(1, 0.025, 3)


def _plain(
    atlas: Atlas,
    rng: np.random.Generator,
    colour: np.ndarray,
    mottle: float = 0.2,
    gloss: float = 0.0,
) -> Material:
    spread = rng.uniform(0.2, 1) * mottle
    tile, metres = atlas.pick("clouds", rng), rng.uniform(0.2, 1)
    return Material(tile, metres, colour * (1 - spread), colour * (1 + spread), gloss)


def _surface(
    atlas: Atlas,
    rng: np.random.Generator,
    plain: float,
    photo: float,
    photos: tuple[str, ...],
    metres: tuple[float, float],
) -> Material:
    """A plain colour, a photograph or a pattern, with the given chances for the first two."""
    chance = rng.random()
    if chance < plain:
        return _plain(atlas, rng, _colour(rng), mottle=0.3)
    if chance < plain + photo:
        kind, dark, bright = rng.choice(photos), np.zeros(3), rng.normal(1, 0.06, 3)
    else:
        kind = rng.choice(["stripes", "checks", "blobs", "patches"])
        dark, bright = _colour(rng), _colour(rng)
    turn = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    gloss = rng.choice([0, 0, 0.25])
    return Material(atlas.pick(kind, rng), rng.uniform(*metres), dark, bright, gloss, turn)

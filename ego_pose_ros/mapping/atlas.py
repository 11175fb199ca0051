"""The maps so far: the one in use, and a few earlier ones that may yet be recognised."""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.mapping.places import Place, Places
from ego_pose_ros.mapping.surface import Surface

_EARLIER_MAPS = 3
_CANDIDATES = 5
_RAISED_METRES = 0.2
_MIN_AGREEMENT = 0.6
# This many rays are added as disagreeing, so that a handful proves nothing.
_DOUBT = 15
# A wall agrees all along its length. The right place must lead those half a metre from it.
_MIN_LEAD = 0.1
_SLIDES = [
    rigid(np.eye(3), (np.cos(angle) / 2, np.sin(angle) / 2, 0))
    for angle in np.linspace(0, 2 * np.pi, 16, endpoint=False)
]


@dataclass(eq=False)
class Map:
    """All that is known in one map frame."""

    number: int
    surface: Surface = field(default_factory=Surface)
    places: Places = field(default_factory=Places)


class Atlas:
    """`current` is None until a first map begins."""

    def __init__(self) -> None:
        self.current: Map | None = None
        self._earlier: list[Map] = []
        self._begun = self._visits = 0

    def clear(self) -> None:
        """Forget every map. Their numbers are not used again."""
        self.current = None
        self._earlier.clear()

    def begin(self) -> None:
        """Set the current map aside, and begin an empty one. The smallest makes room."""
        if len(self._earlier) == _EARLIER_MAPS:
            self._earlier.remove(min(self._earlier, key=lambda earlier: len(earlier.places)))
        if self.current:
            self._earlier.append(self.current)
        self._begun += 1
        self.current = Map(self._begun)

    def visit(
        self, place: Place, offsets: np.ndarray, map_from_eye: np.ndarray, thorough: bool
    ) -> np.ndarray | None:
        """Remember a place, or go back to an earlier map that knows it: `earlier_from_current`.

        Floor patterns repeat, so what stands on the floor must agree too, in the stereo points
        `offsets` (N, 3) from the eye. Each place tried is meshed, which is slow. So unless it is
        `thorough`, a visit tries one place of one map.
        """
        assert self.current is not None
        self._visits += 1
        turn = self._visits % max(len(self._earlier), 1)
        for earlier in self._earlier[::-1] if thorough else self._earlier[turn : turn + 1]:
            agreement = partial(_agreement, earlier.surface, offsets, map_from_eye, place.centre[2])
            moves = islice(earlier.places.candidates(place, thorough), _CANDIDATES)
            scored = [(agreement(move), move) for move in moves]
            best, move = max(scored, key=lambda pair: pair[0], default=(0, np.eye(4)))
            if best > _MIN_AGREEMENT and all(
                best - agreement(slide @ move) > _MIN_LEAD for slide in _SLIDES
            ):
                self._earlier.remove(earlier)
                self.current = earlier
                return move
        self.current.places.add(place)
        return None


def _agreement(
    surface: Surface, offsets: np.ndarray, map_from_eye: np.ndarray, floor: float, move: np.ndarray
) -> float:
    """Of the rays on which the surface or stereo is above the floor, the share that agree.

    `move` takes the eye and the floor into the surface's map.
    """
    map_from_eye, floor = move @ map_from_eye, floor + move[2, 3]
    ratios = surface.compare(offsets, map_from_eye)
    drops = offsets @ map_from_eye[2, :3]
    raised = map_from_eye[2, 3] + np.maximum(drops, drops * ratios) > floor + _RAISED_METRES
    return float((np.abs(ratios[raised] - 1) < 0.1).sum() / (raised.sum() + _DOUBT))

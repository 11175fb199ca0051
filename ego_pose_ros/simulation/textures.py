"""Photographed and procedural textures, packed with their mip levels into one image."""

from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError

TILE = 128
LEVELS = 7
_SIZES = TILE >> np.arange(LEVELS)
# Each level has a one-pixel border that wraps round, so that tiles repeat without a seam.
_STARTS = np.concatenate([[0], np.cumsum(_SIZES + 2)])
PER_ROW = 16
_PHOTOS = ("fabric", "floor", "ground", "wall")


class Atlas:
    """Tiles by kind: the photo folders, and `stripes`, `checks`, `blobs`, `clouds`, `patches`."""

    def __init__(self, folder: Path) -> None:
        rng = np.random.default_rng(0)
        groups = {kind: _photos(folder / kind) for kind in _PHOTOS}
        for pattern in (stripes, checks, blobs, clouds, patches):
            groups[pattern.__name__] = [(pattern(rng) * 255).astype(np.uint8) for _ in range(48)]
        self._kinds: dict[str, range] = {}
        tiles: list[np.ndarray] = []
        for kind, group in groups.items():
            self._kinds[kind] = range(len(tiles), len(tiles) + len(group))
            tiles += group
        rows = -(-len(tiles) // PER_ROW)
        self.image = np.zeros((rows * (TILE + 2), PER_ROW * _STARTS[-1], 3), np.uint8)
        for index, tile in enumerate(tiles):
            top, left = index // PER_ROW * (TILE + 2), index % PER_ROW * _STARTS[-1]
            for size, start in zip(_SIZES.tolist(), left + _STARTS, strict=False):
                level = cv2.resize(tile, (size, size), interpolation=cv2.INTER_AREA)
                level = cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_WRAP)
                self.image[top : top + size + 2, start : start + size + 2] = np.atleast_3d(level)

    def pick(self, kind: str, rng: np.random.Generator) -> int:
        """A random tile of one kind."""
        return int(rng.integers(self._kinds[kind].start, self._kinds[kind].stop))

    def sample(
        self, tile: np.ndarray, u: np.ndarray, v: np.ndarray, footprint: np.ndarray
    ) -> np.ndarray:
        """RGB uint8 (H, W, 3) for (H, W) arrays. `u`, `v` and a pixel's footprint are in tiles."""
        level = np.log2(np.maximum(footprint * (1.2 * TILE), 1)).astype(np.intp)
        size = _SIZES.astype(np.float32).take(level, mode="clip")
        start = _STARTS[:-1].astype(np.float32).take(level, mode="clip")
        row = np.floor(tile / PER_ROW)
        x = (tile - row * PER_ROW) * int(_STARTS[-1]) + start + (u - np.floor(u)) * size + 0.5
        y = row * (TILE + 2) + (v - np.floor(v)) * size + 0.5
        return cv2.remap(self.image, x, y, cv2.INTER_LINEAR)


def _photos(folder: Path) -> list[np.ndarray]:
    paths = sorted(p for p in folder.glob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        raise InputError(f"{folder} has no .jpg or .png textures. Add at least one.")
    tiles = []
    for path in paths:
        image = cv2.imread(str(path))
        if image is None:
            raise InputError(f"The texture {path} is not a readable image. Replace or remove it.")
        tiles.append(cv2.resize(image[..., ::-1], (TILE, TILE), interpolation=cv2.INTER_AREA))
    return tiles


def _noise(rng: np.random.Generator, cycles: float, falloff: float) -> np.ndarray:
    """Noise that tiles, of unit variance, with little detail above `cycles` a tile."""
    frequency = np.fft.fftfreq(TILE, 1 / TILE)
    gain = 1 / (1 + (np.hypot(*np.meshgrid(frequency, frequency)) / cycles) ** falloff)
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=(TILE, TILE))) * gain).real
    return (noise - noise.mean()) / noise.std()


def stripes(rng: np.random.Generator) -> np.ndarray:
    """Bands of two tones. Like every pattern, it is (TILE, TILE) or (TILE, TILE, 3), 0 to 1."""
    wave = np.arange(TILE) * rng.integers(2, 9) / TILE % 1 < rng.uniform(0.15, 0.7)
    return np.tile(wave.astype(float), (TILE, 1))


def checks(rng: np.random.Generator) -> np.ndarray:
    """Plaid, a chequerboard or dots."""
    across = stripes(rng)
    return [(across + across.T) / 2, abs(across - across.T), across * across.T][rng.integers(3)]


def blobs(rng: np.random.Generator) -> np.ndarray:
    """A print of irregular spots."""
    return (_noise(rng, rng.uniform(3, 10), 6) > rng.uniform(-0.3, 1.2)).astype(float)


def clouds(rng: np.random.Generator) -> np.ndarray:
    """Soft mottling."""
    return np.clip(0.5 + 0.2 * _noise(rng, rng.uniform(1, 8), rng.uniform(1.3, 3)), 0, 1)


def patches(rng: np.random.Generator) -> np.ndarray:
    """Coloured rectangles, as of book spines or a poster."""
    cells = rng.random((rng.integers(2, 9), rng.integers(4, 24), 3))
    return cv2.resize(cells, (TILE, TILE), interpolation=cv2.INTER_NEAREST)

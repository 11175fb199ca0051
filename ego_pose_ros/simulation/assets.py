"""The assets folder: motion capture, bodies, garments and textures.

The files are y-up. Everything is turned to x forward, y left, z up as it is read.
"""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import read_arrays
from ego_pose_ros.simulation.textures import Atlas

Z_UP = [2, 0, 1]
MOTION_FPS = 25
_HELD_OUT_BODIES = {"val": (4, 8, 11), "test": (17, 23)}
_SKIN_KEYS = ("tris", "skin_idx", "skin_w")


@dataclass(frozen=True)
class Performance:
    """One motion-capture clip of T frames, on a generic skeleton of J joints in a T-pose."""

    joint_names: list[str]
    parents: np.ndarray  # (J,)
    offsets: np.ndarray  # (J, 3) from the parent, at rest
    quaternions: np.ndarray  # (T, J, 4) relative to the parent, not normalised
    root: np.ndarray  # (T, 3)
    usable: np.ndarray  # (T,) False near capture faults


class Assets:
    """One split (train, val or test) of an assets folder. Splits share no performer or body."""

    def __init__(self, folder: Path, split: str) -> None:
        for part in ("motion/index.csv", "bodies.npz", "textures"):
            if not (folder / part).exists():
                raise InputError(
                    f"{folder} has no {part}. Give an assets folder as in docs/training.md."
                )
        self.folder = folder
        with (folder / "motion/index.csv").open(encoding="utf-8-sig", newline="") as file:
            table = csv.DictReader(file)
            if missing := {"clip", "subject", "split", "frames", "category"} - {
                *(table.fieldnames or ())
            }:
                raise InputError(f"{file.name} needs the columns {', '.join(sorted(missing))}.")
            self.clips = [row for row in table if row["split"] == split]
        self.bodies = read_arrays(
            folder / "bodies.npz", ("verts", "joints", "bones", "parents", "garments", *_SKIN_KEYS)
        )
        self.body_indices = [
            index for index in range(len(self.bodies["verts"])) if _split_of_body(index) == split
        ]
        if not self.clips or not self.body_indices:
            raise InputError(f"{folder} has no clip or no body in the split '{split}'. Add some.")
        self._subjects: dict[str, dict[str, np.ndarray]] = {}

    @cached_property
    def atlas(self) -> Atlas:
        """Every texture, ready for sampling."""
        return Atlas(self.folder / "textures")

    @cached_property
    def garments(self) -> dict[str, dict[str, np.ndarray]]:
        """Each garment's arrays, by its name."""
        keys = ("ref", "bary", "offset", "scale", "hide", *_SKIN_KEYS)
        names = self.bodies["garments"].tolist()
        arrays = read_arrays(self.folder / "bodies.npz", [f"{n}.{k}" for n in names for k in keys])
        return {name: {key: arrays[f"{name}.{key}"] for key in keys} for name in names}

    def performance(self, clip: dict[str, str]) -> Performance:
        """Decode one row of `clips`."""
        subject = clip["subject"]
        if subject not in self._subjects:
            keys = ("joint_names", "parents", "offsets", "clips", "starts", "quat_delta")
            self._subjects[subject] = read_arrays(
                self.folder / f"motion/s{int(subject):03d}.npz", (*keys, "root_delta_mm", "ok")
            )
        data = self._subjects[subject]
        index = data["clips"].tolist().index(clip["clip"])
        frames = slice(data["starts"][index], data["starts"][index + 1])
        quaternions = data["quat_delta"][..., frames].cumsum(axis=-1).transpose(2, 0, 1)
        return Performance(
            joint_names=data["joint_names"].tolist(),
            parents=data["parents"],
            offsets=data["offsets"][:, Z_UP].astype(float),
            quaternions=quaternions[..., [*Z_UP, 3]] / 1024,
            root=data["root_delta_mm"][Z_UP, frames].cumsum(axis=-1).T / 1000,
            usable=data["ok"][frames],
        )


def _split_of_body(index: int) -> str:
    return next((split for split, held in _HELD_OUT_BODIES.items() if index in held), "train")

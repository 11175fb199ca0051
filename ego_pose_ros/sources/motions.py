"""Writes the motion bank from a folder of BVH files."""

import csv
import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial.transform import Rotation

from ego_pose_ros.files import write_arrays
from ego_pose_ros.simulation.assets import MOTION_FPS
from ego_pose_ros.sources.bvh import parse_bvh
from ego_pose_ros.sources.folders import find_files, nothing_usable, read_each, read_text
from ego_pose_ros.sources.retargeting import NAMES, OFFSETS, PARENTS, to_generic

_log = logging.getLogger(__name__)
_COLUMNS = ("clip", "subject", "performer", "split", "frames", "ok_frames", "category")
_HELD_OUT_SHARE = 0.05
# Beyond these, a frame is a capture fault.
_MAX_DEGREES_A_FRAME = 50
_MAX_METRES_A_FRAME = 0.5
_MAX_KNEE_OVEREXTENSION = float(np.sin(np.radians(30)))
_FAULT_MARGIN_FRAMES = 2
_KNEES = [NAMES.index("calf_l"), NAMES.index("calf_r")]
# How words of a file's name start.
_KEYWORDS = {
    "crawl": "crawl", "crouch": "crouch|squat", "sit": "sit|seat", "jump": "jump|leap",
    "dance": "danc|salsa", "fight": "fight|punch|kick|boxing", "climb": "climb", "swim": "swim",
    "run": "run|jog|sprint", "walk": "walk",
}  # fmt: skip
_LEAST_METRES_A_SECOND = {"run": 2.1, "walk": 0.7, "other": 0.0}


@dataclass(frozen=True)
class _Clip:
    quaternions: np.ndarray  # (T, J, 4)
    root: np.ndarray  # (T, 3)
    ok: np.ndarray  # (T,)
    category: str


def write_motions(
    source: Path, out: Path, progress: Callable[[list], Iterable] = iter
) -> list[dict[str, str | int]]:
    """Write `index.csv` and a file for each performer into `out`. Returns the index's rows."""
    performers = defaultdict(list)
    for path in find_files(source, ".bvh"):
        performers[_performer(path.relative_to(source))].append(path)
    rows: list[dict[str, str | int]] = []
    for subject, (performer, paths) in enumerate(progress(list(performers.items())), 1):
        clips = {
            path.relative_to(source).as_posix(): clip for path, clip in read_each(paths, _read_clip)
        }
        if clips:
            write_arrays(out / f"s{subject:03d}.npz", _packed(clips))
        for name, clip in clips.items():
            row = (name, subject, performer, "", len(clip.ok), int(clip.ok.sum()), clip.category)
            rows.append(dict(zip(_COLUMNS, row, strict=True)))
    if not rows:
        raise nothing_usable(source, "BVH file")

    splits = _splits({str(row["performer"]) for row in rows})
    rows = [row | {"split": splits[str(row["performer"])]} for row in rows]
    for split in ("train", "val", "test"):
        categories = {row["category"] for row in rows if row["split"] == split}
        if not categories:
            _log.warning("The %s split has no motion. That takes three performers.", split)
        elif "walk" not in categories:
            _log.warning("The %s split has no walk, which passers-by and stairs need.", split)
    with (out / "index.csv").open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.DictWriter(file, _COLUMNS)
        table.writeheader()
        table.writerows(rows)
    return rows


def _performer(relative: Path) -> str:
    """A file's folder; for a loose file, its name up to the first underscore, as in 02_01.bvh."""
    if len(relative.parts) > 1:
        return relative.parent.as_posix().lower()
    return relative.stem.partition("_")[0].lower()


def _splits(performers: set[str]) -> dict[str, str]:
    """Shuffled by a hash of their names, so that adding a performer moves few others."""
    order = sorted(performers, key=lambda name: (zlib.crc32(name.encode(errors="replace")), name))
    held = max(1, round(len(order) * _HELD_OUT_SHARE)) if len(order) >= 3 else 0
    splits = ["val"] * held + ["test"] * held + ["train"] * (len(order) - 2 * held)
    return dict(zip(order, splits, strict=True))


def _read_clip(path: Path) -> _Clip:
    quaternions, root = to_generic(parse_bvh(read_text(path)))
    return _Clip(quaternions, root, _clean(quaternions, root), _category(path.stem, root))


def _clean(quaternions: np.ndarray, root: np.ndarray) -> np.ndarray:
    """False near a jolt, such as the one after a leading T-pose, and near a knee bent forward."""
    likeness = np.abs((quaternions[1:] * quaternions[:-1]).sum(axis=-1)).min(axis=1)
    jolts = likeness < np.cos(np.radians(_MAX_DEGREES_A_FRAME) / 2)
    jolts |= np.linalg.norm(np.diff(root, axis=0), axis=1) > _MAX_METRES_A_FRAME
    shins = Rotation.from_quat(quaternions[:, _KNEES].reshape(-1, 4)).apply((0, -1, 0))
    faults = (shins[:, 2] > _MAX_KNEE_OVEREXTENSION).reshape(len(root), -1).any(axis=1)
    faults[1:] |= jolts
    faults[:-1] |= jolts
    return ~binary_dilation(faults, iterations=_FAULT_MARGIN_FRAMES)


def _category(name: str, root: np.ndarray) -> str:
    """From a word of the file's name, or else from how fast the performer travels."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]", " ", name).lower()
    for category, starts in _KEYWORDS.items():
        if re.search(rf"\b({starts})", words):
            return category
    # Over a whole second, so that swaying on the spot is no travel.
    lag = min(MOTION_FPS, len(root) - 1)
    if not lag:
        return "other"
    travel = np.linalg.norm((root[lag:] - root[:-lag])[:, ::2], axis=1)
    speed = np.median(travel) * MOTION_FPS / lag
    return next(category for category, least in _LEAST_METRES_A_SECOND.items() if speed >= least)


def _packed(clips: dict[str, _Clip]) -> dict[str, np.ndarray]:
    def differences(values: list[np.ndarray], scale: int) -> np.ndarray:
        steps = np.concatenate([np.diff(np.round(v * scale), axis=0, prepend=0) for v in values])
        return np.moveaxis(steps.clip(-32767, 32767), 0, -1).astype(np.int16)

    return {
        "fps": np.array(MOTION_FPS),
        "joint_names": np.array(NAMES),
        "parents": PARENTS,
        "offsets": OFFSETS.astype(np.float32),
        "clips": np.array(list(clips)),
        "starts": np.cumsum([0, *(len(clip.ok) for clip in clips.values())]),
        "quat_delta": differences([clip.quaternions for clip in clips.values()], 1024),
        "root_delta_mm": differences([clip.root for clip in clips.values()], 1000),
        "ok": np.concatenate([clip.ok for clip in clips.values()]),
    }

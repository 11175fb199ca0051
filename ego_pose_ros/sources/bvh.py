"""Reads Biovision hierarchy (BVH) files as they are, in their own unit, axes and rate."""

import re
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError

_MOTION = re.compile(
    r"\bMOTION\s+Frames\s*:\s*(\d{1,9})\s+Frame\s*Time\s*:\s*(\S+)", re.IGNORECASE | re.ASCII
)
_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}
_MAX_FRAME_SECONDS = 0.5
_MAX_VALUE = 1e9
_REMEDY = "Export it again."


@dataclass(frozen=True)
class Capture:
    """T frames of J joints, parents first. End sites are left out."""

    names: list[str]
    parents: list[int]  # -1 for a root
    offsets: np.ndarray  # (J, 3) from the parent, with all channels at zero
    translations: np.ndarray  # (T, J, 3) from the parent: position channels replace the offset
    quaternions: np.ndarray  # (T, J, 4) relative to the parent
    frame_seconds: float


@dataclass
class _Joint:
    name: str
    parent: int
    offset: np.ndarray | None = None
    channels: list[str] = field(default_factory=list)


def parse_bvh(text: str) -> Capture:
    """The capture that a BVH file's text describes."""
    motion = _MOTION.search(text)
    if motion is None:
        raise InputError("It lacks MOTION, Frames and Frame Time. Give a BVH file in UTF-8.")
    joints = _hierarchy(text[: motion.start()])
    (frame_seconds,) = _numbers([motion[2]])
    if not 0 < frame_seconds <= _MAX_FRAME_SECONDS:
        raise InputError(
            f"Its Frame Time is {motion[2]}. Give the seconds between frames, "
            f"up to {_MAX_FRAME_SECONDS}."
        )
    frames, width = int(motion[1]), sum(len(joint.channels) for joint in joints)
    values = _numbers(text[motion.end() :].split())
    if not 0 < len(values) == frames * width:
        raise InputError(
            f"It has {len(values)} values for {frames} frames of {width} channels. {_REMEDY}"
        )

    offsets = np.array([joint.offset for joint in joints])
    translations = np.tile(offsets, (frames, 1, 1))
    quaternions = np.tile([0.0, 0.0, 0.0, 1.0], (frames, len(joints), 1))
    columns = iter(values.reshape(frames, width).T)
    for index, joint in enumerate(joints):
        angles = {}
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel.endswith("position"):
                translations[:, index, "xyz".index(channel[0])] = column
            else:
                angles[channel[0].upper()] = column
        if angles:
            turns = Rotation.from_euler("".join(angles), np.transpose([*angles.values()]), True)
            quaternions[:, index] = turns.as_quat()
    names, parents = [joint.name for joint in joints], [joint.parent for joint in joints]
    return Capture(names, parents, offsets, translations, quaternions, float(frame_seconds))


def _hierarchy(text: str) -> list[_Joint]:
    words = deque(re.findall(r"[{}]|[^\s{}]+", text))
    joints: list[_Joint] = []
    nesting: list[tuple[int, _Joint]] = []

    def take(count: int) -> list[str]:
        if count > len(words):
            raise InputError(f"Its hierarchy is cut short. {_REMEDY}")
        return [words.popleft() for _ in range(count)]

    while words:
        word = words.popleft()
        keyword = word.lower()
        if keyword in ("root", "joint", "end"):
            name = " ".join(iter(lambda: take(1)[0], "{"))
            joint = _Joint(name, nesting[-1][0] if nesting else -1)
            nesting.append((joint.parent if keyword == "end" else len(joints), joint))
            if keyword != "end":
                joints.append(joint)
        elif keyword == "offset" and nesting:
            nesting[-1][1].offset = _numbers(take(3))
        elif keyword == "channels" and nesting:
            joint = nesting[-1][1]
            joint.channels = [channel.lower() for channel in take(int(_numbers(take(1))[0]))]
            if len(_CHANNELS.intersection(joint.channels)) < len(joint.channels):
                raise InputError(
                    f"{joint.name} has unknown or repeated channels. "
                    "Export it with positions and rotations only."
                )
        elif keyword == "}" and nesting:
            joint = nesting.pop()[1]
            if joint.offset is None:
                raise InputError(f"{joint.name} has no OFFSET. {_REMEDY}")
        elif keyword != "hierarchy":
            raise InputError(f"Its hierarchy has a stray '{word[:40]}'. {_REMEDY}")
    if nesting:
        raise InputError(f"The braces of {nesting[-1][1].name} do not close. {_REMEDY}")
    return joints


def _numbers(words: list[str]) -> np.ndarray:
    try:
        values = np.array(words, dtype=float)
    except ValueError as error:
        raise InputError(f"It has a bad number ({error}). Write numbers like -1.5.") from error
    if not (np.abs(values) < _MAX_VALUE).all():
        raise InputError("It has values that are not finite. Fill its gaps and export it again.")
    return values

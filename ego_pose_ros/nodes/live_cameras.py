"""Turns one side-by-side camera, or two cameras, into pairs with one stamp."""

import re
import time
from collections.abc import Callable, Sequence

import numpy as np
from av.video.reformatter import VideoReformatter

from ego_pose_ros.diagnosis.timing import Timing
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import cam0_on_right, load_rig
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.nodes.settings import CameraSettings, paths
from ego_pose_ros.recordings.capture import Camera, Shot
from ego_pose_ros.recordings.pairing import DEAD_SECONDS, StereoPairer
from ego_pose_ros.recordings.video import halves

_JUDGED_SECONDS = 5.0


class LiveCameras:
    """Two cameras are the wearer's left and right. A side-by-side picture begins with cam0.

    They run without a calibration too, since one is made from a recording of them.
    """

    def __init__(self, settings: CameraSettings, wake: Callable[[], None]) -> None:
        devices, files = paths(settings.input), paths(settings.calibration)
        if len(devices) > 2 or len({device.resolve() for device in devices}) < len(devices):
            raise InputError("Give one side-by-side camera, or the left and the right camera.")
        self._exchanged = cam0_on_right(settings.cam0)
        across, size = 2 // len(devices), _size(settings.camera_size)
        self.rig: Rig | None = None
        sizes = [size, size]
        if files:
            view = size and (size[0] // across, size[1])
            self.rig = load_rig(*files, image_size=view, cam0=settings.cam0)
            sizes = [size or (across * lens.width, lens.height) for lens in self.rig.lenses]
        self.cameras = [
            Camera(device, wake, wanted, settings.camera_fps, settings.camera_format)
            for device, wanted in zip(devices, sizes, strict=False)
        ]
        self.timing = Timing(_JUDGED_SECONDS)
        self._pairer: StereoPairer[Shot] = StereoPairer()
        self._converters = [VideoReformatter() for _ in devices]

    def newest(self) -> tuple[int, Sequence[np.ndarray | None]] | None:
        """The newest pair's stamp and RGB pictures, if one has come. A dead camera's is None."""
        waiting = [
            (side, camera.shots.popleft())
            for side, camera in enumerate(self.cameras)
            for _ in range(len(camera.shots))
        ]
        if len(self.cameras) == 1:
            if not waiting:
                return None
            _, shot = waiting[-1]
            return shot.stamp_ns, halves(self._rgb(0, shot), self._exchanged)
        shots: Sequence[Shot | None] = ()
        for side, shot in sorted(waiting, key=lambda entry: entry[1].stamp_ns):
            self.timing.add(side, shot.stamp_ns)
            if pair := self._pairer.add(side, shot.stamp_ns, shot):
                shots = pair
            elif time.monotonic() - self.cameras[1 - side].heard > DEAD_SECONDS:
                shots = (None, shot) if side else (shot, None)
        stamps = [shot.stamp_ns for shot in shots if shot]
        pictures = [self._rgb(side, shot) if shot else None for side, shot in enumerate(shots)]
        return (stamps[0], pictures) if stamps else None

    def _rgb(self, side: int, shot: Shot) -> np.ndarray:
        return self._converters[side].reformat(shot.frame, format="rgb24").to_ndarray()


def _size(text: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"\s*(\d{2,5})\s*x\s*(\d{2,5})\s*", text, re.IGNORECASE)
    if text and not found:
        raise InputError(f"camera_size cannot be '{text}'. Write it like 1280x480.")
    return (int(found[1]), int(found[2])) if found else None

"""Live cameras: V4L2 devices, or named pipes that carry video. Each is read on its own thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from ego_pose_ros.errors import InputError

_RETRY_SECONDS = 0.3
_SILENCE_SECONDS = 3.0
_MAX_LATE_NS = 100_000_000
_MAX_AGE_NS = 5_000_000_000
_WAITING = 4
# FFmpeg would read seconds of video before it gives the first frame.
_AT_ONCE = {"formatprobesize": "2048", "probesize": "32", "analyzeduration": "1"}


class Shot(NamedTuple):
    """One picture of one camera."""

    stamp_ns: int  # wall time
    frame: av.VideoFrame


def is_live(paths: Sequence[Path]) -> bool:
    """Whether the paths name cameras, which may be unplugged just now, and not a recording."""
    return len(paths) > 1 or any(
        path.is_char_device() or path.is_fifo() or str(path).startswith(("/dev/video", "/dev/v4l/"))
        for path in paths
    )


class Camera:
    """Keeps a camera's newest `shots`, calls `wake` after each, and reopens it when it fails.

    A device is asked for `size` (width, height), `fps` and `pixel_format`, where they are given.
    """

    def __init__(
        self,
        path: Path,
        wake: Callable[[], None],
        size: tuple[int, int] | None = None,
        fps: int = 0,
        pixel_format: str = "",
    ) -> None:
        self.path, self._wake = path, wake
        self._modes = v4l2_modes(size, fps, pixel_format)
        self.shots: deque[Shot] = deque(maxlen=_WAITING)
        self.heard = time.monotonic()
        self._failure = ""
        self._stop = threading.Event()
        # A read from a camera that hangs cannot be interrupted.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def fault(self) -> str:
        """Why no pictures come; empty while they do."""
        silent = time.monotonic() - self.heard > _SILENCE_SECONDS
        reason = self._failure or ("it has gone silent" if silent else "")
        return reason and (
            f"No pictures from {self.path} ({reason}). Check its cable, that no other program "
            "uses it, and camera_size and camera_format. It is tried again meanwhile."
        )

    def close(self) -> None:
        """Stop reading."""
        self._stop.set()
        self._thread.join(_RETRY_SECONDS)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                for shot in self._read():
                    if self._stop.is_set():
                        return
                    self.shots.append(shot)
                    self.heard, self._failure = time.monotonic(), ""
                    self._wake()
                self._failure = "its stream has ended"
            except (av.FFmpegError, OSError, InputError) as error:
                self._failure = getattr(error, "strerror", None) or str(error)
            self._stop.wait(_RETRY_SECONDS)

    def _open(self) -> av.container.InputContainer:
        name = str(self.path.absolute())  # which cannot be taken for a URL
        if self.path.is_fifo():
            return av.open(name, "r", container_options=_AT_ONCE)
        if self.path.exists() and not self.path.is_char_device():
            raise InputError("it is neither a device nor a named pipe")
        for mode in self._modes[:-1]:
            with suppress(av.FFmpegError):
                return av.open(name, "r", "v4l2", container_options=mode)
        return av.open(name, "r", "v4l2", container_options=self._modes[-1])

    def _read(self) -> Iterator[Shot]:
        with self._open() as container:
            if not container.streams.video:
                raise InputError("it carries no video")
            stream = container.streams.video[0]
            for packet in container.demux(stream):
                now = time.time_ns()
                # A device gives the time of capture. A pipe's clock means nothing here.
                taken = round((packet.pts or 0) * (stream.time_base or 0) * 10**9)
                stamp_ns = taken if 0 <= now - taken < _MAX_AGE_NS else now
                # A device queues what we are too slow for.
                if now - stamp_ns > _MAX_LATE_NS and stream.codec_context.codec.intra_only:
                    continue
                try:
                    frames = packet.decode()
                except av.InvalidDataError:  # USB cameras garble a frame now and then
                    continue
                yield from (Shot(stamp_ns, frame) for frame in frames[-1:])


def v4l2_modes(size: tuple[int, int] | None, fps: int, pixel_format: str) -> list[dict[str, str]]:
    """FFmpeg's options for a device, in the order in which they are tried.

    Left to itself FFmpeg takes an uncompressed format, of which USB 2 carries few frames a second.
    """
    asked = {"video_size": size and "{}x{}".format(*size), "framerate": fps, "timestamps": "abs"}
    return [
        {key: str(value) for key, value in (asked | {"input_format": name}).items() if value}
        for name in ([pixel_format] if pixel_format else ["mjpeg", ""])
    ]

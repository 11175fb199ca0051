"""Video files, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import av
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import staged
from ego_pose_ros.records import StereoFrame


def read_pair(left: Path, right: Path) -> Iterator[StereoFrame]:
    """The frames of two videos that were taken together, with the left one's times."""
    for count, (first, second) in enumerate(zip_longest(_read(left), _read(right))):
        if first is None or second is None:
            short, long = (left, right) if first is None else (right, left)
            raise InputError(
                f"{short} ends after {count} frames, but {long} goes on. "
                "Cut both to the same frames."
            )
        yield StereoFrame(first[0], first[1], second[1])


def read_side_by_side(path: Path, exchanged: bool) -> Iterator[StereoFrame]:
    """The frames of a video that has both cameras in one picture."""
    for stamp_ns, image in _read(path):
        yield StereoFrame(stamp_ns, *halves(image, exchanged))


def halves(picture: np.ndarray, exchanged: bool) -> tuple[np.ndarray, np.ndarray]:
    """The wearer's left and right of a side-by-side picture. The right is first if `exchanged`."""
    width = picture.shape[1] // 2
    first, second = picture[:, :width], picture[:, width : 2 * width]
    return (second, first) if exchanged else (first, second)


def frame_count(path: Path) -> int:
    """How many frames a video has. Matroska does not say, so its packets are counted."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        return stream.frames or sum(packet.size > 0 for packet in container.demux(stream))


@contextmanager
def write_video(
    path: Path, fps: int, quality: int = 20, light: bool = False
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB image to an H.264 file. Lower `quality` is better.

    A `light` file is an eighth larger, and takes about half the time to decode.
    """
    options = {"crf": str(quality), "preset": "veryfast"} | (
        {"tune": "fastdecode"} if light else {}
    )
    with staged(path) as draft, av.open(draft, "w") as container:
        stream = container.add_stream("libx264", fps, options)
        codec = stream.codec_context

        def append(image: np.ndarray) -> None:
            if not codec.is_open:
                codec.height, codec.width = image.shape[:2]
                # Halved colour resolution, which more players know, needs even sides.
                codec.pix_fmt = "yuv444p" if (codec.height | codec.width) & 1 else "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))

        yield append
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        # An absolute path cannot be taken for a URL.
        with av.open(str(path.absolute()), "r") as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video. Give a video file, a folder or a bag.")
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot read {path} as video ({error.strerror}). Check that it is one, and is whole."
        ) from error


def _read(path: Path) -> Iterator[tuple[int, np.ndarray]]:
    with _opened(path) as container:
        stream = container.streams.video[0]
        converter = av.video.reformatter.VideoReformatter()
        for index, frame in enumerate(container.decode(stream)):
            if frame.pts is None or stream.time_base is None:
                seconds = index / (stream.guessed_rate or 25)
            else:
                seconds = (frame.pts - (stream.start_time or 0)) * stream.time_base
            yield round(seconds * 10**9), converter.reformat(frame, format="rgb24").to_ndarray()

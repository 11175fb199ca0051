"""Camera images, to and from messages."""

import re
import struct
from contextlib import suppress

import cv2
import numpy as np
from rosbags.image import ImageError
from rosbags.image.image import convert_color, to_cvtype

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.lens import MAX_IMAGE_SIDE
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.virtual import halvings
from ego_pose_ros.messages.fields import Fields, Message, stamp_ns
from ego_pose_ros.records import StereoFrame

_JPEG_QUALITY = 95
_JPEG_START, _PNG_START = b"\xff\xd8", b"\x89PNG"
# The markers of the segments that hold a JPEG's size.
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_HEADER_BYTES = 2**20
_MONO = {"8UC1": "mono8", "16UC1": "mono16"}
_PLANAR = ("nv12", "nv21")
# OpenCV's names for these hold no colour flag, so they combine with any.
_REDUCTIONS = (0, *(getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{n}") for n in (2, 4, 8)))


def image(header: Fields, pixels: np.ndarray, encoding: str) -> Fields:
    """A sensor_msgs/Image."""
    pixels = np.ascontiguousarray(pixels)
    return {
        "header": header,
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding,
        "step": pixels.strides[0],
        "data": pixels.reshape(-1).view(np.uint8),
    }


def compressed_image(header: Fields, rgb: np.ndarray) -> Fields:
    """A JPEG sensor_msgs/CompressedImage, as image_transport writes it."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return {"header": header, "format": "rgb8; jpeg compressed bgr8", "data": data.ravel()}


def read_image(message: Message, encoding: str) -> np.ndarray:
    """A sensor_msgs/Image as an array in `encoding`. It may share the message's memory."""
    _check_size(message.width, message.height)
    try:
        source = _MONO.get(message.encoding, message.encoding)
        pixels = _pixels(message, source)
        if source.endswith("16") and encoding.endswith("8"):
            # Many times faster than scaling after the colour conversion.
            pixels, source = (pixels >> 8).astype(np.uint8), source.removesuffix("16") + "8"
        return np.asarray(convert_color(pixels, source, encoding))
    except (ImageError, TypeError, ValueError, cv2.error) as error:
        raise InputError(
            f"Cannot decode a {message.width}x{message.height} '{message.encoding}' image "
            f"({error}). Have the driver publish whole rgb8, bgr8 or mono8 images."
        ) from error


def read_rgb(message: Message, halved: int = 0) -> np.ndarray:
    """A sensor_msgs/Image or CompressedImage as RGB uint8. Only a JPEG can be `halved`."""
    if hasattr(message, "encoding"):
        return read_image(message, "rgb8")
    _check_size(*(_stated_size(message) or (0, 0)))
    data, mosaic = np.frombuffer(message.data, np.uint8), _mosaic(message)
    colour = cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR_RGB
    # The calibration is of the sensor's rows, whichever way up a tag says that it was held.
    flags = colour | _REDUCTIONS[halved] | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = None
    with suppress(cv2.error):  # it is empty, or claims a vast size
        pixels = cv2.imdecode(data, flags)
    if pixels is None:
        raise InputError(
            f"Cannot decode a compressed image of format '{message.format}'. "
            "Have the driver publish whole JPEG or PNG images."
        )
    return np.asarray(convert_color(pixels, mosaic, "rgb8")) if mosaic else pixels


def read_frame(left: Message, right: Message) -> StereoFrame:
    """A pair of image messages, under the left one's stamp."""
    return StereoFrame(stamp_ns(left), read_rgb(left), read_rgb(right))


class PairDecoder:
    """Reads a rig's pairs. JPEG is decoded with no more detail than is wanted, which is faster."""

    def __init__(self, rig: Rig, pixels_per_radian: float) -> None:
        self._lenses, self._detail = rig.lenses, pixels_per_radian

    def __call__(self, left: Message | None, right: Message | None) -> StereoFrame:
        """The pair under its first stamp. A dead camera, given as None, is black."""
        return StereoFrame(stamp_ns(left or right), self._read(0, left), self._read(1, right))

    def _read(self, side: int, message: Message | None) -> np.ndarray:
        lens = self._lenses[side]
        if message is None:
            return np.zeros((lens.height, lens.width, 3), np.uint8)
        is_jpeg = not hasattr(message, "encoding") and bytes(message.data[:2]) == _JPEG_START
        if not is_jpeg or _mosaic(message) or not (size := _stated_size(message)):
            return read_rgb(message)
        width, height = size
        wanted = min(halvings(lens.stretched(width, height), self._detail), len(_REDUCTIONS) - 1)
        return read_rgb(
            message, next(n for n in range(wanted, -1, -1) if not (width | height) % 2**n)
        )


def _pixels(message: Message, encoding: str) -> np.ndarray:
    """An Image's own values. rosbags-image knows neither padded rows nor chroma planes."""
    bits, _, kind, channels = to_cvtype(encoding)
    rows = message.height * 3 // 2 if encoding in _PLANAR else message.height
    stored = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    strides = (message.step, channels * bits // 8, bits // 8)
    if not 0 < message.width * strides[1] <= message.step <= len(message.data) / max(rows, 1):
        raise ValueError(f"it has {len(message.data)} bytes, in rows of {message.step}")
    pixels = np.ndarray((rows, message.width, channels), stored, message.data, strides=strides)
    return (pixels[..., 0] if channels == 1 else pixels).astype(kind, copy=False)


def _mosaic(message: Message) -> str:
    """The encoding of a CompressedImage that image_transport left as a Bayer mosaic."""
    found = re.match(
        r"(bayer_(?:rggb|bggr|gbrg|grbg))\d+;(?!.*(?:bgr|rgb)(?:8|16)$)", message.format
    )
    return f"{found[1]}8" if found else ""


def _stated_size(message: Message) -> tuple[int, int] | None:
    """The width and height in a JPEG's or PNG's header."""
    data, at = memoryview(message.data), len(_JPEG_START)
    with suppress(struct.error):
        if data[:4] == _PNG_START:
            return struct.unpack_from(">II", data, 16)
        while data[:2] == _JPEG_START:
            mark, kind, length, height, width = struct.unpack_from(">BBHxHH", data, at)
            if mark == 0xFF and kind in _JPEG_FRAMES:
                return (width, height) if width and height else None
            if mark != 0xFF or at > _JPEG_HEADER_BYTES:
                break
            at += 1 if kind == 0xFF else 2 + length
    return None


def _check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"The image is {width}x{height}. Give one of at most {MAX_IMAGE_SIDE} pixels a side."
        )

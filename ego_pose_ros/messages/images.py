"""Camera images and their calibration, to and from messages."""

from types import SimpleNamespace

import cv2
import numpy as np
from rosbags.image import ImageError
from rosbags.image.image import image_to_cvimage, to_cvtype

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.virtual import halvings, virtual_rig
from ego_pose_ros.messages.fields import Fields, Frames, Message, edge, pose, stamp_ns
from ego_pose_ros.messages.topics import Outbox
from ego_pose_ros.records import DEPTH_SIZE, StereoFrame

_JPEG_QUALITY = 95
_JPEG_START = b"\xff\xd8"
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
    """A sensor_msgs/Image as an array in `encoding`."""
    try:
        depth, _, _, channels = to_cvtype(message.encoding)
        # rosbags-image does not know that rows may be padded.
        rows = np.frombuffer(message.data, np.uint8).reshape(-1, message.step)
        packed = SimpleNamespace(
            **{
                name: getattr(message, name)
                for name in ("height", "width", "encoding", "is_bigendian")
            },
            data=rows[:, : message.width * channels * depth // 8].ravel(),
        )
        return np.asarray(image_to_cvimage(packed, encoding))  # type: ignore[arg-type]
    except (ImageError, ValueError, cv2.error) as error:
        raise InputError(
            f"Cannot decode a {message.width}x{message.height} '{message.encoding}' image "
            f"({error}). Have the driver publish whole rgb8, bgr8 or mono8 images."
        ) from error


def read_rgb(message: Message, halved: int = 0) -> np.ndarray:
    """A sensor_msgs/Image or CompressedImage as RGB uint8. Only the latter can be `halved`."""
    if hasattr(message, "encoding"):
        return read_image(message, "rgb8")
    data = np.frombuffer(message.data, np.uint8)
    rgb = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB | _REDUCTIONS[halved]) if len(data) else None
    if rgb is None:
        raise InputError(
            f"Cannot decode a compressed image of format '{message.format}'. "
            "Have the driver publish JPEG or PNG."
        )
    return rgb


def read_frame(left: Message, right: Message) -> StereoFrame:
    """A pair of image messages, under the left one's stamp."""
    return StereoFrame(stamp_ns(left), read_rgb(left), read_rgb(right))


class PairDecoder:
    """Reads a rig's pairs. JPEG is decoded with no more detail than is wanted, which is faster."""

    def __init__(self, rig: Rig, pixels_per_radian: float) -> None:
        self._lenses, self._detail = rig.lenses, pixels_per_radian
        self._plans = [(0, (0, 0))] * 2  # how often to halve, and the shape that this gives

    def __call__(self, left: Message | None, right: Message | None) -> StereoFrame:
        """The pair under its first stamp. A dead camera, given as None, is black."""
        return StereoFrame(stamp_ns(left or right), self._read(0, left), self._read(1, right))

    def _read(self, side: int, message: Message | None) -> np.ndarray:
        lens = self._lenses[side]
        if message is None:
            return np.zeros((lens.height, lens.width, 3), np.uint8)
        if hasattr(message, "encoding") or bytes(message.data[:2]) != _JPEG_START:
            return read_rgb(message)
        # A JPEG's size is known only once it is decoded, so the first of a size is read whole.
        halved, shape = self._plans[side]
        if halved and (rgb := read_rgb(message, halved)).shape[:2] == shape:
            return rgb
        rgb = read_rgb(message)
        height, width = rgb.shape[:2]
        wanted = min(halvings(lens.stretched(width, height), self._detail), len(_REDUCTIONS) - 1)
        halved = next(n for n in range(wanted, -1, -1) if not (width | height) % 2**n)
        self._plans[side] = halved, (height >> halved, width >> halved)
        return rgb


def camera_info(header: Fields, lens: Lens) -> Fields:
    """A sensor_msgs/CameraInfo."""
    matrix = np.array([[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0]], float)
    return {
        "header": header,
        "height": lens.height,
        "width": lens.width,
        "distortion_model": "equidistant",
        "d": np.array(lens.distortion, float),
        "k": matrix[:, :3].ravel(),
        "r": np.eye(3).ravel(),
        "p": matrix.ravel(),
    }


def calibration(rig: Rig) -> Outbox:
    """The rig as the text of a camchain."""
    return {"calibration": {"data": format_rig(rig)}}


def camera_frames(frames: Frames, stamp: int, rig: Rig) -> Outbox:
    """The static edges from the helmet to its real and virtual cameras."""
    rigs = {"camera": rig, "virtual": virtual_rig(rig.baseline, DEPTH_SIZE)}
    edges = [
        edge(frames, stamp, "helmet", f"{side}_{kind}_optical", pose(helmet_from_camera))
        for kind, cameras in rigs.items()
        for side, helmet_from_camera in zip(SIDES, cameras.helmet_from_camera, strict=True)
    ]
    return {"/tf_static": {"transforms": edges}}

"""Finds a node's rig: in files, on the calibration topic, or in the drivers' CameraInfo and TF."""

import time
from collections.abc import Callable
from functools import partial

from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import format_rig, load_rig, parse_rig
from ego_pose_ros.geometry.calibration.formats import UnknownSizeError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages.camera_info import info_topic, read_edges, read_rig
from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.images import read_rgb
from ego_pose_ros.messages.topics import TYPES
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.settings import StereoSettings, paths
from ego_pose_ros.nodes.wire import qos

_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 0.2
_LATCHED_TRANSFORMS = 100


class RigSource:
    """Calls `use` with the rig, and again whenever the calibration topic brings another."""

    def __init__(
        self, node: HelmetNode, settings: StereoSettings, use: Callable[[Rig], None]
    ) -> None:
        self._node, self._settings, self._use = node, settings, use
        self._files = paths(settings.calibration)
        self._camchain, self._refused = "", False
        self._infos: list[Message | None] = [None, None]
        self._edges: dict[str, Message] = {}
        self._from_drivers: list[Subscription] = []
        self._started = self._retry_due = time.monotonic()
        self.from_topic = False
        # Some files do not say which image size they are for.
        self.wants_image = False

    def start(self, ask_drivers: bool) -> None:
        """Read the files, or else subscribe."""
        node = self._node
        if self._files:
            with node.reporting("calibration"):
                try:
                    self._use(load_rig(*self._files, cam0=self._settings.cam0))
                except UnknownSizeError:
                    self.wants_image = True
            return
        node.listen("calibration", self._on_camchain)
        if ask_drivers:
            for side, images in enumerate((self._settings.left_topic, self._settings.right_topic)):
                topic, kind = info_topic(node.resolve_topic_name(images)), TYPES["left/camera_info"]
                store = partial(self._infos.__setitem__, side)
                self._from_drivers += [node.listen(topic, store, kind, qos_profile_sensor_data)]
            for topic in ("/tf", "/tf_static"):
                profile = qos(topic, _LATCHED_TRANSFORMS)
                self._from_drivers += [node.listen(topic, self._on_edges, profile=profile)]

    def measure(self, image: Message) -> None:
        """Read the files for an image's size, while `wants_image`."""
        with self._node.reporting("calibration"):
            height, width = read_rgb(image).shape[:2]
            rig = load_rig(*self._files, image_size=(width, height), cam0=self._settings.cam0)
            self.wants_image = False
            self._use(rig)

    def maintain(self) -> None:
        """Try what the drivers have published so far, and say what is lacking."""
        now = time.monotonic()
        if self._files or self._camchain or now < self._retry_due:
            return
        self._retry_due = now + _RETRY_SECONDS
        try:
            left, right = self._infos
            if left is None or right is None:
                raise InputError("No calibration topic or CameraInfo has arrived.")
            rig = read_rig(left, right, self._edges)
        except InputError as error:
            if now - self._started > _PATIENCE_SECONDS:
                fault = f"There is no calibration. {error} Or set calibration:= to the rig's files."
                self._node.set_fault("calibration", fault)
        else:
            with self._node.reporting("calibration"):
                self._settle(format_rig(rig))
                self._use(rig)

    def _on_edges(self, message: Message) -> None:
        self._edges |= read_edges(message)

    def _on_camchain(self, message: Message) -> None:
        if message.data != self._camchain or self._refused:
            self._settle(message.data)
            self.from_topic = self._refused = True
            self._use(parse_rig(message.data, "on the calibration topic"))
            self._refused = False

    def _settle(self, camchain: str) -> None:
        self._camchain = camchain
        while self._from_drivers:
            self._node.destroy_subscription(self._from_drivers.pop())

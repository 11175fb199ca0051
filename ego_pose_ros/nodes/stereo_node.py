"""The input side of the pose and mapping nodes: a calibration, then paired images."""

import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticStatus

from ego_pose_ros.geometry.calibration import load_rig, parse_rig
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages.fields import Frames, Message, stamp_ns
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS, CameraFeeds
from ego_pose_ros.nodes.settings import StereoSettings
from ego_pose_ros.recordings.pairing import StereoPairer

_CALIBRATION_SECONDS = 5.0
_MAX_UNPAIRED = 20
# A camera is dead once the other has sent this many images, over this long, without it.
_DEAD_IMAGES, _DEAD_SECONDS = 5, 0.25


class StereoNode(HelmetNode):
    """Subclasses call `connect`. They get `configure` with the rig, then `process` for `pairs`."""

    def connect(
        self, settings: StereoSettings, backlog: int, after: str | None = None, alone: bool = False
    ) -> None:
        """Start looking for the rig. `pairs` keeps the newest `backlog` pairs of image messages.

        With `alone`, one camera's images are paired with None while the other is dead.
        """
        self._alone, self._run = alone, (0, 0, 0.0)  # a side, its images in a row, and since when
        self.frames = Frames(settings.frame_prefix)
        self.pairs: deque[tuple[Message, Message]] = deque(maxlen=backlog)
        self.processed = 0
        self._rig_settings, self._after = settings, after
        self._pairer: StereoPairer[Message] = StereoPairer()
        self._paired = self._unpaired = 0
        self._cameras: CameraFeeds | None = None
        self._started = time.monotonic()
        self._camchain = ""
        if settings.calibration:
            with self.reporting("calibration"):
                self._use(load_rig(settings.calibration))
        else:
            self.listen("calibration", self._on_calibration)

    def configure(self, rig: Rig) -> None:
        """Get ready for a rig's images."""
        raise NotImplementedError

    def process(self) -> bool:
        """Take up one of `pairs`, if possible. Returns whether to try again at once."""
        raise NotImplementedError

    def work(self) -> float:
        """Look after the input, and process it."""
        if self._cameras is None:
            waited = time.monotonic() - self._started
            if (
                not (self._rig_settings.calibration or self._camchain)
                and waited > _CALIBRATION_SECONDS
            ):
                self.set_fault(
                    "calibration",
                    "There is no calibration. Set calibration:= to a Kalibr camchain.",
                )
            return IDLE_SECONDS
        unpaired = self._cameras.maintain() and self._unpaired > _MAX_UNPAIRED
        problem = "The two cameras' stamps do not match to half a frame. Synchronise the cameras."
        self.set_fault("pairing", problem if unpaired else "", DiagnosticStatus.WARN)
        again = False
        if self.pairs:
            with self.reporting("images"):
                again = self.process()
        self.figures |= {
            "frames": self.processed,
            "skipped": self._paired - self.processed - len(self.pairs),
        }
        return 0.0 if again else IDLE_SECONDS

    def _on_calibration(self, message: Message) -> None:
        if message.data != self._camchain or self._cameras is None:
            self._camchain = message.data
            self._use(parse_rig(message.data, "on the calibration topic"))

    def _use(self, rig: Rig) -> None:
        self.configure(rig)
        # Subscribing only now lets a player wait until the node is ready.
        if self._cameras is None:
            self._cameras = CameraFeeds(
                self, self._rig_settings, self._on_image, depth=5, after=self._after
            )

    def _on_image(self, side: int, message: Message) -> None:
        self._unpaired += 1
        if pair := self._pairer.add(side, stamp_ns(message), message):
            self.pairs.append(pair)
            self._paired, self._unpaired = self._paired + 1, 0
        last_side, count, since = self._run
        if side != last_side or not count:
            count, since = 0, time.monotonic()
        self._run = side, count + 1, since
        dead = count >= _DEAD_IMAGES and time.monotonic() - since > _DEAD_SECONDS
        if self._alone and dead and not pair:
            self.pairs.append((None, message) if side else (message, None))
            self._paired += 1

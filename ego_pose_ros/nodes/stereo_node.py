"""The input side of the pose and mapping nodes: a calibration, then paired images."""

import time
from collections import deque

from diagnostic_msgs.msg import DiagnosticStatus

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages.fields import Frames, Message, stamp_ns
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS, CameraFeeds
from ego_pose_ros.nodes.rig_source import RigSource
from ego_pose_ros.nodes.settings import StereoSettings
from ego_pose_ros.recordings.pairing import DEAD_SECONDS, StereoPairer

_MAX_UNPAIRED = 20
# A camera is dead once the other has sent this many images, over `DEAD_SECONDS`, without it.
_DEAD_IMAGES = 5


class StereoNode(HelmetNode):
    """Subclasses call `connect`. They get `configure` with the rig, then `process` for `pairs`."""

    def connect(
        self, settings: StereoSettings, backlog: int, after: str | None = None, alone: bool = False
    ) -> None:
        """Start looking for the rig. `pairs` keeps the newest `backlog` pairs of image messages.

        A node that comes `after` another's topic leaves the drivers' calibration to that node.
        With `alone`, one camera's images are paired with None while the other is dead.
        """
        self._alone, self._run = alone, (0, 0, 0.0)  # a side, its images in a row, and since when
        self.frames = Frames(settings.frame_prefix)
        self.pairs: deque[tuple[Message, Message]] = deque(maxlen=backlog)
        self.processed = 0
        self._topics, self._after = settings, after
        self._pairer: StereoPairer[Message] = StereoPairer()
        self._paired = self._unpaired = self._reviewed = 0
        self._busy_seconds = 0.0
        self._cameras: CameraFeeds | None = None
        self._ready = False
        self.rig_source = RigSource(self, settings, self._use)
        self.rig_source.start(ask_drivers=after is None)
        if self.rig_source.wants_image:
            self._subscribe()

    def configure(self, rig: Rig) -> None:
        """Get ready for a rig's images."""
        raise NotImplementedError

    def process(self) -> bool:
        """Take up one of `pairs`, if possible. Returns whether to try again at once."""
        raise NotImplementedError

    def work(self) -> float:
        """Process the input, and look after it."""
        again = False
        if self.pairs:
            start = time.monotonic()
            with self.reporting("images"):
                again = self.process()
            self._busy_seconds += time.monotonic() - start
        self.rig_source.maintain()
        unpaired = self._cameras and self._cameras.maintain() and self._unpaired > _MAX_UNPAIRED
        problem = "The two cameras' stamps do not match to half a frame. Synchronise the cameras."
        self.set_fault("pairing", problem if unpaired else "", DiagnosticStatus.WARN)
        self.figures |= {
            "frames": self.processed,
            "skipped": self._paired - self.processed - len(self.pairs),
        }
        return 0.0 if again else IDLE_SECONDS

    def review(self, seconds: float) -> None:
        """Give the rate of the frames that were processed, and the mean time that each took."""
        count, self._reviewed = self.processed - self._reviewed, self.processed
        self.figures["fps"] = round(count / seconds, 1)
        self.figures["step_ms"] = round(1000 * self._busy_seconds / count, 1) if count else None
        self._busy_seconds = 0.0

    def take_image(self, side: int, message: Message) -> None:
        """Pair an image of the left (0) or right (1) camera."""
        self._unpaired += 1
        if pair := self._pairer.add(side, stamp_ns(message), message):
            self.pairs.append(pair)
            self._paired, self._unpaired = self._paired + 1, 0
        last_side, count, since = self._run
        if side != last_side or not count:
            count, since = 0, time.monotonic()
        self._run = side, count + 1, since
        dead = count >= _DEAD_IMAGES and time.monotonic() - since > DEAD_SECONDS
        if self._alone and dead and not pair:
            self.pairs.append((None, message) if side else (message, None))
            self._paired += 1

    def _use(self, rig: Rig) -> None:
        self._ready = False
        self.configure(rig)
        self._ready = True
        # Subscribing only now lets a player wait until the node is ready.
        self._subscribe()

    def _subscribe(self) -> None:
        if self._cameras is None:
            self._cameras = CameraFeeds(
                self, self._topics, self._on_image, depth=5, after=self._after
            )

    def _on_image(self, side: int, message: Message) -> None:
        if self.rig_source.wants_image:
            self.rig_source.measure(message)
        if self._ready:
            self.take_image(side, message)

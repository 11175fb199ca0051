"""What every node does: read its settings, publish, report its health, and survive bad input."""

import faulthandler
import gc
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription

from ego_pose_ros.diagnosis.findings import FIXES, Finding
from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.fields import time as time_fields
from ego_pose_ros.messages.topics import LATCHED, NAMESPACE, TYPES, Outbox
from ego_pose_ros.nodes.inbox import Inbox
from ego_pose_ros.nodes.settings import sift
from ego_pose_ros.nodes.wire import fill, message_class, qos

Settings = TypeVar("Settings")
_REPORT_SECONDS = 1.0
_REPEAT_SECONDS = 30.0
_TEARDOWN_SECONDS = 15.0
_NO_FIGURES = str.maketrans("", "", "0123456789.")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class HelmetNode(Node):
    """A node whose callbacks only store their input. `work` runs once none is left waiting."""

    def __init__(self, name: str) -> None:
        super().__init__(
            name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True
        )
        self.inbox = Inbox(self)
        self.finished = False
        self.received = 0
        self.figures: dict[str, object] = {}  # one that is None is not reported
        self._outputs: dict[str, Any] = {}
        self._faults: dict[str, tuple[bytes, str]] = {}
        self._logged: dict[str, tuple[str, float]] = {}
        # A fault that is over before the next report is still in that report.
        self._unreported: dict[str, tuple[bytes, str]] = {}
        self._report_due, self._reviewed_at = 0.0, time.monotonic()
        self.advertise(["/diagnostics"])

    def work(self) -> float:
        """Do what the stored input allows. Returns the most seconds to wait for more."""
        raise NotImplementedError

    def review(self, seconds: float) -> None:
        """Sum up the `seconds` since the last call, which comes about once a second."""

    def close(self) -> None:
        """Finish outputs before the process ends."""

    def read_settings(self, kind: type[Settings]) -> Settings:
        """Declare a parameter for each field of a settings dataclass, and read them once."""
        given = {name: p.value for name, p in self.get_parameters_by_prefix("").items()}
        for name, default in vars(kind()).items():
            if name not in given:
                self.declare_parameter(name, default)
        values, faults = sift(kind, given)
        self.set_fault("parameters", " ".join(faults))
        return kind(**values)

    def advertise(self, topics: Iterable[str]) -> None:
        """Create the publishers of some of our own topics."""
        for topic in topics:
            self._outputs[topic] = self.create_publisher(
                message_class(TYPES[topic]), topic, qos(topic)
            )

    def listeners(self, topic: str) -> int:
        """How many subscribe to a topic of ours."""
        return self._outputs[topic].get_subscription_count()

    def publish(self, outbox: Outbox) -> None:
        """Publish to advertised topics. A message that nobody would get is not even built."""
        for topic, content in outbox.items():
            if topic in LATCHED or self.listeners(topic):
                self._outputs[topic].publish(fill(self._outputs[topic].msg_type(), content))

    def listen(
        self,
        topic: str,
        callback: Callable[[Message], None],
        kind: str | None = None,
        profile: QoSProfile | None = None,
        raw: bool = False,
    ) -> Subscription:
        """Subscribe to one of our own topics or, given its type and QoS, to any."""

        def receive(message: Message) -> None:
            self.received += 1
            with self.reporting(topic):
                callback(message)

        return self.create_subscription(
            message_class(kind or TYPES[topic]), topic, receive, profile or qos(topic), raw=raw
        )

    @contextmanager
    def reporting(self, part: str) -> Iterator[None]:
        """Report bad input in the block as a fault of `part`, until the block next succeeds."""
        try:
            yield
        except (InputError, OSError) as error:
            self.set_fault(part, str(error))
        else:
            self.set_fault(part, "")

    def set_fault(self, part: str, text: str, level: bytes = DiagnosticStatus.ERROR) -> None:
        """Say what is wrong with a part of the node, or with empty text that nothing is."""
        if not text:
            self._faults.pop(part, None)
            return
        self._faults[part] = self._unreported[part] = (level, text)
        last_text, last_time = self._logged.get(part, ("", 0.0))
        # A figure that wavers does not make a fault new.
        same = text.translate(_NO_FIGURES) == last_text.translate(_NO_FIGURES)
        if time.monotonic() - last_time > (_REPEAT_SECONDS if same else _REPORT_SECONDS):
            self._logged[part] = (text, time.monotonic())
            self._report_due = 0.0
            if level == DiagnosticStatus.ERROR:
                self.get_logger().error(text)
            else:
                self.get_logger().warning(text)

    def set_findings(self, findings: list[Finding]) -> None:
        """Warn of these faults of the rig, and of no others."""
        for code, fix in FIXES.items():
            faults = " ".join(finding.fault for finding in findings if finding.code == code)
            self.set_fault(f"finding {code}", faults and f"{faults} {fix}", DiagnosticStatus.WARN)
        self.figures["findings"] = " ".join(dict.fromkeys(f.code for f in findings)) or None

    def report(self) -> None:
        """Publish diagnostics: once a second of wall time, and at once after a new fault."""
        now = time.monotonic()
        if now < self._report_due:
            return
        if (seconds := now - self._reviewed_at) >= _REPORT_SECONDS:
            self._reviewed_at = now
            self.review(seconds)
        faults, self._unreported = (self._unreported | self._faults).values(), {}
        self._report_due = self._reviewed_at + _REPORT_SECONDS
        figures = {key: value for key, value in self.figures.items() if value is not None}
        status = {
            "level": max((level for level, _ in faults), default=DiagnosticStatus.OK),
            "name": f"{self.get_fully_qualified_name().lstrip('/')}: status",
            "message": " ".join(text for _, text in faults) or "OK",
            "values": [{"key": key, "value": str(value)} for key, value in figures.items()],
        }
        stamp = time_fields(self.get_clock().now().nanoseconds)
        self.publish({"/diagnostics": {"header": {"stamp": stamp}, "status": [status]}})


def give_way(niceness: int) -> None:
    """Let other processes go first. Linux ranks each thread by itself, and DDS has several."""
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has ended, or may not be changed
            thread = int(task.name)
            os.setpriority(
                os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness
            )
            # A batch thread that wakes does not interrupt the one that is running.
            os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))


def run_node(make: Callable[[], HelmetNode]) -> None:
    """Run a node until it finishes or is interrupted. A second interrupt cannot spoil its exit."""
    # One handler can interrupt another, so it must take no lock, as `threading.Event` would.
    stop: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: stop.append(received))
    # The nodes share few cores. A thread pool in each would only make them wait for each other.
    cv2.setNumThreads(1)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        reason = re.sub(r", at \S+:\d+", "", str(error))
        print(f"Cannot start: {reason}. Mend the arguments or the parameter file.", file=sys.stderr)
        sys.exit(2)
    node = make()
    # A full collection would walk every library's objects, in the middle of some frame.
    gc.freeze()
    try:
        wait = 0.0
        while not (stop or node.finished):
            node.inbox.receive(wait)
            wait = node.work()
            node.report()
    finally:
        # Python drops its handlers as it exits, but leaves ignored signals ignored.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        node.close()
        # The outputs are complete, and Ctrl-C no longer works: a stuck middleware must not hold us.
        faulthandler.dump_traceback_later(_TEARDOWN_SECONDS, exit=True)
        node.destroy_node()
        rclpy.shutdown()
        gc.unfreeze()  # Open3D fails the exit if its memory is never freed

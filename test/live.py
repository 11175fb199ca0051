"""This process as the camera driver and listener of the installed nodes, which run for real."""

import itertools
import os
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import cv2
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor

from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames, stamp_ns
from ego_pose_ros.messages.topics import CAMERA_TOPICS, COMPRESSED_IMAGE, IMAGE, TYPES, absolute
from ego_pose_ros.nodes.graph import DEMO_RECORDING, environment
from ego_pose_ros.nodes.wire import fill, message_class, qos

RIG = str(DEMO_RECORDING / "rig.yaml")
EPOCH = 1_800_000_000_000_000_001
# A killed process leaves its shared memory behind, so it gets the small default.
NO_PROFILE = {"FASTRTPS_DEFAULT_PROFILES_FILE": ""}
domains = itertools.count(os.getpid())


class Probe:
    def __init__(self, context):
        self.node = rclpy.create_node("probe", context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.heard = defaultdict(list)
        self.cameras, self.publishers = [], {}
        self.stamp, self.skew = EPOCH, 0
        self.clock = itertools.count(10**12, 40_000_000)

    def listen(self, *topics):
        for topic in topics:
            self.node.create_subscription(
                message_class(TYPES[topic]),
                absolute(topic),
                self.heard[topic].append,
                qos(topic, 200),
            )

    def wait(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self.executor.spin_once(0.02)
        return condition()

    def drive(self, suffix="", profile=10, topics=CAMERA_TOPICS):
        """Become the driver, in place of an earlier one. `encode` makes an image's fields."""
        for camera in self.cameras:
            self.node.destroy_publisher(camera)
        kind = message_class(COMPRESSED_IMAGE if suffix else IMAGE)
        self.cameras = [
            self.node.create_publisher(kind, absolute(t + suffix), profile) for t in topics
        ]
        self.encode = images.compressed_image if suffix else partial(images.image, encoding="rgb8")

    def publish(self, topic, content, kind=None):
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(
                message_class(kind or TYPES[topic]), absolute(topic), qos(topic)
            )
        self.publishers[topic].publish(fill(self.publishers[topic].msg_type(), content))

    def send(self, stamp, left, right):
        for side, (camera, pixels) in enumerate(zip(self.cameras, (left, right), strict=True)):
            if pixels is not None:
                header = Frames().header("camera", stamp + side * self.skew)
                camera.publish(fill(camera.msg_type(), self.encode(header, pixels)))

    def stream(self, pair, until, period=40_000_000):
        """Send a pair under ever new stamps, until a condition holds. Returns whether it did."""
        deadline = time.monotonic() + 90
        while not until() and time.monotonic() < deadline:
            self.stamp += period
            self.send(self.stamp, *pair)
            self.wait(lambda: self.latest("skeleton") == self.stamp, 0.1)
        return until()

    def latest(self, topic):
        return stamp_ns(self.heard[topic][-1]) if self.heard[topic] else None

    def track(self, pair, status=0):
        """Stream a pair until a new skeleton has a status, and return that skeleton."""
        since, heard = self.stamp, self.heard["skeleton"]
        assert self.stream(
            pair, lambda: heard and stamp_ns(heard[-1]) > since and heard[-1].status == status
        )
        return heard[-1]

    def step(self, pair):
        """The skeleton of one pair, sent once to a node that is known to listen."""
        self.stamp += 40_000_000
        self.send(self.stamp, *pair)
        assert self.wait(lambda: self.latest("skeleton") == self.stamp)
        return self.heard["skeleton"][-1]

    def answer(self, topic, stamp, left, right):
        """The message that a frame gives. The frame is repeated while the nodes find each other."""

        def answers():
            return [message for message in self.heard[topic] if stamp_ns(message) == stamp]

        for _ in range(30):
            self.send(stamp, left, right)
            if self.wait(answers, 10 if self.heard[topic] else 2):
                return answers()[0]
        raise AssertionError(f"nothing came on {topic}")

    def play(self, frames, until):
        """Feed frames, round and round, until a condition holds. Returns whether it did."""
        deadline = time.monotonic() + 180
        for frame in itertools.cycle(frames):
            if until() or time.monotonic() > deadline:
                return until()
            self.answer("scene_depth", EPOCH + next(self.clock), frame.left, frame.right)

    def call(self, service, kind, **request):
        client = self.node.create_client(kind, absolute(service))
        assert client.wait_for_service(60)
        future = client.call_async(kind.Request(**request))
        assert self.wait(future.done)
        return future.result()

    def reports(self, node):
        return [s for m in self.heard["/diagnostics"] for s in m.status if f"{node}:" in s.name]

    def said(self, node, text):
        return any(text in report.message for report in self.reports(node))

    def diagnosed(self, node, text):
        return self.wait(lambda: self.said(node, text))

    def figures(self, node):
        return {
            pair.key: pair.value for report in self.reports(node)[-1:] for pair in report.values
        }


@contextmanager
def probing():
    """A probe in a ROS domain of its own, which the nodes that are started meanwhile share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_DOMAIN_ID", str(20 + next(domains) % 80))
        for name, value in environment().items():
            patch.setenv(name, value)
        context = rclpy.Context()
        context.init(args=[])
        probe = Probe(context)
        probe.listen("/diagnostics")
        try:
            yield probe
        finally:
            probe.node.destroy_node()
            context.shutdown()


def small(frame):
    """A pair at half the size, which is cheaper to send and to track."""
    return [
        cv2.resize(p, (256, 256), interpolation=cv2.INTER_AREA) for p in (frame.left, frame.right)
    ]

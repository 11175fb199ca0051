"""Subscribes to the two cameras as their driver publishes: raw or compressed, with its QoS."""

import time
from collections.abc import Callable
from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.topics import COMPRESSED, COMPRESSED_IMAGE, IMAGE
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.settings import CameraTopics

IDLE_SECONDS = 0.1
_SILENCE_SECONDS = 3.0
# A driver that has advertised its topics gets longer for its first image.
_START_SECONDS = 15.0
_DISCOVERY_SECONDS = 8.0


class CameraFeeds:
    """Calls `receive(side, message)` with each image.

    With `for_storage` it prefers compressed images, and leaves them serialised. With `after`
    it first waits a while to discover that topic's publisher: a player starts once we subscribe,
    and two nodes can take seconds longer to find each other than to find the player.
    """

    def __init__(
        self,
        node: HelmetNode,
        topics: CameraTopics,
        receive: Callable[[int, Message], None],
        depth: int,
        for_storage: bool = False,
        after: str | None = None,
    ) -> None:
        self._node, self._receive, self._depth, self._for_storage = (
            node,
            receive,
            depth,
            for_storage,
        )
        self._topics = [node.resolve_topic_name(t) for t in (topics.left_topic, topics.right_topic)]
        self._subscriptions: list[Subscription | None] = [None, None]
        self._heard = [time.monotonic()] * 2
        self._started = False
        self._after, self._after_deadline = after, time.monotonic() + _DISCOVERY_SECONDS
        self._check_due = 0.0
        # For each side: the topic, its type and its reliability.
        self.sources: list[tuple[str, str, ReliabilityPolicy] | None] = [None, None]

    def maintain(self) -> bool:
        """Follow drivers as they come and go. Returns whether images are arriving from both."""
        now = time.monotonic()
        if self._after and now < self._after_deadline:
            if not self._node.count_publishers(self._node.resolve_topic_name(self._after)):
                return False
            self._after, self._heard = None, [now, now]
        starting = all(self.sources) and not self._started
        patience = _START_SECONDS if starting else _SILENCE_SECONDS
        silent = [side for side in range(2) if now - self._heard[side] > patience]
        if now >= self._check_due:
            self._check_due = now + IDLE_SECONDS
            for side in range(2):
                if self.sources[side] is None or now - self._heard[side] > 5 * IDLE_SECONDS:
                    self._connect(side)
            missing = " or ".join(self._topics[side] for side in silent)
            remedy = "Start the camera driver, or name its topics with left_topic and right_topic."
            self._node.set_fault("cameras", missing and f"No images on {missing}. {remedy}")
        return not silent

    def _connect(self, side: int) -> None:
        source = self._offered(self._topics[side])
        if source is None or source == self.sources[side]:
            return
        if (old := self._subscriptions[side]) is not None:
            self._node.destroy_subscription(old)
        topic, kind, reliability = self.sources[side] = source
        profile = QoSProfile(depth=self._depth, reliability=reliability)
        callback = partial(self._on_image, side)
        self._subscriptions[side] = self._node.listen(
            topic, callback, kind, profile, self._for_storage
        )

    def _offered(self, topic: str) -> tuple[str, str, ReliabilityPolicy] | None:
        choices = [
            (topic, IMAGE),
            (topic + COMPRESSED, COMPRESSED_IMAGE),
            (topic, COMPRESSED_IMAGE),
        ]
        for name, kind in reversed(choices) if self._for_storage else choices:
            offers = {
                publisher.qos_profile.reliability
                for publisher in self._node.get_publishers_info_by_topic(name)
                if publisher.topic_type == kind
            }
            if offers:
                # Best effort loses large images, but some drivers offer nothing else.
                reliable = offers == {ReliabilityPolicy.RELIABLE}
                return (
                    name,
                    kind,
                    ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                )
        return None

    def _on_image(self, side: int, message: Message) -> None:
        self._heard[side], self._started = time.monotonic(), True
        self._receive(side, message)

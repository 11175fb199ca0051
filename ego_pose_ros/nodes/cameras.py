"""Subscribes to the two cameras as their driver publishes: raw or compressed, with its QoS."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.topics import COMPRESSED, COMPRESSED_IMAGE, IMAGE
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.settings import CameraTopics

IDLE_SECONDS = 0.1
_CHECK_SECONDS = 0.5
_SILENCE_SECONDS = 3.0
# A driver that has advertised its topics gets longer for its first image.
_START_SECONDS = 15.0
_DISCOVERY_SECONDS = 8.0
# The second choice of topic is used once it has given this many images, and the first none.
_STAND_IN_IMAGES = 4


class Source(NamedTuple):
    """What a driver offers."""

    topic: str
    kind: str
    reliability: ReliabilityPolicy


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
        self._node, self._receive = node, receive
        self._depth, self._for_storage = depth, for_storage
        self._topics = [node.resolve_topic_name(t) for t in (topics.left_topic, topics.right_topic)]
        # For each side, the first choice of source and, while that is quiet, the second.
        self._subscriptions: list[dict[Source, Subscription]] = [{}, {}]
        self._first_heard, self._stand_ins = [-math.inf] * 2, [0, 0]
        self._heard = [time.monotonic()] * 2
        self._started = False
        self._after, self._after_deadline = after, time.monotonic() + _DISCOVERY_SECONDS
        self._check_due = 0.0
        self.sources: list[Source | None] = [None, None]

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
            flowing = self._started and now - min(self._heard) < _CHECK_SECONDS
            self._check_due = now + (_CHECK_SECONDS if flowing else IDLE_SECONDS)
            for side in range(2):
                self._connect(side, quiet=now - self._first_heard[side] > _CHECK_SECONDS)
            self._node.set_fault("cameras", self._explain(silent) if silent else "")
        return not silent

    def _explain(self, silent: list[int]) -> str:
        fault = f"No images on {' or '.join(self._topics[side] for side in silent)}. "
        offers = [offer for side in silent for offer in self._offered(self._topics[side])]
        if not offers:
            return fault + (
                "Start the camera driver, or name its topics with left_topic and right_topic."
            )
        return fault + (
            "A publisher is there: check its camera, and run it with "
            "FASTRTPS_DEFAULT_PROFILES_FILE set to config/fastdds.xml, or large images are lost."
        )

    def _connect(self, side: int, quiet: bool) -> None:
        offers, held = self._offered(self._topics[side]), self._subscriptions[side]
        if not offers:
            return
        # image_transport advertises compressed images even of encodings that it cannot compress.
        unproven = quiet or offers[0] != next(iter(held), None)
        wanted = offers[: 2 if unproven and offers[0].kind == COMPRESSED_IMAGE else 1]
        for source in held.keys() - wanted:
            self._node.destroy_subscription(held[source])
        self._subscriptions[side] = {s: held.get(s) or self._subscribe(side, s) for s in wanted}
        self.sources[side] = wanted[0]

    def _subscribe(self, side: int, source: Source) -> Subscription:
        profile = QoSProfile(depth=self._depth, reliability=source.reliability)
        callback = partial(self._on_image, side, source)
        return self._node.listen(source.topic, callback, source.kind, profile, self._for_storage)

    def _offered(self, topic: str) -> list[Source]:
        """The sources of a camera, the best first."""
        offers = []
        for name, kind in (
            (topic, IMAGE),
            (topic + COMPRESSED, COMPRESSED_IMAGE),
            (topic, COMPRESSED_IMAGE),
        ):
            publishers = self._node.get_publishers_info_by_topic(name)
            if found := {p.qos_profile.reliability for p in publishers if p.topic_type == kind}:
                reliable = found == {ReliabilityPolicy.RELIABLE}
                policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
                offers.append(Source(name, kind, policy))
        # A raw image overruns the 512 kB that a driver's Fast DDS shares by default, and only a
        # reliable publisher sends the lost parts again. A compressed one fits.
        if offers and (self._for_storage or offers[0].reliability != ReliabilityPolicy.RELIABLE):
            offers.sort(key=lambda offer: offer.kind == IMAGE)
        return offers

    def _on_image(self, side: int, source: Source, message: Message) -> None:
        self._heard[side], self._started = time.monotonic(), True
        if source == next(iter(self._subscriptions[side])):
            self._first_heard[side], self._stand_ins[side] = self._heard[side], 0
        else:
            self._stand_ins[side] += 1
            if self._stand_ins[side] < _STAND_IN_IMAGES:
                return
        self.sources[side] = source
        self._receive(side, message)

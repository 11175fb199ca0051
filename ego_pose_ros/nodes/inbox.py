"""Waits for a node's messages and runs their callbacks.

rclpy's executor surveys every service, event and timer twice for each message, which adds about a
millisecond to a frame. This takes messages as `rclpy.wait_for_message` does, and leaves the
executor only the rest.
"""

import time

from rclpy.executors import SingleThreadedExecutor
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription

# The node gets to work after this many messages of a topic, even if more are waiting.
_MAX_BACKLOG = 16
_SERVICE_SECONDS = 0.1


class Inbox:
    """Everything that comes to one node."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._bell = GuardCondition(None, None, node.context)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._service_due = 0.0

    def wake(self) -> None:
        """End the wait in `receive`, from any thread."""
        self._bell.trigger()

    def receive(self, seconds: float) -> None:
        """Wait up to `seconds` for a message, and take all that are there. Topics take turns."""
        if time.monotonic() >= self._service_due:
            self._executor.spin_once(0.0)
            self._service_due = time.monotonic() + _SERVICE_SECONDS
            seconds = 0.0  # the executor may have taken a message
        busy = list(self._node.subscriptions)
        waiting = rclpy_implementation.WaitSet(len(busy), 1, 0, 0, 0, 0, self._node.context.handle)
        waiting.add_guard_condition(self._bell.handle)
        for subscription in busy:
            waiting.add_subscription(subscription.handle)
        waiting.wait(round(1e9 * max(0.0, seconds)))
        for _ in range(_MAX_BACKLOG):
            busy = [subscription for subscription in busy if self._take(subscription)]

    def _take(self, subscription: Subscription) -> bool:
        if subscription not in self._node.subscriptions:  # a callback has destroyed it
            return False
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
        if taken:
            subscription.callback(taken[0])
        return bool(taken)

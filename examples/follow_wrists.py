"""Publishes the wrists' poses relative to the torso, for a robot to follow, and when to stop.

    python3 examples/follow_wrists.py

Out: left_wrist and right_wrist (PoseStamped), only while following; following (Bool), false
when the robot must stop. Should `following` itself cease, this node has died: stop then too.
"""

import contextlib

import numpy as np
import rclpy
from ego_pose_ros.msg import Skeleton
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from std_msgs.msg import Bool

TORSO, WRISTS = "spine_upper", ("left_wrist", "right_wrist")


class WristFollower(Node):
    """Follows while both cameras track, both wrists are sure, and skeletons keep coming."""

    def __init__(self) -> None:
        super().__init__("follow_wrists")
        self.max_sigma = self.declare_parameter("max_sigma", 0.15).value  # metres
        timeout = self.declare_parameter("timeout", 0.25).value  # seconds
        self.targets = {name: self.create_publisher(PoseStamped, name, 1) for name in WRISTS}
        self.following = self.create_publisher(Bool, "following", 1)
        # A steady clock runs on when a bag is paused or the time is set.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.watchdog = self.create_timer(timeout, self.stop, clock=steady)
        self.create_subscription(Skeleton, "/ego_pose/skeleton", self.follow, 1)

    def follow(self, skeleton: Skeleton) -> None:
        """Publish both wrists in the torso's frame, or stop."""
        joints = {joint.name: joint for joint in skeleton.joints}
        tracking = skeleton.status == Skeleton.TRACKING
        if not (tracking and all(joints[name].sigma <= self.max_sigma for name in WRISTS)):
            self.stop()
            return
        self.watchdog.reset()
        origin, axes = read(joints[TORSO].pose)
        for name, publisher in self.targets.items():
            position, turn = read(joints[name].pose)
            target = PoseStamped()
            target.header.stamp = skeleton.header.stamp
            target.header.frame_id = skeleton.header.frame_id.removesuffix("helmet") + TORSO
            p, q = target.pose.position, target.pose.orientation
            p.x, p.y, p.z = axes.inv().apply(position - origin).tolist()
            q.x, q.y, q.z, q.w = (axes.inv() * turn).as_quat().tolist()
            publisher.publish(target)
        self.following.publish(Bool(data=True))

    def stop(self) -> None:
        """Tell the robot to hold still."""
        self.following.publish(Bool(data=False))


def read(pose: Pose) -> tuple[np.ndarray, Rotation]:
    """A pose's position and rotation."""
    p, q = pose.position, pose.orientation
    return np.array([p.x, p.y, p.z]), Rotation.from_quat([q.x, q.y, q.z, q.w])


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(WristFollower())

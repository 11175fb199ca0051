"""Track the shipped recording, again and again."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """The graph, fed by the camera node."""
    description = "The recording to play"
    bag = DeclareLaunchArgument("bag", default_value=str(DEMO_RECORDING), description=description)
    return launch_description(bag, {"loop": True})

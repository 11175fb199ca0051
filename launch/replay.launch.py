"""Track a recording again, from its images alone."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_pose_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """The graph, fed by the camera node."""
    played = "The bag to play; a folder of two videos or a side-by-side video works too"
    recorded = "The new bag folder to record to; named by the time by default"
    return launch_description(
        input=DeclareLaunchArgument("bag", description=played),
        bag=DeclareLaunchArgument("output", default_value="", description=recorded),
    )

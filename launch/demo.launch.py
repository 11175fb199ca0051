"""Track the shipped recording, again and again."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """The graph, fed by the camera node."""
    return launch_description(
        input=DeclareLaunchArgument(
            "input", default_value=str(DEMO_RECORDING), description="The recording to play"
        ),
        loop=DeclareLaunchArgument(
            "loop", default_value="true", description="Play it again and again"
        ),
    )

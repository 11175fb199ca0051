"""Track a live helmet: from camera drivers' topics, or from USB cameras."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_pose_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """The graph, with a camera node only when a camera is given."""
    description = "In place of drivers' topics: a side-by-side V4L2 device, or [LEFT, RIGHT]"
    camera = DeclareLaunchArgument("camera", default_value="", description=description)
    return launch_description(input=camera)

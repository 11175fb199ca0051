"""Track a live helmet: from camera drivers' topics, or from one side-by-side camera."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_pose_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """The graph, with a camera node only when a camera is given."""
    description = "A side-by-side V4L2 camera, such as /dev/video0, in place of drivers' topics"
    camera = DeclareLaunchArgument("camera", default_value="", description=description)
    return launch_description(input=camera)

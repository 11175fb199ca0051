"""Every topic that the package writes, with its type. Relative names are in `NAMESPACE`."""

from ego_pose_ros.messages.fields import Fields

NAMESPACE = "/ego_pose"
IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
COMPRESSED = "/compressed"
CAMERA_TOPICS = ("left/image_raw", "right/image_raw")

TYPES = {
    "calibration": "std_msgs/msg/String",
    "model": "std_msgs/msg/String",
    "skeleton": "ego_pose_ros/msg/Skeleton",
    "joint_states": "sensor_msgs/msg/JointState",
    "body_view": "ego_pose_ros/msg/BodyView",
    "scene_depth": "ego_pose_ros/msg/SceneDepth",
    "odometry": "nav_msgs/msg/Odometry",
    "map/points": "sensor_msgs/msg/PointCloud2",
    "map/mesh": "visualization_msgs/msg/Marker",
    "markers": "visualization_msgs/msg/MarkerArray",
    "overlay/image": IMAGE,
    "/tf": "tf2_msgs/msg/TFMessage",
    "/tf_static": "tf2_msgs/msg/TFMessage",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
    "/clock": "rosgraph_msgs/msg/Clock",
} | {
    f"{side}/{topic}": kind
    for side in ("left", "right")
    for topic, kind in {
        "image_raw": IMAGE,
        "image_raw" + COMPRESSED: COMPRESSED_IMAGE,
        "camera_info": "sensor_msgs/msg/CameraInfo",
        "depth/image": IMAGE,
        "depth/filled": IMAGE,
        "depth/camera_info": "sensor_msgs/msg/CameraInfo",
    }.items()
}
# Transient-local: a late subscriber still gets the last message.
LATCHED = frozenset({"calibration", "model", "map/points", "map/mesh", "/tf_static"})

# Messages ready to publish or to write to a bag, by topic.
Outbox = dict[str, Fields]


def absolute(topic: str) -> str:
    """A topic's full name in the default namespace."""
    return topic if topic.startswith("/") else f"{NAMESPACE}/{topic}"

"""Records to and from ROS messages, for both rclpy's and rosbags' types."""

# The scene at one stereo frame, without the wearer. One for every frame that mapping takes up.

# The left image's stamp, and the helmet frame.
std_msgs/Header header

# False when the pose or the depth cannot be trusted. Every real number below is then NaN.
bool valid

# Why it is not valid; empty when it is.
string reason

# 32FC1, z in metres, NaN where unknown, in the virtual fisheye of left/depth/camera_info and
# right/depth/camera_info, out to 85 degrees from the axis.
sensor_msgs/Image left_depth
sensor_msgs/Image right_depth

# mono8, 255 where the depth is the floor plane's because no surface has been measured there.
# Something unseen may stand in front of that floor.
sensor_msgs/Image left_filled
sensor_msgs/Image right_filled

# The floor underfoot in the helmet frame: a x + b y + c z + d = 0, with (a, b, c) the upward unit
# normal and d the helmet's height above it. NaN between floors, as on stairs.
float64[4] floor

# Which map the map frame belongs to, from 1; 0 while not valid. A new map begins when tracking
# resumes in a place that is not recognised, and poses of different maps are unrelated.
uint32 map_number

# The helmet in the map frame, which has z up and its first floor at z = 0, and may jump.
geometry_msgs/Pose map_from_helmet

# The helmet in the odom frame, which drifts but does not jump.
geometry_msgs/Pose odom_from_helmet

# The helmet's velocity in its own frame, in m/s and rad/s.
geometry_msgs/Twist velocity

# The wearer as one camera sees them, in its virtual view: a fixed fisheye that looks down the
# helmet's -z axis, with forward at the top.

# For each joint of BodyView.joint_names: its place, from -1 to 1 across the view, x to the right
# and y down. Hidden joints have a best guess; joints outside the view lie on its rim.
float32[] x
float32[] y

# For each joint, the chance from 0 to 1 that this camera sees it.
float32[] confidence

# mono8, covering the whole view: 255 on the wearer and the helmet, 0 elsewhere.
sensor_msgs/Image mask

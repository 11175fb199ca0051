# What the detector finds in one stereo frame. Published also when there is no skeleton.

# The left image's stamp, and the helmet frame.
std_msgs/Header header

# The order of the joints in both views.
string[] joint_names

# The cameras on the wearer's left and right.
View left
View right

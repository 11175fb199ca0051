# What the detector finds in one stereo frame. Published also when there is no skeleton.

# The left image's stamp, and the helmet frame.
std_msgs/Header header

# The order of the joints in both views.
string[] joint_names

# The cameras on the wearer's left and right.
View left
View right

# The skeleton's x, y and z in the helmet frame, joint after joint; NaN when there is none.
# Mapping tells the floor from a table by it.
float64[66] positions

# One joint of the wearer, in the frame of the Skeleton that holds it.

# pelvis, spine_low, spine_mid, spine_upper, neck, head, or left_ or right_ followed by
# shoulder, elbow, wrist, fingertip, hip, knee, ankle or toe.
string name

# Metres. Standing upright with the arms hanging, the axes are x forward, y left, z up.
geometry_msgs/Pose pose

# The expected RMS distance from the true joint, in metres.
float32 sigma

# True when a camera sees the joint; false when it is inferred from the rest of the body.
bool seen

# The wearer's skeleton in one stereo frame.

uint8 TRACKING=0
# The cameras see no body.
uint8 NO_WEARER=1
# Both pictures are blank.
uint8 LENS_COVERED=2
# One camera is covered or dead. There are joints, but they are less accurate.
uint8 ONE_CAMERA=3

# The left image's stamp, and the helmet frame.
std_msgs/Header header

# One of the constants above.
uint8 status

# Whether valid scene depth from earlier frames went into this estimate.
bool used_depth

# All 22 joints while the status is TRACKING or ONE_CAMERA; otherwise empty.
Joint[] joints

# The wearer's skeleton in one stereo frame.

uint8 TRACKING=0
# The cameras see no body.
uint8 NO_WEARER=1
# A camera's picture is blank.
uint8 LENS_COVERED=2

# The left image's stamp, and the helmet frame.
std_msgs/Header header

# One of the constants above.
uint8 status

# Whether valid scene depth from earlier frames went into this estimate.
bool used_depth

# All 22 joints while the status is TRACKING; otherwise empty.
Joint[] joints

"""From stereo frames to the wearer's skeleton."""

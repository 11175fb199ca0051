"""From stereo frames to the helmet's path and the surface around it."""

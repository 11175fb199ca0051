"""Lenses, the rig, calibration files, the virtual view, stereo and the skeleton."""

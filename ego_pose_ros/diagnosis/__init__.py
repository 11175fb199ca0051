"""Finds what is wrong with a rig, from its calibration and its images."""

"""Choices that the commands and the nodes share. It imports nothing, so that help is quick."""

SEGMENTERS = ("detector", "sam")
SAM_WEIGHTS = "facebook/sam-vit-base"
DEVICES = ("auto", "cpu")
# The side of the wearer on which a calibration file's first camera is.
CAM0_SIDES = ("left", "right")

"""A fault with its fix, and the fix that goes with each code."""

from dataclasses import dataclass, field

# Scripts rely on the codes. docs/diagnosis.md lists them.
FIXES = {
    "implausible_calibration": "Correct the file, or make a new one with `ego-pose calibrate`.",
    "baseline_out_of_range": "Check that the translation is in metres and that the board's "
    "squares were measured rightly, or move the cameras.",
    "narrow_lens": "Use wider lenses, or a sensor mode that does not crop, and calibrate again.",
    "cameras_not_parallel": "Check the rotation between the cameras, or mount them side by side.",
    "low_resolution": "Choose a larger image size in the camera driver.",
    "no_calibration": "Give the rig's with --calibration FILE..., or make one with "
    "`ego-pose calibrate`.",
    "no_publisher": "Start the camera driver, or name its topics with --topics LEFT RIGHT. Both "
    "sides need the same ROS_DOMAIN_ID.",
    "qos_mismatch": "Make the publisher reliable, or the subscriber best effort.",
    "no_images": "Check the camera's cable and the driver's log.",
    "small_shm": "Free some of it, or enlarge it: in Docker, with --shm-size=512m or --ipc=host.",
    "bad_images": "Have the driver deliver whole images, of the calibrated shape.",
    "too_short": "Give a few seconds of both cameras, with stamps that match.",
    "cut_short": "What comes before is used as it is. Stop a recording before cutting the power.",
    "bad_stamps": "Have the driver stamp each image with its capture time.",
    "low_rate": "Raise the driver's frame rate. In dim light, limit its exposure time.",
    "dropped_frames": "Use MJPEG or smaller images, give each camera its own USB bus, and run the "
    "driver with config/fastdds.xml.",
    "stamp_skew": "Trigger both cameras together, and stamp them from one clock.",
    "underexposed": "Add light, or raise the camera's gain or exposure time.",
    "overexposed": "Shorten the exposure time, or turn on automatic exposure.",
    "uneven_exposure": "Give both cameras the same exposure and gain.",
    "lens_covered": "Uncover the lens, add light, and check that the camera works.",
    "body_out_of_view": "Put the helmet on, with both lenses in front of the face and looking down "
    "at the feet.",
    "swapped_cameras": "Exchange the two topics, video files or cables.",
    "cam0_side": "Change the cam0 setting: --cam0 right, or cam0:=right, when the calibration's "
    "first camera is on the wearer's right, and left otherwise.",
    "calibration_mismatch": "Check that the file is of these cameras, with the same focus and "
    "image rotation, and that they fire together. Otherwise run `ego-pose calibrate`.",
    "stale_calibration": "Mend it with `ego-pose calibrate --refine` on a recording of walking "
    "about, and stiffen the mount.",
}


@dataclass(frozen=True)
class Finding:
    """One fault. As text, it is the fault and then its fix."""

    code: str  # a key of `FIXES`
    fault: str
    fix: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "fix", FIXES[self.code])

    def __str__(self) -> str:
        return f"{self.fault} {self.fix}"

"""Mends the rotation between the cameras from an ordinary recording, with no board."""

from itertools import islice

from scipy.spatial.transform import Rotation
from tqdm import tqdm

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.flex import Flex, measure_flex
from ego_pose_ros.geometry.matches import CornerMatcher
from ego_pose_ros.recordings.inputs import Recording

_FRAMES = 120
_PASSES = 4
_SETTLED_DEGREES = 0.1
_MAX_SIGMA_DEGREES = 0.04


def refine(recording: Recording) -> Flex:
    """The whole error of the recording's rig, from frames spread over the recording."""
    stride = max(1, -(-recording.length // _FRAMES))
    turned, rig = Rotation.identity(2), recording.rig
    # A large error spoils the matches, so they are made again with each better rig.
    for _ in range(_PASSES):
        match = CornerMatcher(rig)
        frames = islice(recording, 0, stride * _FRAMES, stride)
        progress = tqdm(frames, unit="frame", disable=None, leave=False)
        flex = measure_flex([match(frame.left, frame.right) for frame in progress])
        if flex is None:
            raise InputError(
                f"The two views of {recording.path} have too little in common. Walk about a "
                "well-lit, furnished room for 20 s. If `ego-pose check` finds the cameras swapped, "
                "mend that; if they have turned by over 3 degrees, calibrate with the board."
            )
        turned = Rotation.from_rotvec(flex.turns) * turned
        whole = Flex(turned.as_rotvec(), flex.sigma, flex.matches)
        rig = whole.mended(recording.rig)
        if (step := flex.degrees) < _SETTLED_DEGREES:
            break
    if (doubt := max(whole.sigma.max(), step - _SETTLED_DEGREES)) > _MAX_SIGMA_DEGREES:
        raise InputError(
            f"{recording.path} fixes the rotation only to {doubt:.2f} degrees. Walk about a "
            "well-lit, furnished room for longer, turning your head slowly."
        )
    return whole

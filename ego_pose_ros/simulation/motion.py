"""Captured motion, carried over to a body of other proportions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT, JOINT_NAMES
from ego_pose_ros.geometry.transforms import apply, axes_from, invert, rigid
from ego_pose_ros.simulation.assets import Performance
from ego_pose_ros.simulation.body import Body

_SIDES = (("Left", "l"), ("Right", "r"))
# The captured joint that turns each bone.
_DRIVERS = {
    "Hips": "pelvis", "LHipJoint": "pelvis", "RHipJoint": "pelvis", "LowerBack": "spine",
    "Spine": "chest", "Spine1": "chest", "Neck": "neck", "Neck1": "neck", "Head": "head",
    "LThumb": "hand_l", "RThumb": "hand_r",
} | {
    side + bone: f"{joint}_{letter}"
    for side, letter in _SIDES
    for bone, joint in {
        "Shoulder": "collar", "Arm": "upperarm", "ForeArm": "lowerarm", "Hand": "hand",
        "FingerBase": "hand", "HandFinger1": "hand",
        "UpLeg": "thigh", "Leg": "calf", "Foot": "foot", "ToeBase": "foot",
    }.items()
}  # fmt: skip
# The bone that carries each of our joints. All but the fingertips sit at its head.
_CARRIERS = {
    "pelvis": "Hips", "spine_low": "LowerBack", "spine_mid": "Spine", "spine_upper": "Spine1",
    "neck": "Neck", "head": "Head",
} | {
    f"{side.lower()}_{joint}": side + bone
    for side, _ in _SIDES
    for joint, bone in {
        "shoulder": "Arm", "elbow": "ForeArm", "wrist": "Hand", "fingertip": "HandFinger1",
        "hip": "UpLeg", "knee": "Leg", "ankle": "Foot", "toe": "ToeBase",
    }.items()
}  # fmt: skip
_FINGERTIPS = [JOINT["left_fingertip"], JOINT["right_fingertip"]]
_FEET = [JOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("ankle", "toe")]
_FORWARD, _LEFT = np.eye(3)[:2]

# A wearer's own bearing: for some captured joints, the spread of a constant turn, in degrees about
# x, y and z. The head's matters most, since it aims the cameras.
Bearing = dict[str, tuple[int, int, int]]


@dataclass(frozen=True)
class Motion:
    """T frames of a body in the map frame, whose floor is z = 0."""

    map_from_rest: np.ndarray  # (T, B, 4, 4) for each bone
    map_from_helmet: np.ndarray  # (T, 4, 4)
    joints: np.ndarray  # (T, 22, 3)
    stairs: tuple[float, float, float] | None = None  # the x of their foot and top; their rise

    @property
    def positions(self) -> np.ndarray:
        """The joints in the helmet frame, (T, 22, 3)."""
        return apply(invert(self.map_from_helmet), self.joints)


def retarget(
    performance: Performance,
    body: Body,
    start: int,
    frames: int,
    bearing: Bearing,
    rng: np.random.Generator,
) -> Motion:
    """`frames` frames of a performance from `start`, on a body that stands on the floor."""
    # Frames from around the excerpt tell where the floor is when the excerpt is a jump.
    around = np.clip(start + np.linspace(-40, frames + 40, 16), 0, len(performance.root) - 1)
    chosen = np.concatenate([np.arange(start, start + frames), around.astype(int)])
    turns = _bone_rotations(performance, chosen, body, bearing, rng)

    heads = np.empty((len(chosen), len(body.bones), 3))
    captured_leg = sum(_bone_length(performance, name) for name in ("calf_l", "foot_l"))
    leg = np.linalg.norm(body.head_of("LeftUpLeg") - body.head_of("LeftFoot"))
    heads[:, 0] = (
        (performance.root[chosen] - performance.root[start] * (1, 1, 0)) * leg / captured_leg
    )
    for bone, parent in enumerate(body.parents[1:], 1):
        heads[:, bone] = heads[:, parent] + turns[:, parent] @ (
            body.heads[bone] - body.heads[parent]
        )
    map_from_rest = rigid(turns, heads - np.einsum("tbij,bj->tbi", turns, body.heads))

    carriers = [body.bones[_CARRIERS[name]] for name in JOINT_NAMES]
    rest = body.heads[carriers]
    rest[_FINGERTIPS] = body.fingertips
    joints = apply(map_from_rest[:, carriers], rest[:, None])[:, :, 0]
    clearance = np.full(len(rest), 0.05)
    clearance[: JOINT["left_elbow"]] = 0.09  # a back is thicker than a limb
    clearance[_FEET] = rest[_FEET, 2] - body.vertices[np.abs(body.vertices[:, 1]) > 0.1, 2].min()
    floor = np.percentile((joints[..., 2] - clearance).min(axis=1)[frames:], 35)
    map_from_rest[..., 2, 3] -= floor
    joints[..., 2] -= floor
    map_from_helmet = map_from_rest[:frames, body.bones["Head"]] @ body.rest_from_helmet
    return Motion(map_from_rest[:frames], map_from_helmet, joints[:frames])


def _bone_rotations(
    performance: Performance,
    frames: np.ndarray,
    body: Body,
    bearing: Bearing,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each bone's rotation from its rest pose, (T, B, 3, 3), with a personal bearing added."""
    local = performance.quaternions[frames]
    turns = Rotation.from_quat(local.reshape(-1, 4)).as_matrix().reshape(*local.shape[:2], 3, 3)
    for joint, name in enumerate(performance.joint_names):
        if name in bearing:
            lean = Rotation.from_rotvec(rng.normal(0, bearing[name]), degrees=True)
            turns[:, joint] = turns[:, joint] @ lean.as_matrix()
        if joint > 0:
            turns[:, joint] = turns[:, performance.parents[joint]] @ turns[:, joint]
    drivers = [performance.joint_names.index(_DRIVERS[bone]) for bone in body.bones]
    return turns[:, drivers] @ _to_t_pose(performance, body, rng)


def _to_t_pose(performance: Performance, body: Body, rng: np.random.Generator) -> np.ndarray:
    """Rotations (B, 3, 3) from the body's A-pose to the capture's T-pose, with curled fingers."""
    turns = np.tile(np.eye(3), (len(body.bones), 1, 1))
    for (side, letter), tip, sign in zip(_SIDES, body.fingertips, (-1, 1), strict=True):
        arm = np.diff([*(body.head_of(side + b) for b in ("Arm", "ForeArm", "Hand")), tip], axis=0)
        leg = np.diff([body.head_of(side + b) for b in ("UpLeg", "Leg", "Foot")], axis=0)
        segments = zip(
            ("Arm", "ForeArm", "Hand", "UpLeg", "Leg"),
            ("lowerarm", "hand", "hand_tip", "calf", "foot"),
            (*arm, *leg),
            strict=True,
        )
        for index, (bone, end, direction) in enumerate(segments):
            target = performance.offsets[performance.joint_names.index(f"{end}_{letter}")]
            hinge, target_hinge = _LEFT, _LEFT
            if index < len(arm):
                hinge, target_hinge = np.cross(arm[0], arm[1]), np.cross(target, _FORWARD)
            turn = axes_from(target, target_hinge) @ axes_from(direction, hinge).T
            turns[body.bones[side + bone]] = turn
        hand = turns[body.bones[f"{side}Hand"]]
        curl = Rotation.from_rotvec(sign * rng.uniform(-0.1, 1.7) * _FORWARD).as_matrix()
        thumb = Rotation.from_rotvec(rng.normal(0, 0.25, 3)).as_matrix()
        turns[body.bones[f"{side[0]}Thumb"]] = thumb @ hand
        turns[body.bones[f"{side}FingerBase"]] = hand
        turns[body.bones[f"{side}HandFinger1"]] = curl @ hand
    return turns


def _bone_length(performance: Performance, end: str) -> float:
    return float(np.linalg.norm(performance.offsets[performance.joint_names.index(end)]))

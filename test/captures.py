"""BVH files of known motion, as different tools write them."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.sources.retargeting import NAMES, OFFSETS, PARENTS

# Arm: collar, upper, lower, hand. Leg: thigh, calf, foot.
NAMINGS = {
    "cmu": "{side}Shoulder {side}Arm {side}ForeArm {side}Hand {side}UpLeg {side}Leg {side}Foot",
    "mixamo": " ".join(
        "mixamorig7:{side}" + part
        for part in ("Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot")
    ),
    "biovision": "{side}Collar {side}Shoulder {side}Elbow {side}Wrist {side}Hip {side}Knee "
    "{side}Ankle",
    "poser": "{s}Collar {s}Shldr {s}ForeArm {s}Hand {s}Thigh {s}Shin {s}Foot",
    "unreal": "clavicle_{s} upperarm_{s} lowerarm_{s} hand_{s} thigh_{s} calf_{s} foot_{s}",
}
ROLES = ("collar", "upperarm", "lowerarm", "hand", "thigh", "calf", "foot")
BONES = [
    (f"{a}_{side}", f"{b}_{side}")
    for side in "lr"
    for a, b in (ROLES[1:3], ROLES[2:4], ROLES[4:6], ROLES[5:7])
]
LEG_METRES = 0.82
Z_UP_FROM_Y_UP = Rotation.from_euler("x", 90, degrees=True)
SAME_AXES = Rotation.identity()


def skeleton(naming="cmu", droop=0.0, splay=0.0):
    """Role: (name, parent's role, offset), in metres with y up, the arms `droop` degrees down."""
    joints = {
        "pelvis": ("Hips", None, (0, 0, 0)),
        "spine": ("Abdomen", "pelvis", (0, 0.1, 0)),
        "chest": ("Chest", "spine", (0, 0.2, 0)),
        "neck": ("Neck", "chest", (0, 0.2, 0)),
        "head": ("Head", "neck", (0, 0.1, 0)),
    }
    for side, sign in (("Left", 1), ("Right", -1)):
        s = side[0].lower()
        names = NAMINGS[naming].format(side=side, s=s).split()
        arm = np.array([sign * np.cos(np.radians(droop)), -np.sin(np.radians(droop)), 0]) * 0.27
        leg = np.array([sign * np.sin(np.radians(splay)), -np.cos(np.radians(splay)), 0])
        offsets = [(sign * 0.03, 0.15, 0), (sign * 0.15, 0, 0), arm, arm, (sign * 0.09, 0, 0)]
        offsets += [leg * LEG_METRES / 2] * 2
        parents = ["chest", *(f"{role}_{s}" for role in ROLES[:-1])]
        parents[4] = "pelvis"
        for role, *joint in zip(ROLES, names, parents, offsets, strict=True):
            joints[f"{role}_{s}"] = joint
    return joints


def bvh(joints, path, turns=None, fps=25, unit=100.0, order="ZYX", axes=SAME_AXES):
    """The text for a pelvis path (T, 3) in metres, and local Rotations by role."""
    lines, columns = ["HIERARCHY"], [axes.apply(np.array(path, float)) * unit]

    def write(role):
        name, parent, offset = joints[role]
        channels = " ".join(f"{axis}rotation" for axis in order)
        channels = f"3 {channels}" if parent else f"6 Xposition Yposition Zposition {channels}"
        x, y, z = axes.apply(np.array(offset, float)) * unit
        lines.extend([f"{'JOINT' if parent else 'ROOT'} {name}", "{", f"OFFSET {x} {y} {z}"])
        lines.append(f"CHANNELS {channels}")
        turn = axes * (turns or {}).get(role, Rotation.identity()) * axes.inv()
        columns.append(np.broadcast_to(turn.as_euler(order, degrees=True), (len(path), 3)))
        children = [child for child, joint in joints.items() if joint[1] == role]
        for child in children:
            write(child)
        lines.extend(["}"] if children else ["End Site", "{", "OFFSET 0 0 1", "}", "}"])

    write("pelvis")
    lines += ["MOTION", f"Frames: {len(path)}", f"Frame Time: {1 / fps:.6f}"]
    return "\n".join(lines + [" ".join(f"{v:.6f}" for v in row) for row in np.hstack(columns)])


def travel(speed, seconds=2, fps=25):
    return np.arange(seconds * fps + 1)[:, None] / fps * (0, 0, speed) + (3, 0.9, 5)


def about(axis, degrees):
    return Rotation.from_rotvec(np.multiply.outer(degrees, np.eye(3)["xyz".index(axis)]), True)


def posed(joints, turns):
    """Each joint's rotation and position, by forward kinematics."""
    world = {None: (Rotation.identity(), np.zeros(3))}
    for role, (_, parent, offset) in joints.items():
        turn, place = world[parent]
        local = turns.get(role, Rotation.identity())
        world[role] = (turn * local, place + turn.apply(np.array(offset, float)))
    return world


def posed_generic(quaternions):
    parents = [None, *(NAMES[parent] for parent in PARENTS[1:])]
    joints = dict(zip(NAMES, zip(NAMES, parents, OFFSETS, strict=True), strict=True))
    return posed(joints, dict(zip(NAMES, map(Rotation.from_quat, quaternions), strict=True)))


STANDING = bvh(skeleton(), travel(0)[:2])


def save(path, text, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, **options)
    return path

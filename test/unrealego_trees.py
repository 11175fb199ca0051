"""Small trees in the UnrealEgo layouts, made from the demo recording without the reader's help."""

import json

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.lens import Lens

NAMES = {
    "pelvis": ("pelvis", "Hips"),
    "spine_low": ("spine_01", None),
    "spine_mid": ("spine_02", None),
    "spine_upper": ("spine_03", None),
    "neck": ("neck_01", "Neck"),
    "head": ("head", "Head"),
    "left_shoulder": ("upperarm_l", "LeftArm"),
    "right_shoulder": ("upperarm_r", "RightArm"),
    "left_elbow": ("lowerarm_l", "LeftForeArm"),
    "right_elbow": ("lowerarm_r", "RightForeArm"),
    "left_wrist": ("hand_l", "LeftHand"),
    "right_wrist": ("hand_r", "RightHand"),
    "left_fingertip": ("middle_end_l", None),
    "right_fingertip": ("middle_end_r", None),
    "left_hip": ("thigh_l", "LeftUpLeg"),
    "right_hip": ("thigh_r", "RightUpLeg"),
    "left_knee": ("calf_l", "LeftLeg"),
    "right_knee": ("calf_r", "RightLeg"),
    "left_ankle": ("foot_l", "LeftFoot"),
    "right_ankle": ("foot_r", "RightFoot"),
    "left_toe": ("ball_l", "LeftToeBase"),
    "right_toe": ("ball_r", "RightToeBase"),
}
MOTION = "Loft/Day/rp_someone/SKM_MenReadingGlasses_Shape_01/023/Waltz"
REAL_MOTION = "studio/2023_01_17/S1/stretch"
# The wearer is at the top of their images: x is the wearer's left, y forward and z down.
DEVICE_FROM_HELMET = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
BASELINE = 0.11  # the demo's
GROUND_CM = 250.0
# UnrealEgo-RW's cameras are not parallel, and its device frame is neither's.
TOE_IN = Rotation.from_euler("y", [[2], [-2]], degrees=True).as_matrix()
DEVICE_TURN = Rotation.from_euler("xz", [3, 1], degrees=True).as_matrix()


def lens(size):
    """Equidistant, with 180 degrees of view."""
    return Lens(size, size, size / np.pi, size / np.pi, (size - 1) / 2, (size - 1) / 2)


def scaramuzza(size):
    """`lens` as the sets would describe it."""
    radii = np.linspace(1, 0.72 * size, 200)
    heights = -radii / np.tan(radii * np.pi / size)
    terms = np.polynomial.polynomial.polyfit(radii, heights, [0, 2, 3, 4, 5, 6, 7, 8])
    return {
        "size": [size, size],
        "imageCircleRadius": size / 2,
        "image_center": [(size - 1) / 2] * 2,
        "polynomialC2W": terms.tolist(),
        "affine": [1, 0, 0],
    }


def camera_from_helmet(real):
    return TOE_IN @ DEVICE_FROM_HELMET if real else np.stack([DEVICE_FROM_HELMET] * 2)


def label(truth, frame, kind):
    """One frame's JSON for the `kind` "1", "2" or "rw"."""
    real, joints = kind == "rw", {}
    pose = truth["map_from_helmet"][frame]
    for name, point in zip(truth["joint_names"], truth["positions"][frame], strict=True):
        x, y, z = 100 * (pose[:3, :3] @ point + pose[:3, 3])
        entry = {"trans": [x, z, -y] if real else [x, -y, z + GROUND_CM], "rot": [0, 0, 0]}
        for side, sign, turn in zip(
            ("left", "right"), (1, -1), camera_from_helmet(real), strict=True
        ):
            local = turn @ (point - (0, sign * BASELINE / 2, 0))
            entry[f"camera_{side}_pts3d"] = (100 * local).tolist()
        if kind != "1":
            device = 100 * DEVICE_FROM_HELMET @ point
            entry["device_pts3d"] = (DEVICE_TURN @ device + 1 if real else device).tolist()
        if theirs := NAMES[name][real]:
            joints[theirs] = entry
    return {"joints": joints} | ({} if real else {"ground_z_value": GROUND_CM})


def write_set(base, truth, kind, count, pictures=None, size=32, motion=None):
    """Write one sequence, add it to test.txt, and return its folder under the images' root.

    `pictures` is the demo's rig and frames. Without them the images are flat, with the frame's
    number as red and the side as green. UnrealEgo2's pose root is nested twice.
    """
    real = kind == "rw"
    motion = motion or (REAL_MOTION if real else MOTION)
    rgb, pose = {
        "1": ["UnrealEgoData"] * 2,
        "2": ["UnrealEgoData2_test_rgb", "UnrealEgoData2_test_pose/UnrealEgoData2_test_pose"],
        "rw": ["UnrealEgoData_rw_test_rgb/UnrealEgoData_rw_test_rgb", "UnrealEgoData_rw_test_pose"],
    }[kind]
    for frame in range(count):
        save(base / pose / motion / f"json/frame_{frame}.json", label(truth, frame, kind))
    for side, name in enumerate(("left", "right")):
        if pictures:
            rig, frames = pictures
            rays = lens(size).rays() @ camera_from_helmet(real)[side]
            source = rig.lenses[side].project(rays @ rig.helmet_from_camera[side, :3, :3])
        for frame in range(count):
            image = np.full((size, size, 3), (frame, side, 0), np.uint8)
            if pictures:
                image = getattr(frames[frame], name)
                image = cv2.remap(image, source.astype(np.float32), None, cv2.INTER_LINEAR)
            folder = base / rgb / motion / f"fisheye_final_image/camera_{name}"
            save(folder / f"final_{frame}.png", image[..., ::-1])
        own = f"calib_unrealego_rw_{name}_scaramuzza" if real else "calibration_UEP"
        save(base / f"fisheye_{own}.json", scaramuzza(size))
    with split_file(base, kind).open("a") as file:
        file.write(f"./{rgb.split('/')[0]}/{motion}\n")
    return base / rgb / motion


def split_file(base, kind):
    return base / ("UnrealEgoData/test.txt" if kind == "1" else "test.txt")


def write_depth(base, frame, depths, masks, experiment="heatmaps"):
    """Metashape's images of one frame of UnrealEgo2's sequence, which must be below 100."""
    folder = base / "UnrealEgoData2_test_sfm" / MOTION / experiment
    for side, depth, mask in zip(("left", "right"), depths, masks, strict=False):
        window = f"start0_end99_remainder{frame % 3}/camera_{side}"
        save(folder / f"sfm_depth/{window}/depth_{frame}.png", depth)
        save(folder / f"sfm_depth_mask/{window}/mask_{frame}.png", mask)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        cv2.imwrite(str(path), content)
    else:
        path.write_text(json.dumps(content))

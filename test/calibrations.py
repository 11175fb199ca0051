"""One rig, as each tool writes it."""

import json

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.nodes.graph import CONFIG

TEXT = (CONFIG / "rig.yaml").read_text()
LENSES = (
    Lens(800, 640, 230.0, 231.0, 402.0, 318.0, (-0.02, 0.003, -0.0004, 0.00002)),
    Lens(800, 640, 233.0, 232.0, 395.0, 325.0, (0.01, -0.002, 0.0003, 0.0)),
)
RIGHT_FROM_LEFT = rigid(
    Rotation.from_rotvec([0.02, -0.05, 0.03]).as_matrix(), (-0.11, 0.004, 0.007)
)
BODY_FROM_LEFT = rigid(Rotation.from_rotvec([1.0, -0.4, 2.0]).as_matrix(), (0.3, -0.1, 0.2))
BODY_FROM_CAMERA = (BODY_FROM_LEFT, BODY_FROM_LEFT @ invert(RIGHT_FROM_LEFT))
EXTRINSICS = {"R": RIGHT_FROM_LEFT[:3, :3].tolist(), "T": RIGHT_FROM_LEFT[:3, 3].tolist()}
SCARAMUZZA = {
    "size": [800, 640],
    "image_center": [402, 318],
    "polynomialC2W": [-230, 0, 1.4e-3, 1e-7, 2e-9],
    "affine": [1, 0, 0],
}


def save(folder, *contents):
    paths = [folder / f"{index}.txt" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return paths


def matrix_of(lens):
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])


def table(matrix):
    rows, columns = np.atleast_2d(matrix).shape
    return {"rows": rows, "cols": columns, "data": np.ravel(matrix).tolist()}


def cone(degrees):
    """Unit rays from the axis out to an angle, all the way round."""
    angle, around = np.meshgrid(np.radians(np.linspace(1, degrees, 40)), np.arange(12) * 0.53)
    rays = [np.sin(angle) * np.cos(around), np.sin(angle) * np.sin(around), np.cos(angle)]
    return np.stack(rays, -1).reshape(-1, 3)


def camera(lens, **more):
    return {
        "camera_model": "pinhole",
        "distortion_model": "equidistant",
        "intrinsics": [lens.fx, lens.fy, lens.cx, lens.cy],
        "distortion_coeffs": list(lens.distortion),
        "resolution": [lens.width, lens.height],
    } | more


def camera_info(lens, rectification, projection):
    return {
        "image_width": lens.width,
        "image_height": lens.height,
        "camera_matrix": table(matrix_of(lens)),
        "distortion_model": "equidistant",
        "distortion_coefficients": table(lens.distortion),
        "rectification_matrix": table(rectification),
        "projection_matrix": table(projection),
    }


def ros_mono():
    return [camera_info(lens, np.eye(3), matrix_of(lens) @ np.eye(3, 4)) for lens in LENSES]


def ros_stereo():
    left, right = ((matrix_of(lens), np.zeros(5)) for lens in LENSES)
    turn, shift = RIGHT_FROM_LEFT[:3, :3].copy(), RIGHT_FROM_LEFT[:3, 3:].copy()
    rectified = cv2.stereoRectify(*left, *right, (800, 640), turn, shift)
    return [camera_info(LENSES[n], rectified[n], rectified[n + 2]) for n in range(2)]


def opencv(suffix, **size):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for number, lens in enumerate(LENSES, 1):
        storage.write(f"K{number}", matrix_of(lens))
        storage.write(f"D{number}", np.array(lens.distortion)[:, None])
    for key, value in EXTRINSICS.items():
        storage.write(key, np.array(value).reshape(3, -1))
    for key, value in size.items():
        storage.write(key, value)
    return storage.releaseAndGetString()


def basalt(model, *lenses):
    poses = [
        [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()] for pose in BODY_FROM_CAMERA
    ]
    names = ("px", "py", "pz", "qx", "qy", "qz", "qw")
    value = {
        "T_imu_cam": [dict(zip(names, pose, strict=True)) for pose in poses[: len(lenses)]],
        "intrinsics": [{"camera_type": model, "intrinsics": lens} for lens in lenses],
        "resolution": [[800, 640]] * len(lenses),
    }
    return json.dumps({"value0": value}, indent="\t")


def kb4(lens):
    values = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)
    return dict(zip(("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"), values, strict=True))


def posed(key, write):
    return [camera(LENSES[n], **{key: write(BODY_FROM_CAMERA[n])}) for n in range(2)]


def chain(cameras):
    return {f"cam{index}": entry for index, entry in enumerate(cameras)}


FORMATS = {
    "kalibr": [chain([camera(LENSES[0]), camera(LENSES[1], T_cn_cnm1=RIGHT_FROM_LEFT.tolist())])],
    "kalibr-imu": [chain(posed("T_cam_imu", lambda pose: invert(pose).tolist()))],
    "openvins": ["%YAML:1.0\n" + yaml.safe_dump(chain(posed("T_imu_cam", np.ndarray.tolist)))],
    "euroc": posed("T_BS", table),
    "ros-stereo": ros_stereo(),
    "ros-mono": [*ros_mono(), EXTRINSICS],
    "ros-mono-kalibr-transform": [{"T_cn_cnm1": RIGHT_FROM_LEFT.tolist()}, *ros_mono()],
    "ros-mono-rodrigues": [*ros_mono(), EXTRINSICS | {"R": [0.02, -0.05, 0.03]}],
    "basalt": [basalt("kb4", *map(kb4, LENSES))],
} | {
    f"opencv{suffix}": [opencv(suffix, image_width=800, image_height=640)]
    for suffix in (".yml", ".xml", ".json")
}

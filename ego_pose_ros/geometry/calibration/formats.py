"""What each tool's calibration file says about lenses, and about where the cameras are."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import models
from ego_pose_ros.geometry.calibration.document import Section
from ego_pose_ros.geometry.calibration.models import Camera
from ego_pose_ros.geometry.transforms import invert, rigid

Size = tuple[int, int]  # width, height
_FISHEYE_NAMES = ("equidistant", "equi", "fisheye", "kannala_brandt")


class UnknownSizeError(InputError):
    """The file does not say which image size it is for. The caller may know."""


@dataclass(frozen=True)
class Mount:
    """A camera, and its pose in a frame that the other camera's file may share."""

    camera: Camera
    frame: str | None = None
    frame_from_camera: np.ndarray | None = None


def read_cameras(file: Section, image_size: Size | None) -> list[Mount]:
    """The file's first two cameras. `image_size` serves a file that gives none."""
    if file.has("cam0", "cam1"):
        names = ("cam0", "cam1") if file.has("cam1") else ("cam0",)
        return [_kalibr(file[name]) for name in names]
    if file.has("value0"):
        return _basalt(file["value0"])
    if file.has("polynomialC2W"):
        return [Mount(_scaramuzza_json(file))]
    if file.has("direct polynomial"):
        return [Mount(_ocamcalib(file))]
    if file.has("taylor_coefficient"):
        return [Mount(_py_ocamcalib(file, image_size))]
    if file.has("camera_matrix", "K"):
        matrix, distortion = file["camera_matrix", "K"], file["distortion_coefficients", "D"]
        return [_camera_info(file, _opencv(file, matrix, distortion, image_size))]
    if file.has("K1", "M1"):
        return [
            Mount(_opencv(file, file[f"K{n}", f"M{n}"], file[f"D{n}"], image_size)) for n in (1, 2)
        ]
    if file.has("intrinsics", "T_BS"):
        return [_kalibr(file)]
    if file.has("R", "T", "T_cn_cnm1"):
        return []
    raise InputError(
        "It has none of the keys `cam0` (Kalibr), `camera_matrix` (ROS), `K1` (OpenCV), `T_BS` "
        "(EuRoC), `value0` (Basalt), `polynomialC2W` (Scaramuzza) or `R` and `T` (extrinsics). "
        "Give a calibration in one of these formats."
    )


def read_extrinsics(file: Section) -> np.ndarray | None:
    """The transform to the second camera from the first, where the file states it."""
    for section in (file["cam1"], file) if file.has("cam1") else (file,):
        if section.has("T_cn_cnm1"):
            return _transform(section["T_cn_cnm1"])
    # Alone beside one camera's `K`, an `R` is its rectification.
    if file.has("T") or (file.has("R") and not file.has("K")):
        turn = file["R"].numbers()
        matrix = Rotation.from_rotvec(turn).as_matrix() if turn.size == 3 else file["R"].numbers(9)
        return rigid(_rotation(file["R"], matrix.reshape(3, 3)), file["T"].numbers(3))
    return None


def _kalibr(section: Section) -> Mount:
    """One camera of a camchain, or an EuRoC sensor file, which has nearly the same keys."""
    size, values = section["resolution"].numbers(2), section["intrinsics"]
    model = section["camera_model"].word()
    bend = section["distortion_model"].word() if section.has("distortion_model") else "none"
    if model == "pinhole" and bend in _FISHEYE_NAMES:
        distortion = _four_terms(section["distortion_coeffs", "distortion_coefficients"])
        camera = models.equidistant(size, values.numbers(4), distortion)
    elif model in ("ds", "eucm") and bend == "none":
        build = models.double_sphere if model == "ds" else models.extended_unified
        shape, intrinsics = np.split(values.numbers(6), [2])
        camera = build(size, intrinsics, *shape)
    else:
        raise InputError(
            f"{section} has a {model}-{bend} lens (`camera_model` and `distortion_model`). "
            "Calibrate with Kalibr's pinhole-equi, ds-none or eucm-none model."
        )
    if section.has("T_cam_imu"):
        return Mount(camera, "body", invert(_transform(section["T_cam_imu"])))
    if section.has("T_imu_cam", "T_BS"):
        return Mount(camera, "body", _transform(section["T_imu_cam", "T_BS"]))
    return Mount(camera)


def _basalt(section: Section) -> list[Mount]:
    lenses, sizes, poses = (
        section[key].members()[:2] for key in ("intrinsics", "resolution", "T_imu_cam")
    )
    if not len(lenses) == len(sizes) == len(poses) > 0:
        raise InputError("Give one `intrinsics`, `resolution` and `T_imu_cam` for each camera.")
    mounts = []
    for lens, size, pose in zip(lenses, sizes, poses, strict=True):
        quaternion = pose.fields("qx", "qy", "qz", "qw")
        if abs(np.linalg.norm(quaternion) - 1) > 5e-3:
            raise InputError(f"{pose} has no unit quaternion. Copy it whole from Basalt.")
        placed = rigid(Rotation.from_quat(quaternion).as_matrix(), pose.fields("px", "py", "pz"))
        mounts.append(Mount(_basalt_lens(lens, size.numbers(2)), "body", placed))
    return mounts


def _basalt_lens(section: Section, size: np.ndarray) -> Camera:
    model, values = section["camera_type"].word(), section["intrinsics"]
    intrinsics = values.fields("fx", "fy", "cx", "cy")
    if model == "kb4":
        return models.equidistant(size, intrinsics, values.fields("k1", "k2", "k3", "k4"))
    if model == "ds":
        return models.double_sphere(size, intrinsics, *values.fields("xi", "alpha"))
    if model == "eucm":
        return models.extended_unified(size, intrinsics, *values.fields("alpha", "beta"))
    raise InputError(f"{section} is a {model} lens. Calibrate with Basalt's kb4, ds or eucm model.")


def _opencv(file: Section, matrix: Section, distortion: Section, image_size: Size | None) -> Camera:
    if file.has("distortion_model") and file["distortion_model"].word() not in _FISHEYE_NAMES:
        raise InputError(
            f"`distortion_model` is {file['distortion_model'].word()}, which is not a fisheye. "
            "Calibrate with the equidistant (fisheye) model."
        )
    if not file.has("distortion_model") and (count := distortion.numbers().size) > 4:
        raise InputError(
            f"{distortion} has {count} numbers, as a pinhole lens does. Calibrate with "
            "cv2.fisheye, which gives 4."
        )
    fx, skew, cx, _, fy, cy, *last_row = matrix.numbers(9)
    if last_row != [0, 0, 1]:
        raise InputError(f"{matrix} must be fx 0 cx, 0 fy cy, 0 0 1. Copy it row by row.")
    if abs(skew) > abs(fx) * np.radians(models.MAX_FIT_DEGREES):
        raise InputError(f"{matrix} has a skew of {skew:g}. Calibrate with CALIB_FIX_SKEW.")
    size = _size(file, np.array([cx, cy]), image_size)
    return models.equidistant(size, np.array([fx, fy, cx, cy]), _four_terms(distortion))


def _camera_info(file: Section, camera: Camera) -> Mount:
    """A stereo calibration leaves each camera's pose in its rectification and projection."""
    if not file.has("projection_matrix") or not file["projection_matrix"].numbers().any():
        return Mount(camera)
    projection = file["projection_matrix"].numbers(12).reshape(3, 4)
    rectification, focals = file["rectification_matrix"], np.diag(projection)[:2]
    if not focals.all() or not rectification.numbers().any():
        return Mount(camera)
    rotation = _rotation(rectification, rectification.numbers(9).reshape(3, 3))
    return Mount(camera, "rectified", rigid(rotation, [*(-projection[:2, 3] / focals), 0]))


def _scaramuzza_json(file: Section) -> Camera:
    if file.has("intrinsic") and not file.has("image_center"):
        centre = file["intrinsic"].numbers(16)[[2, 6]]  # its focal length is a placeholder
    else:
        centre = file["image_center"].numbers(2)
    stretch = np.append(file["affine"].numbers(3), 1).reshape(2, 2)
    rim = file.fields("imageCircleRadius")[0] if file.has("imageCircleRadius") else None
    terms = -file["polynomialC2W"].numbers()
    return models.scaramuzza(file["size"].numbers(2), centre, stretch, terms, rim)


def _ocamcalib(file: Section) -> Camera:
    """OCamCalib puts the row first: in the centre, the size and the affine terms."""
    count, *terms = file["direct polynomial"].numbers()
    if count != len(terms):
        raise InputError(
            f"The direct polynomial announces {count:g} terms and has {len(terms)}. Copy it whole."
        )
    size, centre = (file[key].numbers(2)[::-1] for key in ("image size", "center"))
    stretch = np.append(file["affine"].numbers(3), 1)[::-1].reshape(2, 2)
    return models.scaramuzza(size, centre, stretch, -np.array(terms), None)


def _py_ocamcalib(file: Section, image_size: Size | None) -> Camera:
    centre, terms = file["distortion_center"].numbers(2), file["taylor_coefficient"].numbers()
    stretch = file["stretch_matrix"].numbers(4).reshape(2, 2)
    return models.scaramuzza(_size(file, centre, image_size), centre, stretch, terms, None)


def _size(file: Section, centre: np.ndarray, image_size: Size | None) -> np.ndarray:
    if file.has("image_width", "image_height"):
        return file.fields("image_width", "image_height")
    if file.has("width", "height"):
        return file.fields("width", "height")
    if file.has("image_size", "imageSize", "resolution", "size"):
        return file["image_size", "imageSize", "resolution", "size"].numbers(2)
    # A centre far from the middle betrays images of another size than the calibrated one.
    if image_size and np.abs(centre / image_size - 0.5).max() < 0.1:
        return np.array(image_size, float)
    raise UnknownSizeError(
        "It does not give the size of the images it was made from. "
        "Add `image_width` and `image_height`, in pixels."
    )


def _four_terms(section: Section) -> np.ndarray:
    values = section.numbers()
    # The T265's driver appends a zero.
    return values[:4] if values.size == 5 and values[4] == 0 else section.numbers(4)


def _transform(section: Section) -> np.ndarray:
    matrix = section.numbers(16).reshape(4, 4)
    if not np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-6):
        raise InputError(f"{section} does not end with 0, 0, 0, 1. Copy it row by row.")
    return rigid(_rotation(section, matrix[:3, :3]), matrix[:3, 3])


def _rotation(section: Section, matrix: np.ndarray) -> np.ndarray:
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=5e-3) or np.linalg.det(matrix) < 0:
        raise InputError(f"{section} is not a rigid transform. Copy it whole, with all its digits.")
    return Rotation.from_matrix(matrix).as_matrix()

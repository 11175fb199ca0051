"""Other tools' lens models, against their own formulas and against real files."""

import json

import cv2
import numpy as np
import pycolmap
import pytest
import yaml
from calibrations import EXTRINSICS, LENSES, RIGHT_FROM_LEFT, SCARAMUZZA, basalt, camera, cone, save

from ego_pose_ros import load_rig
from ego_pose_ros.geometry.calibration import load_lens


@pytest.mark.parametrize("tool", ["kalibr", "basalt"])
def test_eucm_agrees_with_colmap(tmp_path, tool):
    values = {"fx": 230.0, "fy": 232.0, "cx": 402.0, "cy": 318.0, "alpha": 0.63, "beta": 1.04}
    ordered = list(values.values())
    kalibr = camera(
        LENSES[0],
        camera_model="eucm",
        distortion_model="none",
        intrinsics=ordered[4:] + ordered[:4],
    )
    content = {"cam0": kalibr} if tool == "kalibr" else basalt("eucm", values)
    colmap = pycolmap.Camera(model="EUCM", width=800, height=640, params=ordered)
    lens = load_lens(*save(tmp_path, content))
    np.testing.assert_allclose(lens.project(cone(89)), colmap.img_from_cam(cone(89)), atol=0.05)


def double_sphere_rays(pixels, fx, fy, cx, cy, xi, alpha):
    """The paper's closed-form inverse, which the reader does not use."""
    plane = (pixels - (cx, cy)) / (fx, fy)
    square = (plane**2).sum(-1, keepdims=True)
    z = (1 - alpha**2 * square) / (alpha * np.sqrt(1 - (2 * alpha - 1) * square) + 1 - alpha)
    scale = (z * xi + np.sqrt(z**2 + (1 - xi**2) * square)) / (z**2 + square)
    return scale * np.hstack([plane, z]) - (0, 0, xi)


@pytest.mark.parametrize(("xi", "alpha"), [(-0.2, 0.58), (0.0, 0.5), (0.3, 0.66)])
def test_double_sphere_holds_beyond_90_degrees(tmp_path, xi, alpha):
    values = [170.0, 171.0, 402.0, 318.0]
    entry = camera(
        LENSES[0], camera_model="ds", distortion_model="none", intrinsics=[xi, alpha, *values]
    )
    pixels = load_lens(*save(tmp_path, {"cam0": entry})).project(cone(97))
    np.testing.assert_allclose(double_sphere_rays(pixels, *values, xi, alpha), cone(97), atol=5e-4)


def test_polynomial_formats_agree_on_rows_columns_and_signs(tmp_path):
    py_ocamcalib = {
        "taylor_coefficient": [230, 0, -1.4e-3, -1e-7, -2e-9],
        "distortion_center": [402, 318],
        "stretch_matrix": [[1, 0], [0, 1.01]],
    }
    ocamcalib = "#direct\n5 -230 0 1.4e-3 1e-7 2e-9\n1 0\n318 402\n1.01 0 0\n640 800\n"
    stretched = SCARAMUZZA | {"affine": [1.01, 0, 0]}
    lenses = [load_lens(p, (800, 640)) for p in save(tmp_path, py_ocamcalib, ocamcalib, stretched)]
    z = 230 - 1.4e-3 * 390**2 - 1e-7 * 390**3 - 2e-9 * 390**4  # behind the lens
    rays = np.array([[390, 0, z], [0, 390, z]])
    for lens, stretch in zip(lenses, [(1, 1.01), (1, 1.01), (1.01, 1)], strict=True):
        np.testing.assert_allclose(lens.project(rays), rays[:, :2] * stretch + (402, 318), atol=0.2)


def test_a_roll_hidden_in_the_affine_terms_moves_into_the_rig(tmp_path):
    rolled = SCARAMUZZA | {"affine": [1, -0.02, 0.02]}
    rig = load_rig(*save(tmp_path, SCARAMUZZA, rolled, EXTRINSICS))
    points = cone(70)
    in_right = points @ RIGHT_FROM_LEFT[:3, :3].T + RIGHT_FROM_LEFT[:3, 3]
    expected = (rig.lenses[0].project(in_right) - (402, 318)) @ [[1, 0.02], [-0.02, 1]] + (402, 318)
    found = rig.lenses[1].project(
        points @ rig.right_from_left[:3, :3].T + rig.right_from_left[:3, 3]
    )
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "degrees"), [("ego4view_left", 85), ("ego4view_right", 87), ("egowholebody", 105)]
)
def test_real_scaramuzza_files_match_their_inverse_polynomials(shared, name, degrees):
    path = shared / f"calibrations/scaramuzza_{name}.json"
    file, rays = json.loads(path.read_text()), cone(degrees)
    sideways = np.hypot(*rays.T[:2])
    radii = np.polyval(file["polynomialW2C"][::-1], np.arctan2(-rays[:, 2], sideways))
    c, d, e = file["affine"]
    centre = file.get("image_center") or [file["intrinsic"][n][2] for n in range(2)]
    expected = rays[:, :2] * (radii / sideways)[:, None] @ [[c, e], [d, 1]] + centre
    np.testing.assert_allclose(load_lens(path).project(rays), expected, atol=0.3)


def test_a_real_ocamcalib_file_matches_its_inverse_polynomial(shared):
    path, rays = shared / "calibrations/ocamcalib_results.txt", cone(93)
    _, inverse, centre, (c, d, e), _ = (
        np.array(line.split(), float) for line in path.read_text().splitlines()[2::4]
    )
    sideways = np.hypot(*rays.T[:2])
    radii = np.polyval(inverse[:0:-1], np.arctan2(-rays[:, 2], sideways))
    rows_first = rays[:, 1::-1] * (radii / sideways)[:, None] @ [[c, e], [d, 1]] + centre
    np.testing.assert_allclose(load_lens(path).project(rays), rows_first[:, ::-1], atol=1)


def test_a_real_camera_info_file_agrees_with_opencv(shared):
    path = shared / "calibrations/ros_camera_info_equidistant.yaml"
    file = yaml.safe_load(path.read_text())
    matrix, terms = (
        np.array(file[k]["data"]) for k in ("camera_matrix", "distortion_coefficients")
    )
    still = np.zeros(3)
    expected = cv2.fisheye.projectPoints(cone(55)[None], still, still, matrix.reshape(3, 3), terms)
    np.testing.assert_allclose(load_lens(path).project(cone(55)), expected[0][0], atol=1e-6)


def test_a_real_basalt_file_matches_the_double_sphere_model(shared):
    path = shared / "calibrations/basalt_tumvi_512_ds_calib.json"
    entries = json.loads(path.read_text())["value0"]["intrinsics"]
    for lens, entry in zip(load_rig(path).lenses, entries, strict=True):
        rays = double_sphere_rays(lens.project(cone(100)), **entry["intrinsics"])
        np.testing.assert_allclose(rays, cone(100), atol=2e-4)

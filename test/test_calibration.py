import contextlib
import json

import cv2
import numpy as np
import pycolmap
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError, load_rig
from ego_pose_ros.geometry.calibration import format_rig, load_lens, parse_rig
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.nodes.graph import CONFIG, DEMO_RECORDING
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.recordings.video import write_video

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


def test_the_example_rig():
    rig = load_rig(CONFIG / "rig.yaml")
    assert rig.baseline == pytest.approx(0.12)
    assert (rig.lenses[1].width, rig.lenses[1].fx) == (872, 293.9)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        "%YAML:1.0\n" + TEXT,
        ("%YAML:1.0\n" + TEXT).replace("\n", "\r"),
        TEXT.replace(" ", "\xa0"),
        TEXT.upper(),
        TEXT + "  rostopic: /cam1\ncam2: {}\n",
        TEXT.replace("-0.12", "-12e-2"),
        TEXT.replace("[872, 872]", "&size [872, 872]", 1).replace("n: [872, 872]", "n: *size"),
    ],
    ids=["bom", "crlf", "opencv", "cr", "nbsp", "upper-case", "extra-keys", "exponent", "alias"],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "rig.yaml").write_bytes(text.encode())
    assert format_rig(load_rig(tmp_path / "rig.yaml")) == format_rig(parse_rig(TEXT, ""))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cam1:", "other:", "no `cam1`"),
        ("equidistant", "radtan", "pinhole-radtan lens"),
        ("-0.12", "-120", "in metres"),
        ("[872, 872]", "[872]", "resolution` must hold 2 numbers"),
        ("[872, 872]", "[87200, 872]", "whole pixels"),
        ("293.9, 293.9", ".nan, 293.9", "intrinsics"),
        ("[0.0, 1.0, 0.0, 0.0]", "[0.0, -1.0, 0.0, 0.0]", "not a rigid transform"),
        ("cam0:", "cam0: [", "not valid YAML"),
        ("cam1:", "cam0:", "`cam0` is given twice"),
        ("T_cn_cnm1", "other", "transform between the cameras is missing"),
        ("[0.0, 0.0, 0.0, 1.0]", "[-0.12, 0.0, 0.0, 1.0]", "row by row"),
        ("435.5, 435.5", "435,5, 435,5", "4 numbers, not 6"),
        ("  camera_model", "\tcamera_model", r"line 4.*\\tcamera_model"),
        (TEXT, "", "is empty"),
        ("cam", "kam", "none of the keys"),
    ],
)
def test_faults_are_named(old, new, cause):
    with pytest.raises(InputError, match=f"rig.yaml.*{cause}"):
        parse_rig(TEXT.replace(old, new), "rig.yaml")


def test_utf16_as_powershell_writes_it(tmp_path):
    (tmp_path / "rig.yaml").write_text(TEXT, "utf-16")
    assert load_rig(tmp_path / "rig.yaml").baseline == pytest.approx(0.12)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_rig(tmp_path, name):
    rig = load_rig(*save(tmp_path, *FORMATS[name]))
    assert rig.lenses == LENSES
    np.testing.assert_allclose(rig.right_from_left, RIGHT_FROM_LEFT, atol=1e-9)


def test_stated_extrinsics_replace_those_of_a_projection_matrix(tmp_path):
    rig = load_rig(*save(tmp_path, *ros_stereo(), EXTRINSICS | {"T": [-0.07, 0, 0]}))
    assert rig.baseline == pytest.approx(0.07)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (ros_mono(), "cameras is missing. Add a YAML file with `R` .* and `T`"),
        ([SCARAMUZZA] * 2, "cameras is missing"),
        ([ros_stereo()[1], FORMATS["euroc"][1]], "cameras is missing"),
        ([SCARAMUZZA], "has one camera"),
        ([SCARAMUZZA] * 3, "3 cameras"),
        ([], "No calibration"),
        ([*ros_mono(), {"R": EXTRINSICS["R"]}], "no `T`"),
        ([TEXT, EXTRINSICS], "differ on the transform"),
        ([opencv(".yml")], "Add `image_width` and `image_height`"),
        ([ros_mono()[0] | {"distortion_model": "plumb_bob"}], "plumb_bob, which is not a fisheye"),
        ([{"K": matrix_of(LENSES[0]).tolist(), "D": [0.1] * 5}], "as a pinhole lens does"),
        ([{"K": matrix_of(LENSES[0]).T.tolist(), "D": [0.1] * 4}], "row by row"),
        ([{"K": [230, 9, 400, 0, 230, 320, 0, 0, 1], "D": [0.1] * 4}], "skew of 9"),
        ([basalt("pinhole", kb4(LENSES[0]))], "pinhole lens"),
        ([SCARAMUZZA | {"affine": [1, 0.02, 0.02]}], "degrees off this one"),
        ([SCARAMUZZA | {"polynomialC2W": [230, 0, -1e-3]}], "with the sign"),
        (["3 -230 0 1e-3\n"], "five lines"),
        (["4 -230 0 1e-3\n1 0\n318 402\n1 0 0\n640 800"], "announces 4 terms and has 3"),
        (['{"size": [1, 2,]}'], "not valid JSON"),
        ([basalt("kb4", kb4(LENSES[0]) | {"k2": np.nan})], "k2` has a null, NaN"),
        (["<opencv_storage>"], "not valid XML"),
    ],
)
def test_what_files_lack_is_asked_for_by_name(tmp_path, contents, cause):
    with pytest.raises(InputError, match=cause):
        load_rig(*save(tmp_path, *contents))


def test_track_takes_several_files(refusal, tmp_path):
    files = save(tmp_path, *FORMATS["ros-mono"])
    message = refusal(
        "track",
        DEMO_RECORDING,
        "--no-mapping",
        "--out",
        tmp_path / "r.npz",
        "--calibration",
        *files,
    )
    assert "calibration is for 800x640" in message


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 50}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT + "#" * 1_000_000, "over 1 MB"),
        ("cam0: " + "[" * 400_000 + "]" * 400_000, "nest"),
        ("cam0: " + "[" * 20 + "]" * 20, "nests more than 16"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "nests more than 16"),
        ('{"a":' * 20 + "1" + "}" * 20, "nests more than 16"),
        ("<a>" * 50_000 + "</a>" * 50_000, "nests more than 16"),
        (TEXT + "a0: &a0 [1]\n" + ALIASES, "more than 100000 values"),
    ],
    ids=["long", "yaml", "shallower-yaml", "json", "shallower-json", "xml", "aliases"],
)
def test_oversized_files_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_rig(*save(tmp_path, text))


def test_a_recording_lends_its_size_to_a_calibration_without_one(tmp_path):
    files = save(tmp_path, opencv(".yml"))
    for name, size in (("left", (640, 800)), ("right", (640, 800)), ("both", (640, 1600))):
        with write_video(tmp_path / f"{name}.mp4", 25) as append:
            append(np.zeros((*size, 3), np.uint8))
    assert open_recording(tmp_path, files).rig.lenses == LENSES
    assert open_recording(tmp_path / "both.mp4", files).rig.lenses == LENSES
    with pytest.raises(InputError, match="image_width"):
        open_recording(tmp_path / "left.mp4", files)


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


def test_one_lens_is_not_taken_from_a_rig():
    with pytest.raises(InputError, match="two cameras"):
        load_lens(CONFIG / "rig.yaml")


@pytest.mark.parametrize(
    "text",
    [TEXT, *FORMATS["opencv.xml"], *FORMATS["basalt"], json.dumps(SCARAMUZZA)],
    ids=["kalibr", "opencv", "basalt", "scaramuzza"],
)
@given(st.floats(0, 1), st.integers(0, 40), st.text(max_size=4))
def test_a_damaged_file_is_a_proper_rig_or_a_clear_error(text, place, length, junk):
    start = int(place * len(text))
    with contextlib.suppress(InputError):
        rig = parse_rig(text[:start] + junk + text[start + length :], "")
        np.testing.assert_allclose(np.linalg.det(rig.helmet_from_camera), 1)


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


@pytest.mark.parametrize(
    ("pattern", "baseline"),
    [
        ("calibrations/kalibr_t265.yaml", 0.06274),
        ("calibrations/basalt_*.json", 0.10100),
        ("real/mynteye/*.yaml", 0.12032),
    ],
)
def test_real_rigs_survive_writing(shared, pattern, baseline):
    rig = load_rig(*sorted(shared.glob(pattern)))
    again = parse_rig(format_rig(rig), "")
    assert rig.baseline == pytest.approx(baseline, abs=1e-5)
    assert rig.right_from_left[0, 3] == pytest.approx(-baseline, abs=1e-3)
    assert again.lenses == rig.lenses
    np.testing.assert_allclose(again.helmet_from_camera, rig.helmet_from_camera, atol=1e-9)


@pytest.mark.parametrize("name", ["walk", "crouch"])
def test_joints_project_where_another_renderer_put_them(shared, name):
    rig = load_rig(shared / "recordings" / name / "rig.yaml")
    truth = np.load(shared / "recordings" / name / "truth.npz")
    np.testing.assert_allclose(rig.project(truth["positions"][40]), truth["pixels"][40], atol=0.05)

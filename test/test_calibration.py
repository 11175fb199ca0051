"""Reading calibration files."""

import contextlib
import json

import numpy as np
import pytest
from calibrations import (
    EXTRINSICS,
    FORMATS,
    LENSES,
    RIGHT_FROM_LEFT,
    SCARAMUZZA,
    TEXT,
    basalt,
    camera,
    chain,
    kb4,
    matrix_of,
    opencv,
    ros_mono,
    ros_stereo,
    save,
)
from hypothesis import given
from hypothesis import strategies as st

from ego_pose_ros import InputError, load_rig
from ego_pose_ros.geometry.calibration import format_rig, load_lens, parse_rig
from ego_pose_ros.geometry.transforms import invert
from ego_pose_ros.nodes.graph import CONFIG, DEMO_RECORDING
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.recordings.video import write_video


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


def test_cam0_on_the_right_gives_the_same_rig(tmp_path):
    backward = chain(
        [camera(LENSES[1]), camera(LENSES[0], T_cn_cnm1=invert(RIGHT_FROM_LEFT).tolist())]
    )
    right, left = save(tmp_path, backward, *FORMATS["kalibr"])
    rig = load_rig(right, cam0="right")
    assert rig.lenses == parse_rig(format_rig(rig), "").lenses == LENSES
    np.testing.assert_allclose(rig.helmet_from_camera, load_rig(left).helmet_from_camera, atol=1e-9)
    with pytest.raises(InputError, match="Use left or right"):
        load_rig(right, cam0="top")


def test_cam0_exchanges_the_halves_of_a_video_but_not_named_files(tmp_path):
    files = save(tmp_path, *FORMATS["kalibr"])
    dark, light = (np.full((64, 80, 3), level, np.uint8) for level in (20, 200))
    for name, image in (("left", dark), ("right", light), ("both", np.hstack([light, dark]))):
        with write_video(tmp_path / f"{name}.mp4", 25) as append:
            append(image)
    for path in (tmp_path, tmp_path / "both.mp4"):
        recording = open_recording(path, files, cam0="right")
        (frame,) = recording
        assert frame.left.mean() < 50 < frame.right.mean()
        assert recording.rig.lenses == LENSES[::-1]

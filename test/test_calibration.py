import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_pose_ros import InputError, load_rig
from ego_pose_ros.geometry.calibration import format_rig, parse_rig
from ego_pose_ros.nodes.graph import CONFIG

TEXT = (CONFIG / "rig.yaml").read_text()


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
        TEXT.upper(),
        TEXT + "  rostopic: /cam1\ncam2: {}\n",
        TEXT.replace("-0.12", "-12e-2"),
    ],
    ids=["bom", "crlf", "opencv", "upper-case", "extra-keys", "exponent"],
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
    ],
)
def test_faults_are_named(old, new, cause):
    with pytest.raises(InputError, match=f"rig.yaml.*{cause}"):
        parse_rig(TEXT.replace(old, new), "rig.yaml")


@given(st.integers(0, len(TEXT)), st.integers(0, 40), st.text(max_size=4))
def test_a_damaged_file_is_a_proper_rig_or_a_clear_error(start, length, junk):
    with contextlib.suppress(InputError):
        rig = parse_rig(TEXT[:start] + junk + TEXT[start + length :], "")
        np.testing.assert_allclose(np.linalg.det(rig.helmet_from_camera), 1)


def test_a_real_camchain_survives_writing(shared):
    rig = load_rig(shared / "calibrations/kalibr_t265.yaml")
    again = parse_rig(format_rig(rig), "")
    assert rig.baseline == pytest.approx(0.06274, abs=1e-5)
    assert again.lenses == rig.lenses
    np.testing.assert_allclose(again.helmet_from_camera, rig.helmet_from_camera, atol=1e-9)


@pytest.mark.parametrize("name", ["walk", "crouch"])
def test_joints_project_where_another_renderer_put_them(shared, name):
    rig = load_rig(shared / "recordings" / name / "rig.yaml")
    truth = np.load(shared / "recordings" / name / "truth.npz")
    np.testing.assert_allclose(rig.project(truth["positions"][40]), truth["pixels"][40], atol=0.05)

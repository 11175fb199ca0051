import json

import cv2
import numpy as np
import pytest
import yaml

from ego_pose_ros import JOINT_NAMES, InputError
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, view_resamplers, virtual_lens
from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.pose.single_view import ViewDetector, merge_estimates

RIG = DEMO_RECORDING / "rig.yaml"
FRAME = 30


@pytest.fixture
def detect(cli, tmp_path):
    def run(image, *arguments):
        cv2.imwrite(str(tmp_path / "image.png"), image[..., ::-1])
        joints = json.loads(cli("detect", tmp_path / "image.png", "--json", *arguments))
        assert tuple(joints) == JOINT_NAMES
        return np.array(list(joints.values()))

    return run


def save_lens(path, lens):
    chain = yaml.safe_load(format_rig(Rig((lens, lens), rigid(np.stack([np.eye(3)] * 2)))))
    path.write_text(yaml.safe_dump({"cam0": chain["cam0"]}))
    return path


def seen_error(found, pixels):
    seen = found[:, 2] > 0.5
    assert seen.sum() >= 5
    return np.median(np.linalg.norm(found[seen, :2] - pixels[seen], axis=1))


@pytest.mark.parametrize(("side", "name"), [(0, "left"), (1, "right")])
def test_either_camera_of_a_rig(detect, rig, frames, truth, side, name):
    found = detect(getattr(frames[FRAME], name), "--calibration", RIG, "--side", name)
    assert seen_error(found, rig.project(truth["positions"][FRAME])[side]) < 12


def test_a_rig_says_where_the_wearer_is_in_a_turned_image(rig, frames):
    lens = rig.lenses[0]
    turned = Lens(
        lens.height,
        lens.width,
        lens.fy,
        lens.fx,
        lens.cy,
        lens.width - 1 - lens.cx,
        lens.distortion,
    )
    quarter = rigid([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    upright = ViewDetector(rig)(frames[FRAME].left)
    detector = ViewDetector(Rig((turned, turned), rig.helmet_from_camera @ quarter))
    found = detector(np.ascontiguousarray(np.rot90(frames[FRAME].left)))
    expected = upright.pixels[:, ::-1] * (1, -1) + (0, lens.width - 1)
    assert np.median(np.linalg.norm(found.pixels - expected, axis=1)) < 2


@pytest.mark.parametrize("size", [200, 400, 900])
def test_one_lens_has_the_wearer_at_the_bottom_at_any_scale(
    detect, rig, frames, truth, tmp_path, size
):
    image = view_resamplers(rig, size)[0](frames[FRAME].left)
    offsets = truth["positions"][FRAME] - rig.helmet_from_camera[0, :3, 3]
    found = detect(image, "--calibration", save_lens(tmp_path / "lens.yaml", virtual_lens(400)))
    assert seen_error(found, virtual_lens(size).project(offsets @ HELMET_FROM_VIEW)) < size / 40


def test_joints_that_a_narrow_lens_cannot_see_are_finite_with_no_confidence(rig, frames):
    lens = Lens(300, 300, 200.0, 200.0, 149.5, 149.5, (-8.0, 0.0, 0.0, 0.0))
    found = ViewDetector(lens)(view_resamplers(rig, 300)[0](frames[FRAME].left))
    radii = np.linalg.norm(found.pixels - 149.5, axis=1)
    on_the_rim = np.isclose(radii, 200 * lens.radius(np.array(lens.max_angle)))
    assert np.isfinite(radii).all()
    assert on_the_rim.any()
    assert not found.confidence[on_the_rim].any()


def test_the_sharper_estimate_counts_for_more():
    joints = np.array([[[1.0, 0, 0, 0, np.log(0.1), 1.0]], [[0, 1.0, 0, 0, np.log(0.2), 0.5]]])
    rays, seen = merge_estimates(joints)
    np.testing.assert_allclose([*rays[0] * 17**0.5, seen[0]], [4, 1, 0, 0.9])


def test_a_real_room_without_a_wearer_shows_no_joints(cli, shared):
    folder = shared / "real/mynteye"
    files = sorted(folder.glob("*.yaml"))
    table = cli("detect", folder / "left_fisheye_img_0.png", "--calibration", *files)
    confidences = [float(line.split()[3]) for line in table.splitlines()[1:]]
    assert len(confidences) == len(JOINT_NAMES)
    assert max(confidences) < 0.5


def test_the_picture_marks_the_seen_joints(detect, frames, tmp_path):
    image = frames[FRAME].left
    found = detect(image, "--calibration", RIG, "--out", tmp_path / "new/picture.PNG")
    changed = (cv2.imread(str(tmp_path / "new/picture.PNG"))[..., ::-1] != image).any(axis=-1)
    columns, rows = found[found[:, 2] > 0.5, :2].astype(int).T
    assert changed[rows, columns].all()
    assert 0 < changed.mean() < 0.05


def test_mistakes_are_named(refusal, rig, frames, tmp_path):
    image, lens = tmp_path / "image.png", save_lens(tmp_path / "lens.yaml", rig.lenses[0])

    def refused(*arguments):
        return refusal("detect", image, "--calibration", lens, *arguments)

    assert "No such file" in refused()
    for damaged in (b"", b"not a picture"):
        image.write_bytes(damaged)
        assert "as an image" in refused()
    cv2.imwrite(str(image), frames[0].left[:400])
    assert "another shape" in refused()
    assert "Drop --side" in refused("--side", "right")
    assert "NAME.png" in refused("--out", tmp_path / "picture.gif")
    (tmp_path / "photo.jpg").write_text("mine")
    for taken in (image, tmp_path / "photo.jpg"):
        assert "never overwritten" in refused("--out", taken)
    assert "is not a model" in refused("--model", tmp_path)
    cv2.imwrite(str(image), frames[0].left[:8, :8])
    assert "32 to 8192" in refused()
    with pytest.raises(InputError, match="RGB as uint8"):
        ViewDetector(rig)(frames[0].left[..., 0])

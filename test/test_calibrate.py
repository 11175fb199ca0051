"""`ego-pose calibrate` on rendered boards, whose rig is known."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from boards import board_poses, photograph, true_rig, worst_ray
from conftest import save_video
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError, load_rig
from ego_pose_ros.calibrator.adjustment import Fit, adjust
from ego_pose_ros.calibrator.background import Background
from ego_pose_ros.calibrator.board import Board, Sighting
from ego_pose_ros.calibrator.pairs import Footage, open_footage
from ego_pose_ros.calibrator.views import choose_views
from ego_pose_ros.geometry.transforms import apply, invert, rigid
from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import CAMERA_TOPICS
from ego_pose_ros.recordings.bag_writer import BagWriter
from ego_pose_ros.records import StereoFrame


def rgb(grey):
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def save_pairs(folder, pairs, name="{side}{number:02}.png"):
    for number, pair in enumerate(pairs):
        for side, image in zip(("left", "right"), pair, strict=True):
            path = folder / name.format(side=side, number=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), image)
    return folder


def degrees_apart(found, true):
    turn = (found.right_from_left @ invert(true.right_from_left))[:3, :3]
    return np.degrees(Rotation.from_matrix(turn).magnitude())


@pytest.fixture(scope="module")
def central():
    rig, rng = true_rig(), np.random.default_rng(2)
    return photograph(rig, Board(), board_poses(rig, 9, rng, widest=10), rng, room=False)


def test_a_film_of_the_printed_board_gives_the_rig_out_to_the_rim(cli, tmp_path):
    rig, rng = true_rig(), np.random.default_rng(0)
    poses = board_poses(rig, 18, rng)
    pairs = photograph(rig, Board(), [*poses, rigid(np.eye(3), (0.01, 0, 0)) @ poses[4]], rng)
    pairs[4][1] = pairs.pop()[1]  # the board moved between the two exposures
    save_video(tmp_path / "board.mp4", [rgb(np.hstack(pair[::-1])) for pair in pairs])
    (tmp_path / "rig-coverage.png").write_text("mine")
    out = tmp_path / "rig.yaml"
    printed = cli("calibrate", tmp_path / "board.mp4", "--out", out, "--cam0", "right")

    found = load_rig(out, cam0="right")
    assert found.baseline == pytest.approx(rig.baseline, abs=2e-4)
    assert degrees_apart(found, rig) < 0.03
    assert max(map(worst_ray, found.lenses, rig.lenses)) < 0.15
    assert "17; left out: frame 4\n" in printed
    assert float(re.search(r"([\d.]+) px RMS", printed)[1]) < 0.1
    assert "Warning" not in printed
    assert (tmp_path / "rig-coverage.png").read_text() == "mine"
    picture = cv2.imread(str(tmp_path / "rig-coverage-2.png"))
    assert (picture == (60, 255, 60)).all(axis=-1).sum() > 2000


def test_photos_of_a_chessboard_serve_with_one_camera_upside_down(cli, tmp_path):
    rig, rng = true_rig(baseline=0.07, roll=178), np.random.default_rng(1)
    poses = board_poses(rig, 12, rng, widest=48)
    pairs = photograph(rig, Board(7, 5, 0.028, markers=False), poses, rng, room=False)
    folder, out = save_pairs(tmp_path, pairs, "{side}/{number}.jpg"), tmp_path / "rig.yaml"
    printed = cli("calibrate", folder, "--chessboard", "7x5", "--square", 28, "--out", out)
    assert load_rig(out).baseline == pytest.approx(0.07, abs=5e-4)
    assert degrees_apart(load_rig(out), rig) < 0.1
    assert "only guessed" in printed
    assert "too bare" in printed


def test_a_board_that_stays_in_the_middle_is_refused_with_a_picture(refusal, central, tmp_path):
    out = tmp_path / "rig.yaml"
    assert "red parts" in refusal("calibrate", save_pairs(tmp_path, central), "--out", out)
    blue, green, red = cv2.split(cv2.imread(str(tmp_path / "rig-coverage.png")).astype(int))
    assert ((red > green + 50) & (green == blue)).mean() > 0.3
    assert not out.exists()


def test_too_few_views_are_refused_however_many_frames_show_them(refusal, central, tmp_path):
    folder = save_pairs(tmp_path, central[:3] * 3)
    assert "in 3 different views" in refusal("calibrate", folder, "--out", tmp_path / "rig.yaml")


def test_of_long_footage_only_still_frames_are_searched(central, monkeypatch):
    monkeypatch.setattr("ego_pose_ros.calibrator.views._MAX_SEARCHED", 2)
    frames = [StereoFrame(0, *map(rgb, central[index])) for index in (0, 1, 1, 2, 3, 4, 5, 5)]
    views = choose_views(Board(), Footage(lambda: iter(frames), len(frames)))
    assert [view.number for view in views] == [2, 7]
    np.testing.assert_array_equal(views[1].greys[1], central[5][1])


def sighted(true, rng=None):
    """Exact corners, but for a right camera that fires late if `rng` is given."""
    corners = Board().corners
    return [
        (
            Sighting(corners, true.project(view, 0, corners)),
            Sighting(
                corners, true.project(view, 1, corners) + (rng.normal(0, 0.5, 2) if rng else 0)
            ),
        )
        for view in range(len(true.left_from_board))
    ]


def true_fit(widest):
    rig = true_rig()
    poses = invert(rig.helmet_from_camera[0]) @ board_poses(
        rig, 10, np.random.default_rng(0), widest
    )
    return rig, Fit(rig.lenses, rig.right_from_left, poses)


def test_a_stretched_and_bowed_board_does_no_harm():
    rig, flat = true_fit(82)
    flawed = replace(flat, flaws=(0.005, 0.002, 0.1, -0.05, 0.1))
    assert flawed.as_built(np.array([0.1, 0.1, 0])) == pytest.approx((0.1002, 0.1005, 0.0015))
    found = adjust(flat, sighted(flawed), 1.0)[0]
    np.testing.assert_allclose(found.flaws, flawed.flaws, rtol=0.1)
    np.testing.assert_allclose(found.right_from_left, rig.right_from_left, atol=2e-4)


def test_far_things_settle_the_convergence_that_a_shaky_board_leaves_loose():
    rig, true = true_fit(40)
    rng = np.random.default_rng(0)
    room = rng.uniform((-3, -3, -2), (3, 3, -1), (400, 3))
    background, pairs = Background(rig.project(room), np.full(400, 1e-3)), sighted(true, rng)

    def range_error(fit):
        """Of the parallax of a far point on the axis, in degrees."""
        pixels = rig.project(np.array([[0, 0, -1e3]]))
        left, right = (lens.unproject(p) for lens, p in zip(fit.lenses, pixels, strict=True))
        return np.degrees(np.linalg.norm(apply(rigid(fit.right_from_left[:3, :3]), left) - right))

    alone, helped = (adjust(true, pairs, 0.6, *extra)[0] for extra in ([], [background]))
    assert range_error(helped) < 0.06 < range_error(alone) / 2


@pytest.mark.parametrize(("paper", "page"), [("a4", (297, 210)), ("Letter", (279.4, 215.9))])
def test_the_printout_is_true_to_scale(cli, tmp_path, paper, page):
    cli("calibrate", "--print-board", tmp_path / "board.pdf", "--paper", paper)
    text = (tmp_path / "board.pdf").read_bytes().decode()
    for number, offset in enumerate(re.findall(r"(\d{10}) 00000 n", text), 1):
        assert text[int(offset) :].startswith(f"{number} 0 obj")
    box = np.array(re.search(r"MediaBox \[0 0 (\S+) (\S+)]", text).groups(), float)
    np.testing.assert_allclose(box * 25.4 / 72, page, atol=0.01)

    # Draw it at 4 pixels a millimetre, and have OpenCV's own ChArUco detector read it.
    to_pixels = np.diag([4 * 25.4 / 72, -4 * 25.4 / 72, 1])
    to_pixels[1, 2] = 4 * page[1]
    for numbers in re.findall(r"^(.*) cm$", text, re.MULTILINE):
        matrix = np.array(numbers.split(), float).reshape(3, 2).T
        to_pixels = to_pixels @ np.vstack([matrix, (0, 0, 1)])
    sheet = np.full((900, 1200), 255, np.uint8)
    for x, y, w, h in np.array(re.findall(r"(\d+) (\d+) (\d+) (\d+) re", text), int):
        (left, right), (top, bottom) = np.rint(to_pixels[:2] @ [[x, x + w], [y, y + h], [1, 1]])
        sheet[int(top) : int(bottom), int(left) : int(right)] = 0
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    detector = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((8, 6), 30, 21, markers))
    corners = detector.detectBoard(sheet)[0].reshape(-1, 2) / 4
    np.testing.assert_allclose(
        corners - np.divide(page, 2), 1000 * Board().corners[:, :2], atol=0.3
    )


SHADES = [[np.full((48, 64), shade, np.uint8) for shade in (n, n + 100)] for n in (20, 60)]


def shades(path, exchanged=False):
    footage = open_footage(path, None, exchanged)
    assert footage.length == 2
    return [round(np.mean(image), -1) for f in footage.read() for image in (f.left, f.right)]


@pytest.mark.parametrize(
    "name", ["{side}{number}.PNG", "{number}%d_{side}.jpg", "{side}/a/{number}.bmp"]
)
def test_image_pairs_are_found_by_name(tmp_path, name, caplog):
    save_pairs(tmp_path, SHADES, name)
    (tmp_path / "._left0.png").touch()
    (tmp_path / "LEFT9.png").touch()
    assert shades(tmp_path) == shades(tmp_path, exchanged=True) == [20, 120, 60, 160]
    assert "LEFT9.png" in caplog.text


def test_two_videos_and_a_bag_open_without_a_calibration(tmp_path):
    for side in range(2):
        save_video(tmp_path / f"films/Cam{side}.mkv", [rgb(pair[side]) for pair in SHADES])
    assert shades(tmp_path / "films", exchanged=True) == [120, 20, 160, 60]
    bag = BagWriter(tmp_path / "bag")
    for stamp, pair in zip((10**9, 10**9 + 40_000_000), SHADES, strict=True):
        fields = (images.image(Frames().header("camera", stamp), grey, "mono8") for grey in pair)
        bag.write(stamp, dict(zip(CAMERA_TOPICS, fields, strict=True)))
    bag.close()
    assert shades(tmp_path / "bag") == [20, 120, 60, 160]


def test_broken_and_unequal_images_are_named(tmp_path):
    save_pairs(tmp_path, [SHADES[0], [image.T for image in SHADES[1]]])
    with pytest.raises(InputError, match=r"left01\.png.*one size"):
        choose_views(Board(), open_footage(tmp_path, None, False))
    (tmp_path / "right00.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"Cannot read.*right00\.png"):
        shades(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "either"),
        (". --print-board b.pdf", "either"),
        ("--print-board b.png", "NAME.pdf"),
        (". --out old.yaml", "never overwritten"),
        (". --refine --out old.yaml", "never overwritten"),
        (". --chessboard 9x6", "millimetres"),
        (". --square 0.03", "millimetres"),
        (". --refine --square 30", "Drop them"),
        (". --calibration old.yaml", "--refine"),
        ("absent", "not a file"),
        (".", "no image pairs"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_lost(
    refusal, tmp_path, monkeypatch, arguments, complaint
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.yaml").write_text("mine")
    assert complaint in refusal("calibrate", *arguments.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

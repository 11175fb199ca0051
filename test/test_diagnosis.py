"""The monitor and `ego-pose check`, on the shipped recording with one fault at a time."""

import json
import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import save_video
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from ego_pose_ros import PoseTracker
from ego_pose_ros.cli.main import main
from ego_pose_ros.diagnosis.examination import Report
from ego_pose_ros.diagnosis.findings import FIXES
from ego_pose_ros.diagnosis.monitor import Monitor
from ego_pose_ros.diagnosis.setup import shared_memory_findings, size_findings
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import COMPRESSED_IMAGE
from ego_pose_ros.messages.typestore import build, typestore
from ego_pose_ros.nodes.graph import CONFIG
from ego_pose_ros.records import StereoFrame


@pytest.fixture
def check(capsys):
    def run(*arguments):
        code = main(["check", "--json", *map(str, arguments)])
        report = json.loads(capsys.readouterr().out)
        assert code == bool(report["findings"]) != report["ok"]
        return {finding["code"] for finding in report["findings"]}, report

    return run


def codes(findings):
    return {finding.code for finding in findings}


def examined(rig, frames, change=lambda left, right: (left, right)):
    report = Report()
    changed = (StereoFrame(f.stamp_ns, *change(f.left, f.right)) for f in frames[::5])
    report.add_frames(rig, changed, None)
    return report


def turned(rig, degrees):
    knock = rigid(Rotation.from_rotvec(degrees, degrees=True).as_matrix())
    return Rig.from_stereo(*rig.lenses, knock @ rig.right_from_left)


def arrivals(fps=30, jitter=0.0, dropped=0.0, skew=0.0, delay=0):
    rng = np.random.default_rng(1)
    times = 100 + np.arange(150) / fps + rng.normal(0, jitter, 150)
    return [
        (side, round(1e9 * (times[index - side * delay] + side * skew)))
        for index in range(delay, 150)
        for side in range(2)
        if rng.random() >= dropped
    ]


@pytest.mark.parametrize(
    ("stamps", "expected", "figures"),
    [
        (arrivals(15, jitter=0.004, skew=0.002), set(), {"left_fps": 15, "skew_ms": 2}),
        (arrivals(90, jitter=0.002, dropped=0.01, delay=3), set(), {"right_fps": 90, "skew_ms": 0}),
        (arrivals() * 2, set(), {"left_fps": 30, "left_dropped_percent": 0}),
        (arrivals(10), {"low_rate"}, {"left_fps": 10}),
        (arrivals(jitter=0.002, dropped=0.15), {"dropped_frames"}, {}),
        ([a for n, a in enumerate(arrivals()) if n % 6], {"dropped_frames"}, {"left_fps": 20}),
        (arrivals(skew=0.012), {"stamp_skew"}, {"skew_ms": 12}),
        (arrivals(skew=-3.0), {"stamp_skew"}, {"skew_ms": 3000}),
        ([(0, 0), (1, 0)] * 30, {"bad_stamps"}, {}),
        ([a for n, a in enumerate(arrivals()) if n < 150 or a[0]], {"no_images"}, {}),
    ],
)
def test_stamps(stamps, expected, figures):
    report = Report()
    report.add_arrivals(stamps)
    assert codes(report.findings) == expected
    assert {name: report.figures[name] for name in figures} == pytest.approx(figures, 0.02)


def test_live_findings_pass_with_their_cause_and_a_seek_is_no_fault(rig):
    monitor = Monitor(rig, memory=3)
    for arrival in arrivals(dropped=0.3):
        monitor.add_stamp(*arrival)
    assert codes(monitor.findings()) == {"dropped_frames"}
    for side, stamp in arrivals():
        monitor.add_stamp(side, stamp + 10**12)
    assert monitor.findings() == []


def test_the_live_monitor_finds_cam0_on_the_right(rig, frames):
    backward = rig.exchanged()
    monitor, pose = (
        Monitor(backward),
        PoseTracker(backward).step(frames[0].left, frames[0].right, 0),
    )
    for index, frame in enumerate(frames[::2]):
        monitor.add_frame(replace(frame, stamp_ns=index * 150_000_000), pose)
    assert codes(monitor.findings()) == {"cam0_side"}
    monitor.reset()
    assert monitor.findings() == []


@pytest.mark.parametrize(
    ("backward", "change", "expected"),
    [
        (False, lambda left, right: (right, left), {"swapped_cameras"}),
        (True, lambda left, right: (right, left), {"swapped_cameras", "cam0_side"}),
        (False, lambda left, right: (left, right * 0), {"lens_covered"}),
        (False, lambda left, right: (left, right[:, :300]), {"bad_images"}),
    ],
    ids=["swapped", "backward", "covered", "cropped"],
)
def test_pictures(rig, frames, backward, change, expected):
    assert (
        codes(examined(rig.exchanged() if backward else rig, frames, change).findings) == expected
    )


def test_swapped_cameras_of_which_one_is_upside_down(rig, frames):
    lens = rig.lenses[1]
    lens = replace(lens, cx=lens.width - 1 - lens.cx, cy=lens.height - 1 - lens.cy)
    odd = turned(replace(rig, lenses=(rig.lenses[0], lens)), (0, 0, 180))
    report = examined(odd, frames, lambda left, right: (cv2.flip(right, -1), left))
    assert codes(report.findings) == {"swapped_cameras"}


def test_a_room_without_a_wearer(rig, frames):
    def floor_only(*pair):
        return [np.vstack([image[:150], image[:150][::-1]] * 2)[:512] for image in pair]

    assert "body_out_of_view" in codes(examined(rig, frames, floor_only).findings)


@pytest.mark.parametrize(
    ("gains", "expected"),
    [((0.1, 0.1), "underexposed"), ((1, 5), "overexposed"), ((1, 0.4), "uneven_exposure")],
)
def test_exposure(rig, frames, gains, expected):
    monitor = Monitor(rig, memory=math.inf)
    pose = PoseTracker(rig).step(frames[0].left, frames[0].right, 0)
    for frame in frames[::10]:
        pair = map(cv2.convertScaleAbs, (frame.left, frame.right), (None, None), gains)
        monitor.add_frame(StereoFrame(frame.stamp_ns, *pair), pose)
    assert codes(monitor.findings()) == {expected}


@pytest.mark.parametrize("knock", np.eye(3) * 0.5, ids="xyz")
def test_half_a_degree_is_stale(rig, frames, knock):
    report = examined(turned(rig, knock), frames)
    assert codes(report.findings) == {"stale_calibration"}
    assert report.figures["stereo_error_degrees"] == pytest.approx(0.5, abs=0.08)


def test_the_calibration_of_another_lens(rig, frames):
    lens = rig.lenses[1]
    other = replace(rig, lenses=(rig.lenses[0], replace(lens, fy=lens.fy * 1.06)))
    assert codes(examined(other, frames).findings) == {"calibration_mismatch"}


@pytest.mark.parametrize(
    ("old", "new", "expected", "baseline"),
    [
        ("", "", set(), 0.12),
        ("-0.12", "-120", {"implausible_calibration"}, None),
        ("-0.12", "-0.3", {"baseline_out_of_range"}, 0.3),
        ("293.9", "600", {"narrow_lens"}, 0.12),
    ],
)
def test_a_calibration_alone(check, tmp_path, old, new, expected, baseline):
    (tmp_path / "rig.yaml").write_text((CONFIG / "rig.yaml").read_text().replace(old, new))
    found, report = check("--calibration", tmp_path / "rig.yaml")
    assert (found, report["baseline_m"], report["left_fps"]) == (expected, baseline, None)


def test_the_text_names_the_fault_and_its_fix(rig, tmp_path, capsys):
    (tmp_path / "rig.yaml").write_text(format_rig(turned(rig, (60, 0, 0))))
    assert main(["check", "--calibration", str(tmp_path / "rig.yaml")]) == 1
    expected = f"60 degrees apart, over 40.\n  Fix: {FIXES['cameras_not_parallel']}"
    assert expected in capsys.readouterr().out


def test_a_recording_passes_once_cam0_is_set(check, rig, short):
    (short / "rig.yaml").write_text(format_rig(rig.exchanged()))
    assert check(short)[0] == {"cam0_side"}
    found, report = check(short, "--cam0", "right")
    assert (found, report["left_fps"], report["tracked_percent"]) == (set(), 25, 100)
    assert report["stereo_error_degrees"] < 0.1


def test_a_bag_with_skew_that_was_cut_short(check, frames, short, tmp_path):
    with Writer(tmp_path / "bag", version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        sides = [
            bag.add_connection(f"/cam{n}", COMPRESSED_IMAGE, typestore=typestore()) for n in "01"
        ]
        for frame in frames[:16]:
            for side, pixels in enumerate((frame.left, frame.right)):
                stamp = frame.stamp_ns + side * 9_000_000
                fields = images.compressed_image(Frames().header("x", stamp), pixels)
                data = typestore().serialize_cdr(build(COMPRESSED_IMAGE, fields), COMPRESSED_IMAGE)
                bag.write(sides[side], stamp, data)
    file = tmp_path / "bag/bag.mcap"
    file.write_bytes(file.read_bytes()[:-20_000])
    found, report = check(file, "--calibration", short / "rig.yaml")
    assert (found, report["skew_ms"]) == ({"stamp_skew", "cut_short"}, 9)


def test_too_little_is_not_passed(check, frames, short):
    save_video(short / "both.mp4", [np.hstack([f.left, f.right]) for f in frames[:3]])
    assert check(short / "both.mp4", "--calibration", short / "rig.yaml")[0] == {"too_short"}


def test_a_video_that_does_not_state_its_length_is_examined_whole(check, frames, short):
    save_video(short / "both.mkv", [np.hstack([f.left, f.right]) for f in frames[:13]])
    found, report = check(short / "both.mkv", "--calibration", short / "rig.yaml")
    assert (found, report["frames_examined"]) == (set(), 13)


def test_coarse_images_and_small_shared_memory(rig, frames):
    (finding,) = size_findings(rig, frames[0].left, frames[0].right[::4, ::4])
    assert str(finding).startswith("The right image, 128x128, has only 0.7 pixels a degree. Choose")
    assert (codes(shared_memory_findings(2**60)), shared_memory_findings(1)) == ({"small_shm"}, [])


def test_every_code_is_documented():
    page = (Path(__file__).parents[1] / "docs/diagnosis.md").read_text()
    assert [code for code in FIXES if f"| `{code}` |" not in page] == []

import json
import os
import shutil
import subprocess
import sys

import numpy as np
from conftest import save_video
from rosbags.rosbag2 import StoragePlugin, Writer

from ego_pose_ros import JOINT_NAMES, PoseTracker
from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import IMAGE
from ego_pose_ros.messages.typestore import build, typestore
from ego_pose_ros.nodes.graph import CONFIG, DEMO_RECORDING
from ego_pose_ros.recordings.inputs import open_recording

RIG, TRUTH = DEMO_RECORDING / "rig.yaml", DEMO_RECORDING / "truth.npz"


def driver_bag(path, frames, topics, storage=StoragePlugin.SQLITE3):
    with Writer(path, version=8, storage_plugin=storage) as bag:
        connections = [bag.add_connection(topic, IMAGE, typestore=typestore()) for topic in topics]
        for frame in frames:
            for skew, connection, pixels in zip(
                (0, 3_000_000), connections, (frame.left, frame.right), strict=True
            ):
                message = build(
                    IMAGE,
                    images.image(
                        Frames().header("x", frame.stamp_ns + skew), pixels[..., ::-1], "bgr8"
                    ),
                )
                bag.write(
                    connection, frame.stamp_ns + skew, typestore().serialize_cdr(message, IMAGE)
                )
    return path


def test_the_result_of_the_shipped_recording(cli, tmp_path):
    cli(
        "track",
        DEMO_RECORDING,
        "--out",
        tmp_path / "r.npz",
        "--with-depth",
        "--mesh",
        tmp_path / "m.ply",
    )
    assert (tmp_path / "m.ply").stat().st_size > 100_000
    result = np.load(tmp_path / "r.npz")
    shapes = {
        "positions": (150, 22, 3),
        "orientations": (150, 22, 4),
        "sigma": (150, 22),
        "map_from_helmet": (150, 4, 4),
        "scene_rays": (2, 64, 64, 3),
        "scene_range": (150, 2, 64, 64),
    }
    assert {key: result[key].shape for key in shapes} == shapes
    assert (tuple(result["joint_names"]), result["format_version"]) == (JOINT_NAMES, 1)
    valid = result["depth_valid"]
    assert valid.mean() > 0.95
    assert np.isnan(result["map_from_helmet"][~valid]).all()
    assert result["used_depth"].argmax() == valid.argmax() + 2
    scores = json.loads(cli("evaluate", tmp_path / "r.npz", TRUTH, "--json"))
    assert scores["coverage"] == 1
    assert scores["mpjpe_mm"] < 90


def test_recordings_from_another_renderer_and_other_rigs(cli, tmp_path, shared):
    errors = []
    for recording in sorted((shared / "recordings").glob("*/truth.npz")):
        cli("track", recording.parent, "--out", tmp_path / "r.npz")
        errors.append(
            json.loads(cli("evaluate", tmp_path / "r.npz", recording, "--json"))["mpjpe_mm"]
        )
    assert np.mean(errors) <= 66


def test_every_run_and_both_outputs_give_the_same_joints(cli, short, tmp_path):
    for name in ("r.npz", "bag"):
        cli("track", short, "--out", tmp_path / name)
    scores = json.loads(cli("evaluate", tmp_path / "bag", tmp_path / "r.npz", "--json"))
    assert (scores["mpjpe_mm"], scores["frames"]) == (0, 16)


def test_working_ahead_changes_no_result(rig, cli, short, tmp_path):
    cli("track", short, "--no-mapping", "--out", tmp_path / "r.npz")
    tracker = PoseTracker(rig)
    steps = [tracker.step(f.left, f.right, f.stamp).positions for f in open_recording(short)]
    np.testing.assert_allclose(np.load(tmp_path / "r.npz")["positions"], steps, atol=1e-6)


def test_every_kind_of_input(cli, short, frames, tmp_path):
    save_video(tmp_path / "both.mp4", [np.hstack([f.left, f.right]) for f in frames[:16]])
    (short / "left.mp4").rename(short / "Left.MP4")
    inputs = [
        [short],
        [tmp_path / "both.mp4"],
        [driver_bag(tmp_path / "db3", frames[:16], ["/cam0/image_raw", "/cam1/image_raw"])],
        [
            driver_bag(tmp_path / "mcap", frames[:16], ["/b", "/a"], StoragePlugin.MCAP),
            "--topics",
            "/b",
            "a",
        ],
    ]
    results = []
    for arguments in inputs:
        cli("track", *arguments, "--calibration", RIG, "--no-mapping", "--out", tmp_path / "r.npz")
        results.append(dict(np.load(tmp_path / "r.npz")))
    for result in results:
        np.testing.assert_allclose(result["stamps"], np.arange(16) / 25)
        assert np.abs(result["positions"] - results[0]["positions"]).mean() < 0.01


def test_bad_input_is_named_and_leaves_nothing_behind(refusal, short, frames, tmp_path):
    def refused(*arguments):
        return refusal("track", *arguments, "--no-mapping", "--out", tmp_path / "out/r.npz")

    bag = driver_bag(tmp_path / "bag", frames[:2], ["/left/image", "/other"])
    assert "does not exist" in refused(tmp_path / "nothing")
    assert "is not a recording" in refused(tmp_path)
    os.mkfifo(tmp_path / "camera")
    assert "is a camera or a pipe" in refused(tmp_path / "camera")
    assert "no topic for the right camera. Its image topics: /left/image, /other" in refused(bag)
    assert "holds no calibration" in refused(bag, "--topics", "/left/image", "/other")
    wide = tmp_path / "wide.yaml"
    wide.write_text((CONFIG / "rig.yaml").read_text().replace("[872, 872]", "[1000, 872]"))
    assert "512x512, but the calibration is for 1000x872" in refused(short, "--calibration", wide)
    assert "is not a model" in refused(short, "--model", tmp_path)
    next(bag.glob("*.db3")).write_bytes(b"damaged")
    assert "Cannot read the bag" in refused(bag)
    save_video(short / "right.mp4", [frames[0].right])
    assert "right.mp4 ends after 1 frames" in refused(short)
    (short / "left.mp4").write_bytes(b"damaged")
    assert "left.mp4 as video" in refused(short)
    assert not list(tmp_path.glob("out/*"))


def test_other_files_are_never_overwritten(refusal, short):
    shutil.copy(TRUTH, short)
    before = {path: path.read_bytes() for path in short.iterdir()}
    assert "is not empty" in refusal("track", short, "--out", short)
    assert "is not a result" in refusal("track", short, "--out", short / "truth.npz")
    assert {path: path.read_bytes() for path in short.iterdir()} == before


def test_evaluate_refuses_pickles_and_newer_formats(refusal, tmp_path, truth):
    np.savez(tmp_path / "pickled.npz", **truth | {"joint_names": np.array([{}], object)})
    np.savez(tmp_path / "newer.npz", **truth | {"format_version": 2})
    assert "plain arrays" in refusal("evaluate", tmp_path / "pickled.npz", TRUTH)
    assert "Upgrade" in refusal("evaluate", tmp_path / "newer.npz", TRUTH)


def test_tracking_needs_no_ros_torch_or_mapping_library(short, tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["rclpy", "open3d", "pycolmap"]))
from ego_pose_ros.cli.main import main
code = main()
sys.exit("torch was imported" if "torch" in sys.modules else code)
"""
    command = [sys.executable, "-c", program, "track", short, "--out", tmp_path / "r.npz"]
    for more, code in (([], 0), (["--with-depth"], 2)):
        ended = subprocess.run([*command, *more], capture_output=True, text=True)
        assert ended.returncode == code
        assert 'pip install "ego_pose_ros[mapping]"' in ended.stderr

"""Other people's camera drivers, through the topic parameters alone."""

from functools import partial

import drivers
import numpy as np
import pytest
import yaml
from live import probing, small
from rclpy.qos import qos_profile_sensor_data

from ego_pose_ros.geometry.calibration import format_rig, parse_rig
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.camera_info import camera_frames, camera_info
from ego_pose_ros.messages.fields import Frames, stamp_ns
from ego_pose_ros.messages.topics import COMPRESSED, TYPES
from ego_pose_ros.nodes.graph import NodeSpec
from ego_pose_ros.nodes.processes import running

TOPICS = ("/cam0/image_raw", "/cam1/image_raw")
SETTINGS = {"left_topic": TOPICS[0], "right_topic": TOPICS[1], "threads": 1, "frame_prefix": "me/"}


def assert_same_rig(text, rig):
    found = parse_rig(text, "published")
    np.testing.assert_allclose(found.helmet_from_camera, rig.helmet_from_camera, atol=1e-6)
    assert found.lenses == rig.lenses


@pytest.fixture(scope="module")
def pair(frames):
    return small(frames[0])


@pytest.fixture(scope="module")
def driver(rig):
    """A pose node that is given no calibration but the driver's CameraInfo and TF."""
    with probing() as probe, running([NodeSpec("pose", SETTINGS)]):
        probe.listen("skeleton", "calibration")
        probe.publish("/tf_static", camera_frames(Frames("usb_"), 0, rig)["/tf_static"])

        def calibrated():
            for index, side in enumerate(("left", "right")):
                header = Frames("usb_").header(f"{side}_camera_optical", 0)
                info = camera_info(header, rig.lenses[index])
                probe.publish(f"/cam{index}/camera_info", info, TYPES["left/camera_info"])
            return probe.heard["calibration"]

        assert probe.wait(calibrated)
        probe.drive(topics=TOPICS)
        yield probe


@pytest.fixture
def probe(driver, pair):
    driver.skew, driver.stamp = 0, driver.stamp + 10**11
    driver.track(pair)
    driver.heard["/diagnostics"].clear()
    return driver


def error(skeleton, truth):
    return np.linalg.norm(read_positions(skeleton) - truth["positions"][0], axis=-1).mean()


def test_camera_info_and_tf_give_the_calibration(probe, rig, pair, truth):
    assert_same_rig(probe.heard["calibration"][-1].data, rig)
    assert probe.step(pair).header.frame_id == "me/helmet"
    assert error(probe.step(pair), truth) < 0.12


def test_every_raw_encoding_is_tracked(probe, pair, truth):
    for encoding in drivers.ENCODINGS:
        probe.encode = partial(drivers.raw, encoding=encoding, padding=2)
        assert error(probe.step(pair), truth) < 0.15, encoding
    probe.encode = partial(drivers.raw, encoding="rgb8")


@pytest.mark.parametrize("fps", [15, 90])
def test_stamps_nearly_half_a_frame_apart_are_paired_and_reported(probe, pair, fps):
    assert probe.wait(lambda: probe.figures("pose").get("fps") == "0.0")
    period = 10**9 // fps
    probe.skew, probe.stamp = round(0.48 * period), probe.stamp - 10**10
    since, probe.heard["skeleton"][:] = probe.stamp, []
    wanted = {
        "left_fps": f"{fps}.0",
        "skew_ms": f"{probe.skew / 1e6:.1f}",
        "findings": "stamp_skew",
    }
    assert probe.stream(pair, lambda: wanted.items() <= probe.figures("pose").items(), period), (
        probe.figures("pose")
    )
    assert probe.said("pose", "Trigger both cameras together")
    assert {"fps", "step_ms", "latency_ms", "max_latency_ms"} <= probe.figures("pose").keys()
    paired = [m for m in probe.heard["skeleton"] if since < stamp_ns(m) <= probe.stamp]
    assert len(paired) >= 5
    assert all(m.status == m.TRACKING and (stamp_ns(m) - since) % period == 0 for m in paired)


@pytest.mark.parametrize(("codec", "profile"), [("png", 10), ("jpeg", qos_profile_sensor_data)])
def test_compressed_images_are_tracked(probe, pair, truth, codec, profile):
    probe.drive(COMPRESSED, profile, TOPICS)
    probe.encode = partial(drivers.compressed, codec=codec)
    assert error(probe.track(pair), truth) < 0.12


def test_a_best_effort_driver_is_taken_compressed_unless_only_raw_images_come(probe, pair):
    probe.drive(COMPRESSED, qos_profile_sensor_data, TOPICS)
    compressed, probe.cameras = probe.cameras, []
    probe.drive("", qos_profile_sensor_data, TOPICS)
    probe.track(pair)

    raw, probe.cameras, probe.encode = probe.cameras, compressed, images.compressed_image
    assert probe.stream(pair, lambda: not any(camera.get_subscription_count() for camera in raw))
    probe.track(pair)
    probe.cameras += raw
    probe.drive(topics=TOPICS)


def test_several_files_without_a_size_and_with_cam0_on_the_right(rig, frames, truth, tmp_path):
    chain = yaml.safe_load(format_rig(rig.exchanged()))
    files = {"between": {"T_cn_cnm1": chain["cam1"]["T_cn_cnm1"]}}
    for name, camera in chain.items():
        fx, fy, cx, cy = camera["intrinsics"]
        files[name] = {"K": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "D": camera["distortion_coeffs"]}
    for name, content in files.items():
        (tmp_path / name).write_text(yaml.safe_dump(content))
    settings = {"calibration": [str(tmp_path / name) for name in files], "cam0": "right"}
    with probing() as probe, running([NodeSpec("pose", settings)]):
        probe.listen("skeleton", "calibration")
        probe.drive(COMPRESSED)
        assert error(probe.track((frames[0].left, frames[0].right)), truth) < 0.12
        assert probe.wait(lambda: probe.heard["calibration"])
    assert_same_rig(probe.heard["calibration"][0].data, rig)

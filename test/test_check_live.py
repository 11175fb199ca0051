"""`ego-pose check` as a real process, with this process as the camera driver."""

import itertools
import json
import subprocess
import sys
import time

import pytest
from live import probing
from rclpy.qos import qos_profile_sensor_data

from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import COMPRESSED_IMAGE
from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.nodes.wire import fill, message_class

MESSAGE = message_class(COMPRESSED_IMAGE)
TOPICS = [f"/{side}/image_raw" for side in ("a", "b")]


@pytest.fixture
def driver():
    with probing() as probe:
        yield probe.node


def check(driver, profile, pairs, *arguments):
    """Publish until the command ends. The stamps say 25 fps, however slow the machine is."""
    cameras = [
        driver.create_publisher(MESSAGE, f"{topic}/compressed", profile)
        for topic in TOPICS[: len(pairs[0])]
    ]
    messages = [[fill(MESSAGE(), images.compressed_image({}, p)) for p in pair] for pair in pairs]
    command = [sys.executable, "-m", "ego_pose_ros", "check", "--json", "--topics", *TOPICS]
    with subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE) as process:
        try:
            for number, pair in zip(range(5000), itertools.cycle(messages)):
                if process.poll() is not None:
                    break
                for camera, message in zip(cameras, pair, strict=True):
                    header = Frames().header("camera", number * 40_000_000)
                    camera.publish(fill(message, {"header": header}))
                time.sleep(0.04)
            report = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    # The size of this machine's /dev/shm is not the test's business.
    assert process.returncode == bool(report["findings"])
    return {f["code"]: f["fault"] for f in report["findings"] if f["code"] != "small_shm"}, report


def test_a_healthy_rig_passes(driver, frames):
    pairs = [(frame.left, frame.right) for frame in frames[::6]]
    rig = DEMO_RECORDING / "rig.yaml"
    found, report = check(driver, 100, pairs, "--calibration", rig, "--seconds", "3")
    assert found == {}
    assert (report["baseline_m"], report["left_fps"], report["skew_ms"]) == (0.11, 25, 0)
    assert report["tracked_percent"] == 100


def test_a_missing_camera_and_calibration_and_a_deaf_subscriber(driver, frames):
    driver.create_subscription(MESSAGE, f"{TOPICS[0]}/compressed", lambda _: None, 10)
    pairs = [(frames[0].left[::8, ::8],)]
    found, _ = check(driver, qos_profile_sensor_data, pairs, "--seconds", "0.2")
    assert found.keys() == {"no_publisher", "qos_mismatch", "no_calibration"}
    assert f"on {TOPICS[1]}. Image topics: {TOPICS[0]}/compressed" in found["no_publisher"]
    assert "Best effort publisher and reliable subscription" in found["qos_mismatch"]


def test_a_name_that_no_topic_can_have(refusal):
    assert "is not a topic's name" in refusal("check", "--topics", "left camera", "right")

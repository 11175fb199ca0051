"""The camera node's live cameras. Named pipes that carry MJPEG stand in for USB devices."""

import os
from contextlib import suppress

import cv2
import numpy as np
import pytest
from live import RIG, probing

from ego_pose_ros import InputError
from ego_pose_ros.messages.fields import stamp_ns
from ego_pose_ros.messages.images import read_rgb
from ego_pose_ros.messages.topics import CAMERA_TOPICS
from ego_pose_ros.nodes.graph import NodeSpec
from ego_pose_ros.nodes.live_cameras import LiveCameras
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.nodes.settings import CameraSettings
from ego_pose_ros.recordings.capture import v4l2_modes

RED, BLUE = (np.full((64, 64, 3), colour, np.uint8) for colour in ((200, 30, 10), (10, 30, 200)))


class Device:
    def __init__(self, path, picture):
        self.path, self.pipe = path, None
        self.jpeg = cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
        self.plug()

    def plug(self):
        os.mkfifo(self.path)

    def unplug(self):
        self.path.unlink()
        os.close(self.pipe)
        self.pipe = None

    def expose(self, data=None):
        with suppress(OSError):  # while nobody reads
            self.pipe = self.pipe or os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            os.write(self.pipe, data or self.jpeg)


def run(probe, devices, until):
    """Expose frames until a condition holds of the images that come from now on."""
    for topic in CAMERA_TOPICS:
        probe.heard[topic].clear()
    for _ in range(2000):
        for device in devices:
            device.expose()
        if probe.wait(until, 0.04):
            return
    raise AssertionError(probe.reports("camera")[-1:])


def assert_pairs_come(probe, devices):
    def pairs():
        left, right = ({stamp_ns(m): m for m in probe.heard[topic]} for topic in CAMERA_TOPICS)
        return [(left[stamp], right[stamp]) for stamp in left.keys() & right.keys()]

    run(probe, devices, lambda: len(pairs()) >= 3)
    for left, right in pairs():
        np.testing.assert_allclose(read_rgb(left)[32, 32], RED[0, 0], atol=4)
        np.testing.assert_allclose(read_rgb(right)[32, 32], BLUE[0, 0], atol=4)


def test_a_side_by_side_camera_is_split_and_reconnected(tmp_path):
    camera = Device(tmp_path / "video", np.hstack([BLUE, RED]))
    settings = {"input": str(camera.path), "calibration": RIG, "cam0": "right"}
    with probing() as probe, running([NodeSpec("camera", settings)]) as nodes:
        probe.listen(*CAMERA_TOPICS, "left/camera_info")
        assert_pairs_come(probe, [camera])
        camera.expose(camera.jpeg[:30] + bytes(200) + camera.jpeg[-2:])
        assert_pairs_come(probe, [camera])
        camera.unplug()
        assert probe.diagnosed("camera", f"No pictures from {camera.path}")
        camera.plug()
        assert_pairs_come(probe, [camera])
        run(probe, [camera], lambda: probe.heard["left/camera_info"])
    assert nodes["camera"].returncode == 0
    info = probe.heard["left/camera_info"][0]
    assert (info.width, info.k[0]) == (64, 168 / 8)


def test_two_cameras_share_stamps_and_one_goes_on_without_the_other(tmp_path):
    left, right = Device(tmp_path / "left", RED), Device(tmp_path / "right", BLUE)
    settings = {"input": [str(left.path), str(right.path)]}
    with probing() as probe, running([NodeSpec("camera", settings)]) as nodes:
        probe.listen(*CAMERA_TOPICS)
        assert_pairs_come(probe, [left, right])
        run(probe, [left, right], lambda: "skew_ms" in probe.figures("camera"))
        left.unplug()
        run(
            probe,
            [right],
            lambda: len(probe.heard[CAMERA_TOPICS[1]]) > len(probe.heard[CAMERA_TOPICS[0]]) + 5,
        )
        assert probe.diagnosed("camera", f"No pictures from {left.path}")
        left.plug()
        assert_pairs_come(probe, [left, right])
    assert nodes["camera"].returncode == 0


def test_a_device_is_asked_for_mjpeg_first_unless_a_format_is_named():
    asked = {"video_size": "1280x480", "framerate": "60", "timestamps": "abs"}
    assert v4l2_modes((1280, 480), 60, "") == [asked | {"input_format": "mjpeg"}, asked]
    assert v4l2_modes(None, 0, "gray") == [{"timestamps": "abs", "input_format": "gray"}]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"input": ["a", "b", "c"]}, "the left and the right"),
        ({"input": ["a", "./a"]}, "the left and the right"),
        ({"input": "a", "camera_size": "720p"}, "like 1280x480"),
    ],
)
def test_cameras_that_cannot_be_are_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        LiveCameras(CameraSettings(**settings), print)

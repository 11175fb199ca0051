"""Which nodes a run has, how they read their parameters, and how a recording is paced."""

from dataclasses import fields

import numpy as np
import pytest
import yaml

from ego_pose_ros.nodes.graph import CONFIG, Options, describe
from ego_pose_ros.nodes.playback import play
from ego_pose_ros.nodes.settings import SETTINGS, PoseSettings, sift
from ego_pose_ros.records import StereoFrame


def test_the_graph_uses_only_parameters_that_exist():
    options = Options(
        input="in",
        calibration="c",
        left_topic="l",
        right_topic="r",
        model="m",
        segmenter="s",
        record=True,
    )
    specs = describe(options)
    assert [spec.name for spec in specs] == ["pose", "mapping", "recorder", "camera"]
    for spec in specs:
        assert spec.parameters.keys() <= {field.name for field in fields(SETTINGS[spec.name])}
    assert [spec.name for spec in describe(Options(mapping=False))] == ["pose"]


def test_the_parameter_file_shows_the_real_defaults():
    sections = yaml.safe_load((CONFIG / "params.yaml").read_text())
    for name in ("pose", "mapping"):
        assert sections["/**"]["ros__parameters"] | sections[f"/ego_pose/{name}"][
            "ros__parameters"
        ] == vars(SETTINGS[name]())
    assert (
        sections["/ego_pose/camera"]["ros__parameters"].items()
        <= vars(SETTINGS["camera"]()).items()
    )


def test_a_player_does_not_wait_for_a_recorder_that_takes_no_images():
    for record, watchers in ((True, 2), ("skeleton", 1)):
        _, recorder, camera = describe(Options(input="in", mapping=False, record=record))
        assert recorder.parameters["images"] is (record is True)
        assert camera.parameters["subscribers"] == watchers


def test_parameters_of_the_wrong_kind_are_named_and_left_out():
    good = {"calibration": ["a", "b"], "threads": 1}
    assert sift(PoseSettings, good | {"segmenter": "sam", "use_sim_time": True}) == (good, [])
    assert sift(PoseSettings, {"cam0": "Right", "model": "M"})[0] == {"cam0": "right", "model": "M"}
    for bad in ({"calibration": [1]}, {"model": ["a"]}, {"threads": True}, {"Threads": 1}):
        values, (fault,) = sift(PoseSettings, bad)
        assert not values
        assert f"'{next(iter(bad))}'" in fault


@pytest.mark.parametrize("topic", ["/cam0/image/", "/usb-cam/image", "a//b", "{what}", "", "~/r"])
def test_a_topic_that_cannot_be_the_left_camera_is_named(topic):
    _, (fault,) = sift(PoseSettings, {"left_topic": topic, "right_topic": "~/r"})
    assert ("cannot be both" if topic == "~/r" else f"'{topic}' is not a topic's name") in fault


def test_playback_keeps_a_pause_but_does_not_wait_for_a_clock_that_was_set():
    stamps, shown = np.array([0, 1, 1.8e9, 1.8e9 + 2]) * 10**9, []
    frames = [StereoFrame(int(stamp), *np.zeros((2, 1, 1, 3))) for stamp in stamps]
    list(play(frames, False, lambda _, wall_ns: shown.append(wall_ns)))
    assert np.diff(shown) / 1e9 == pytest.approx([1, 0.04, 2])

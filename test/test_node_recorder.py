"""Recording, what a crash leaves of it, and replay."""

import hashlib
import json
import resource
import signal
from contextlib import ExitStack

import numpy as np
import pytest
from live import NO_PROFILE, RIG, probing, small
from rosbags.rosbag2 import Reader

from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import stamp_ns
from ego_pose_ros.messages.images import read_rgb
from ego_pose_ros.messages.topics import COMPRESSED_IMAGE, absolute
from ego_pose_ros.nodes.graph import NodeSpec, Options, describe
from ego_pose_ros.nodes.processes import play_to_end, running
from ego_pose_ros.pose.manifest import SHIPPED
from ego_pose_ros.recordings.bag_reader import Bag
from ego_pose_ros.recordings.inputs import open_recording

LEFT = absolute("left/image_raw/compressed")


def read(path, topic):
    return [message for _, message in Bag(path).messages([absolute(topic)])]


def stored(path, topic):
    """Whether a bag that is still being written has a topic on the disk."""
    return any(absolute(topic).encode() in file.read_bytes() for file in path.glob("*.mcap"))


@pytest.fixture(scope="module")
def bags(tmp_path_factory, frames):
    """Four recorders of one session with a raw driver. One is killed, and one's disk fills."""
    folder, pair = tmp_path_factory.mktemp("bags"), small(frames[0])
    images = {"whole": True, "full": True, "private": False, "killed": False}
    with probing() as probe, ExitStack() as stack:
        probe.listen("skeleton")
        probe.drive()
        nodes = stack.enter_context(running([NodeSpec("pose", {"calibration": RIG, "threads": 1})]))
        for name, wanted in images.items():
            spec = NodeSpec("recorder", {"bag": str(folder / name), "images": wanted})
            nodes[name] = stack.enter_context(running([spec], NO_PROFILE))["recorder"]

        wanted = [(name, t) for name in images for t in ("skeleton", "calibration", "model")]
        wanted += [("whole", "joint_states"), ("private", "joint_states")]
        wanted += [(n, f"{s}/image_raw") for n in ("whole", "full") for s in ("left", "right")]
        assert probe.stream(pair, lambda: all(stored(folder / name, t) for name, t in wanted))
        killed = nodes.pop("killed")
        limit = (folder / "full/full.mcap").stat().st_size + 5000
        resource.prlimit(nodes["full"].pid, resource.RLIMIT_FSIZE, (limit, limit))
        assert probe.stream(pair, lambda: probe.said("recorder", "Recording has stopped"))
        for _ in range(2):  # as a terminal and a launch file both do on Ctrl-C
            for process in nodes.values():
                process.send_signal(signal.SIGINT)
        assert [process.wait(30) for process in nodes.values()] == [0, 0, 0, 0]
        killed.kill()
    assert killed.returncode == -signal.SIGKILL
    return folder


def test_a_bag_holds_compressed_images_the_calibration_and_the_model(bags, rig, frames):
    with Reader(bags / "whole") as reader:
        cameras = {t: info.msgtype for t, info in reader.topics.items() if "image_raw" in t}
    assert cameras == dict.fromkeys([LEFT, LEFT.replace("left", "right")], COMPRESSED_IMAGE)
    picture = read_rgb(read(bags / "whole", LEFT)[0])
    assert np.abs(picture.astype(int) - small(frames[0])[0]).mean() < 3
    assert open_recording(bags / "whole").rig.lenses == rig.lenses
    model = json.loads(read(bags / "whole", "model")[0].data)
    shipped = hashlib.sha256((SHIPPED / "default/lifter.onnx").read_bytes()).hexdigest()
    assert (model["name"], model["sha256"]["lifter.onnx"]) == ("default", shipped)


def test_a_skeleton_bag_holds_no_picture_of_any_kind(bags):
    with Reader(bags / "private") as reader:
        assert absolute("joint_states") in reader.topics
        for connection in reader.connections:
            assert "Image" not in connection.msgdef.data or connection.topic.endswith("markers")
    assert len(read(bags / "private", "skeleton")[-1].joints) == 22


@pytest.mark.parametrize("name", ["killed", "full"])
def test_a_bag_that_was_cut_off_is_read_as_far_as_it_goes(bags, name):
    assert not (bags / name / "metadata.yaml").exists()
    assert Bag(bags / name).rig() is not None
    assert len(read(bags / name, "skeleton")[-1].joints) == 22


def test_replay_recomputes_everything_and_passes_no_recorded_result_on(bags, tmp_path):
    recorded = {stamp_ns(m): read_positions(m) for m in read(bags / "whole", "skeleton")}
    options = Options(
        input=str(bags / "whole"),
        mapping=False,
        use_sim_time=True,
        record=True,
        bag=str(tmp_path / "again"),
    )
    with probing():
        play_to_end(describe(options), 120)
    replayed = read(tmp_path / "again", "skeleton")
    stamps = [stamp_ns(message) for message in replayed]
    assert stamps == sorted(set(stamps))
    # The recorded skeletons came from raw images, and the replayed ones come from their JPEGs.
    shared = [message for message in replayed if stamp_ns(message) in recorded]
    assert shared
    for message in shared:
        assert 0 < np.abs(read_positions(message) - recorded[stamp_ns(message)]).mean() < 0.05

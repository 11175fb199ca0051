"""The installed nodes as real processes, with this process as their camera driver and listener."""

import itertools
import json
import os
import time
from collections import defaultdict
from dataclasses import fields

import av
import numpy as np
import pytest
import rclpy
import yaml
from ego_pose_ros.srv import SaveMap
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

from ego_pose_ros import JOINT_NAMES
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import Frames, read_xyz, read_xyzw, stamp_ns
from ego_pose_ros.messages.topics import CAMERA_TOPICS, COMPRESSED, TYPES, absolute
from ego_pose_ros.nodes.graph import CONFIG, DEMO_RECORDING, NodeSpec, Options, describe
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.nodes.settings import SETTINGS
from ego_pose_ros.nodes.wire import fill, message_class, qos
from ego_pose_ros.recordings.bag_reader import Bag

RIG = str(DEMO_RECORDING / "rig.yaml")
EPOCH = 1_800_000_000_000_000_001
domains = itertools.count(os.getpid())


class Probe:
    def __init__(self, context):
        self.node = rclpy.create_node("probe", context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.heard = defaultdict(list)
        self.clock = itertools.count(10**12, 40_000_000)

    def listen(self, *topics):
        for topic in topics:
            self.node.create_subscription(
                message_class(TYPES[topic]),
                absolute(topic),
                self.heard[topic].append,
                qos(topic, 200),
            )

    def wait(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self.executor.spin_once(0.02)
        return condition()

    def drive(self, suffix="", profile=10):
        self.compressed = bool(suffix)
        self.cameras = [
            self.node.create_publisher(
                message_class(TYPES[t + suffix]), absolute(t + suffix), profile
            )
            for t in CAMERA_TOPICS
        ]

    def send(self, stamp, left, right):
        header = Frames().header("camera", stamp)
        for camera, pixels in zip(self.cameras, (left, right), strict=False):
            content = (
                images.compressed_image(header, pixels)
                if self.compressed
                else images.image(header, pixels, "rgb8")
            )
            camera.publish(fill(camera.msg_type(), content))

    def answer(self, topic, stamp, left, right):
        """The message that a frame gives. The frame is repeated while the nodes find each other."""

        def answers():
            return [message for message in self.heard[topic] if stamp_ns(message) == stamp]

        for _ in range(30):
            self.send(stamp, left, right)
            if self.wait(answers, 10 if self.heard[topic] else 2):
                return answers()[0]
        raise AssertionError(f"nothing came on {topic}")

    def play(self, frames, until):
        """Feed frames, round and round, until a condition holds. Returns whether it did."""
        deadline = time.monotonic() + 180
        for frame in itertools.cycle(frames):
            if until() or time.monotonic() > deadline:
                return until()
            self.answer("scene_depth", EPOCH + next(self.clock), frame.left, frame.right)

    def call(self, service, kind, **request):
        client = self.node.create_client(kind, absolute(service))
        assert client.wait_for_service(60)
        future = client.call_async(kind.Request(**request))
        assert self.wait(future.done)
        return future.result()

    def diagnosed(self, node, text):
        def reports():
            return [
                s.message
                for m in self.heard["/diagnostics"]
                for s in m.status
                if f"{node}:" in s.name
            ]

        return self.wait(lambda: any(text in report for report in reports()))


@pytest.fixture
def probe(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(20 + next(domains) % 80))
    context = rclpy.Context()
    context.init(args=[])
    probe = Probe(context)
    probe.listen("/diagnostics")
    yield probe
    probe.node.destroy_node()
    context.shutdown()


def test_pose_and_mapping_publish_the_truth(probe, frames, truth):
    probe.listen(
        "skeleton",
        "scene_depth",
        "/tf",
        "/tf_static",
        "markers",
        "overlay/image",
        "left/depth/image",
        "map/mesh",
        "odometry",
    )
    probe.drive()
    with running(describe(Options(calibration=RIG))) as processes:
        # Each pair of endpoints is matched in its own time, and what is sent before is lost.
        def silent():
            children = {t.child_frame_id for m in probe.heard["/tf"] for t in m.transforms}
            edges = {"ego_pose/odom", "ego_pose/neck"} - children
            return [*edges, *(topic for topic, heard in probe.heard.items() if not heard)]

        assert probe.play(frames, lambda: not silent()), silent()
        scenes = [
            probe.answer("scene_depth", EPOCH + f.stamp_ns, f.left, f.right) for f in frames[:40]
        ]
        last = stamp_ns(scenes[-1])

        def edges():
            return {
                (t.header.frame_id, t.child_frame_id): t.transform
                for m in probe.heard["/tf"]
                for t in m.transforms
                if stamp_ns(t) == last
            }

        assert probe.wait(lambda: len(edges()) == 24), scenes[-1].reason
        assert probe.wait(lambda: stamp_ns(probe.heard["skeleton"][-1]) == last)
    assert [process.returncode for process in processes.values()] == [0, 0]

    skeletons = {stamp_ns(message): message for message in probe.heard["skeleton"]}
    found = np.array([read_positions(skeletons[stamp_ns(scene)]) for scene in scenes])
    assert np.linalg.norm(found - truth["positions"][:40], axis=-1).mean() < 0.09
    assert tuple(joint.name for joint in skeletons[last].joints) == JOINT_NAMES
    assert skeletons[last].header.frame_id == "ego_pose/helmet"
    assert skeletons[last].used_depth
    assert (scenes[0].valid, scenes[-1].valid) == (False, True)
    np.testing.assert_allclose(scenes[-1].floor, truth["map_from_helmet"][39, 2], atol=0.05)

    map_from_neck = np.eye(4)
    for parent, child in itertools.pairwise(("map", "odom", "helmet", "neck")):
        edge = edges()[f"ego_pose/{parent}", f"ego_pose/{child}"]
        map_from_neck = map_from_neck @ rigid(
            Rotation.from_quat(read_xyzw(edge.rotation)).as_matrix(), read_xyz(edge.translation)
        )
    true_height = truth["map_from_helmet"][39, 2] @ (
        *truth["positions"][39, JOINT_NAMES.index("neck")],
        1,
    )
    assert map_from_neck[2, 3] == pytest.approx(true_height, abs=0.07)
    invalid = {stamp_ns(scene) for scene in scenes if not scene.valid}
    assert not any(
        stamp_ns(m.transforms[0]) in invalid for m in probe.heard["/tf"] if len(m.transforms) == 2
    )


def test_services_save_and_reset_the_map(probe, frames, tmp_path):
    probe.listen("scene_depth")
    probe.drive()

    def in_map(number):
        return lambda: any(scene.map_number >= number for scene in probe.heard["scene_depth"])

    with running(describe(Options(calibration=RIG, map_folder=str(tmp_path / "maps")))):
        assert probe.play(frames, in_map(1))
        saved = probe.call("save_map", SaveMap, name="lab")
        assert (saved.success, saved.message) == (True, str(tmp_path / "maps/lab.ply"))
        assert "never overwritten" in probe.call("save_map", SaveMap, name="lab").message
        assert not probe.call("save_map", SaveMap, name="../lab").success
        assert probe.call("reset_map", Trigger).success
        assert "no map" in probe.call("save_map", SaveMap, name="empty").message
        assert probe.play(frames, in_map(2))
    assert [path.name for path in tmp_path.rglob("*.ply")] == ["lab.ply"]


def test_mapping_goes_on_when_segment_anything_fails(probe, frames, tmp_path):
    (tmp_path / "sam.pth").write_bytes(b"damaged")
    probe.listen("scene_depth")
    probe.drive()
    options = Options(calibration=RIG, segmenter="sam", sam_weights=str(tmp_path / "sam.pth"))
    with running(describe(options)) as processes:
        assert probe.diagnosed("mapping", "sam.pth is not a torch checkpoint")
        assert probe.play(frames, lambda: any(scene.valid for scene in probe.heard["scene_depth"]))
    assert processes["mapping"].returncode == 0


def test_the_pose_node_alone_takes_compressed_best_effort_input_and_survives_bad_frames(
    probe, frames
):
    left, right = frames[0].left, frames[0].right
    probe.listen("skeleton")
    with running([NodeSpec("pose", {"calibration": RIG, "frame_prefix": "me/"})]):
        assert probe.diagnosed("pose", "No images on /ego_pose/left/image_raw")
        probe.drive(COMPRESSED, qos_profile_sensor_data)
        skeleton = probe.answer("skeleton", EPOCH, left, right)
        assert (len(skeleton.joints), skeleton.used_depth, skeleton.header.frame_id) == (
            22,
            False,
            "me/helmet",
        )

        probe.send(EPOCH + 10**8, left[:64, :128], right[:64, :128])
        assert probe.diagnosed("pose", "128x64, but the calibration is for 512x512")
        covered = probe.answer("skeleton", EPOCH + 2 * 10**8, 0 * left, 0 * right)
        assert (covered.status, covered.joints) == (covered.LENS_COVERED, [])
        assert len(probe.answer("skeleton", EPOCH + 3 * 10**8, left, right).joints) == 22

        assert EPOCH + 10**8 not in map(stamp_ns, probe.heard["skeleton"])

        probe.node.destroy_publisher(probe.cameras.pop())
        probe.heard["skeleton"].clear()
        for stamp in itertools.islice(probe.clock, 600):
            probe.send(EPOCH + stamp, left, right)
            if probe.wait(lambda: probe.heard["skeleton"], 0.1):
                break
        alone = probe.heard["skeleton"][0]
        assert (alone.status, len(alone.joints)) == (alone.ONE_CAMERA, 22)


def test_misconfigured_nodes_say_why_and_keep_running(probe, tmp_path):
    specs = [
        NodeSpec("pose", {"threds": 2}),
        NodeSpec("mapping", {"calibration": str(tmp_path / "absent.yaml")}),
        NodeSpec("camera", {"input": str(tmp_path)}),
        NodeSpec("recorder", {"bag": str(tmp_path)}),
    ]
    with running(specs) as processes:
        assert probe.diagnosed("pose", "no parameter 'threds'")
        assert probe.diagnosed("pose", "There is no calibration")
        assert probe.diagnosed("mapping", "Cannot read the calibration")
        assert probe.diagnosed("camera", "is not a recording")
        assert probe.diagnosed("recorder", "never overwritten")
        assert all(process.poll() is None for process in processes.values())


def test_under_sim_time_the_camera_keeps_the_stamps_and_drives_the_clock(probe, frames):
    probe.listen(*CAMERA_TOPICS, "left/camera_info", "/clock")
    with running(
        [NodeSpec("camera", {"input": str(DEMO_RECORDING), "use_sim_time": True, "subscribers": 1})]
    ):
        assert probe.wait(lambda: all(len(probe.heard[t]) >= 5 for t in (*CAMERA_TOPICS, "/clock")))
    for index in range(5):
        frame = images.read_frame(*(probe.heard[topic][index] for topic in CAMERA_TOPICS))
        assert (
            frame.stamp_ns == probe.heard["/clock"][index].clock.nanosec == frames[index].stamp_ns
        )
        np.testing.assert_array_equal(frame.right, frames[index].right)
    assert probe.heard["left/camera_info"][0].k[0] == 168


def test_the_demo_leaves_a_film_and_a_bag_that_can_be_tracked_again(probe, cli, refusal, tmp_path):
    cli("demo", "--out", tmp_path)
    bag, truth = Bag(tmp_path / "bag"), DEMO_RECORDING / "truth.npz"
    assert any(message.valid for _, message in bag.messages([bag.find("scene_depth")]))
    assert bag.count("/tf") > bag.count(bag.find("skeleton"))
    with av.open(tmp_path / "demo.mp4") as film:
        assert film.streams.video[0].frames == 150

    cli("track", tmp_path / "bag", "--out", tmp_path / "again.npz")
    again = json.loads(cli("evaluate", tmp_path / "again.npz", truth, "--json"))
    live = json.loads(cli("evaluate", tmp_path / "bag", truth, "--json"))
    assert again["coverage"] == 1
    # How many frames the live run keeps depends on the computer, so only those are compared.
    kept_error = (live["mpjpe_mm"] - 500 * (1 - live["coverage"])) / live["coverage"]
    assert kept_error == pytest.approx(again["mpjpe_mm"], rel=0.25)
    assert "never overwritten" in refusal("demo", "--out", tmp_path)


def test_the_live_benchmark_measures_the_running_graph(probe, cli, short):
    printed = cli(
        "benchmark",
        short,
        "--parts",
        "live",
        "--size",
        384,
        "--fps",
        8,
        "--minutes",
        0.05,
        "--json",
    )
    row = json.loads(printed)["live"]["384px"]
    assert min(row["skeleton_percent"], row["mapped_percent"], row["median_ms"], row["pose_mb"]) > 0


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

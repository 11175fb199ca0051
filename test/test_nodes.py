"""What the graph publishes when all is well, and what it says when it is set up wrongly."""

import itertools
import json

import av
import numpy as np
import pytest
from ego_pose_ros.srv import SaveMap
from live import EPOCH, RIG, probing
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

from ego_pose_ros import JOINT_NAMES
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import read_xyz, read_xyzw, stamp_ns
from ego_pose_ros.messages.topics import CAMERA_TOPICS
from ego_pose_ros.nodes.graph import DEMO_RECORDING, NodeSpec, Options, describe
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.recordings.bag_reader import Bag


@pytest.fixture
def probe():
    with probing() as probe:
        yield probe


@pytest.fixture(scope="class")
def graph(tmp_path_factory):
    maps = tmp_path_factory.mktemp("graph") / "maps"
    with (
        probing() as probe,
        running(describe(Options(calibration=RIG, map_folder=str(maps)))) as nodes,
    ):
        probe.listen("skeleton", "scene_depth")
        probe.drive()
        yield probe, maps
    assert [process.returncode for process in nodes.values()] == [0, 0]


class TestOneRunningGraph:
    def test_pose_and_mapping_publish_the_truth(self, graph, frames, truth):
        probe, _ = graph
        probe.listen(
            "/tf",
            "/tf_static",
            "markers",
            "joint_states",
            "overlay/image",
            "left/depth/image",
            "map/mesh",
            "odometry",
        )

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
            stamp_ns(m.transforms[0]) in invalid
            for m in probe.heard["/tf"]
            if len(m.transforms) == 2
        )

    def test_services_save_and_reset_the_map(self, graph, frames):
        probe, maps = graph

        def number():
            return probe.heard["scene_depth"][-1].map_number if probe.heard["scene_depth"] else 0

        assert probe.play(frames, number)
        first, saved = number(), probe.call("save_map", SaveMap, name="lab")
        assert (saved.success, saved.message) == (True, str(maps / "lab.ply"))
        assert "never overwritten" in probe.call("save_map", SaveMap, name="lab").message
        assert not probe.call("save_map", SaveMap, name="../lab").success
        assert probe.call("reset_map", Trigger).success
        assert "no map" in probe.call("save_map", SaveMap, name="empty").message
        assert probe.play(frames, lambda: number() > first)
        assert [path.name for path in maps.parent.rglob("*.ply")] == ["lab.ply"]


def test_mapping_goes_on_when_segment_anything_fails(probe, frames, tmp_path):
    (tmp_path / "sam.pth").write_bytes(b"damaged")
    probe.listen("scene_depth")
    probe.drive()
    options = Options(calibration=RIG, segmenter="sam", sam_weights=str(tmp_path / "sam.pth"))
    with running(describe(options)) as processes:
        assert probe.diagnosed("mapping", "sam.pth is not a torch checkpoint")
        assert probe.play(frames, lambda: any(scene.valid for scene in probe.heard["scene_depth"]))
    assert processes["mapping"].returncode == 0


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

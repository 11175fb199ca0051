"""A bad day. One pose node lives through most of it."""

from dataclasses import replace

import drivers
import numpy as np
import pytest
from live import NO_PROFILE, RIG, probing, small
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import Frames, stamp_ns, time
from ego_pose_ros.messages.scene import scene_messages
from ego_pose_ros.messages.topics import COMPRESSED
from ego_pose_ros.nodes.graph import NodeSpec
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.records import SceneDepth, Status

MAPPING = [NodeSpec("mapping", {"calibration": RIG})]


@pytest.fixture(scope="module")
def pairs(frames):
    return [small(frame) for frame in frames]


@pytest.fixture(scope="module")
def survivor():
    with (
        probing() as probe,
        running([NodeSpec("pose", {"calibration": RIG, "threads": 1})]) as nodes,
    ):
        probe.listen("skeleton")
        probe.drive()
        yield probe
    assert nodes["pose"].returncode == 0


@pytest.fixture
def probe(survivor, pairs):
    survivor.stamp += 10**11
    survivor.track(pairs[0])
    survivor.step(pairs[0])
    survivor.heard["/diagnostics"].clear()
    return survivor


@pytest.mark.parametrize("clock", [False, True])
def test_a_bag_that_loops_seeks_or_pauses_gives_the_same_skeletons(probe, pairs, clock):
    setting = Parameter("use_sim_time", value=clock).to_parameter_msg()
    assert (
        probe.call("pose/set_parameters", SetParameters, parameters=[setting]).results[0].successful
    )
    start = probe.stamp - 10**10

    def play(indices):
        found = []
        for index in indices:
            probe.stamp = start + index * 40_000_000
            if clock:
                probe.publish("/clock", {"clock": time(probe.stamp)})
            found.append(read_positions(probe.step(pairs[index % len(pairs)])))
        assert np.isfinite(found).all()
        return found

    first = play(range(10))
    np.testing.assert_array_equal(play(range(10)), first)
    from_the_middle = play(range(5, 10))
    assert not np.array_equal(from_the_middle, first[5:])
    play([3000, 3001])
    np.testing.assert_array_equal(play(range(5, 10)), from_the_middle)

    before = play(range(5))
    probe.heard["/diagnostics"].clear()
    assert probe.diagnosed("pose", "No images on /ego_pose/left/image_raw or /ego_pose/right")
    np.testing.assert_array_equal(before + play(range(5, 10)), first)


def test_a_camera_stalls_and_returns(probe, pairs):
    alone = probe.track((None, pairs[0][1]), Status.ONE_CAMERA)
    assert len(alone.joints) == 22
    assert probe.diagnosed("pose", "One picture is blank or missing")
    assert probe.step(pairs[0]).status == Status.TRACKING
    covered = probe.step([0 * picture for picture in pairs[0]])
    assert (covered.status, covered.joints) == (Status.LENS_COVERED, [])


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({"data": np.zeros(1000, np.uint8)}, "it has 1000 bytes"),
        ({"encoding": "hsv"}, "Cannot decode a 256x256 'hsv' image"),
        ({"height": 128}, "256x128, but the calibration is for 512x512"),
        ({"width": 9000}, "at most 8192 pixels"),
    ],
)
def test_a_bad_frame_is_named_and_the_next_is_tracked(probe, pairs, damage, reason):
    sound, probe.encode = probe.encode, lambda *image: drivers.raw(*image, "rgb8") | damage
    probe.send(bad := probe.stamp + 20_000_000, *pairs[0])
    probe.encode = sound
    assert probe.diagnosed("pose", reason)
    assert len(probe.step(pairs[1]).joints) == 22
    assert bad not in map(stamp_ns, probe.heard["skeleton"])


def test_a_truncated_jpeg_is_named_and_the_next_is_tracked(probe, pairs):
    def cut(header, pixels):
        whole = images.compressed_image(header, pixels)
        return whole | {"data": whole["data"][:3000]}

    probe.drive(COMPRESSED)
    probe.encode = cut
    assert probe.stream(pairs[0], lambda: probe.said("pose", "Cannot decode a compressed image"))
    probe.encode = images.compressed_image
    assert len(probe.step(pairs[0]).joints) == 22
    probe.drive()


def test_bad_scene_depth_is_named_and_not_used(probe, pairs):
    blank = SceneDepth.invalid(0.0, "")
    good = replace(
        blank,
        range=np.full_like(blank.range, 2),
        floor=np.array([0, 0, 1, 1.6]),
        map_from_helmet=np.eye(4),
        odom_from_helmet=np.eye(4),
        twist=np.zeros(6),
    )

    def feed(scene, until, age=0, **changes):
        for _ in range(3000):
            content = scene_messages(Frames(), probe.stamp - age, scene)["scene_depth"]
            probe.publish("scene_depth", content | changes)
            if until(skeleton := probe.step(pairs[0])):
                return skeleton
        raise AssertionError("the pose node did not react")

    tiny = images.image({}, np.ones((3, 3), np.float32), "32FC1")
    for scene, changes, reason in (
        (good, {"age": 5 * 10**9}, "s late, and is ignored"),
        (good, {"left_depth": tiny}, "images are not 64x64"),
        (blank, {}, "marked valid but is NaN"),
        (replace(good, range=blank.range), {}, "marked valid but is NaN"),
    ):
        feed(good, lambda skeleton: skeleton.used_depth)
        probe.stamp += 10**9
        probe.heard["/diagnostics"].clear()
        skeleton = feed(scene, lambda _, text=reason: probe.said("pose", text), **changes)
        assert not skeleton.used_depth
        assert np.isfinite(read_positions(skeleton)).all()


def test_mapping_is_killed_comes_back_and_maps_a_looping_bag_alike(probe, pairs):
    def mapped(pair):
        probe.step(pair)
        probe.wait(lambda: probe.latest("scene_depth") == probe.stamp)
        return probe.heard["scene_depth"][-1]

    def until_depth_is_used():
        probe.heard["scene_depth"].clear()
        assert probe.stream(pairs[0], lambda: probe.heard["scene_depth"])
        for pair in pairs * 5:
            if mapped(pair).valid and probe.heard["skeleton"][-1].used_depth:
                return
        raise AssertionError("depth was never used")

    probe.listen("scene_depth")
    with running(MAPPING, NO_PROFILE) as nodes:
        until_depth_is_used()
        assert probe.wait(
            lambda: probe.reports("pose") and "has stopped" not in probe.reports("pose")[-1].message
        )
        probe.heard["/diagnostics"].clear()
        nodes["mapping"].kill()
    assert probe.stream(pairs[0], lambda: probe.said("pose", "Scene depth has stopped"))
    assert (len((alone := probe.step(pairs[0])).joints), alone.used_depth) == (22, False)
    with running(MAPPING) as nodes:
        until_depth_is_used()

        start, passes = probe.stamp - 10**10, []
        for _ in range(2):
            probe.stamp = start
            passes.append([mapped(pair) for pair in pairs[:15]])
    assert [scene.valid for scene in passes[0]] == [scene.valid for scene in passes[1]]
    assert (passes[1][0].valid, passes[1][-1].valid) == (False, True)
    np.testing.assert_allclose(passes[0][-1].floor, passes[1][-1].floor, atol=0.01)
    assert nodes["mapping"].returncode == 0


def test_results_from_elsewhere_are_noticed(probe):
    probe.publish("skeleton", {})
    assert probe.diagnosed("pose", "Something else publishes the skeleton")
    probe.node.destroy_publisher(probe.publishers.pop("skeleton"))

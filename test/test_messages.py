import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from scipy.spatial.transform import Rotation

from ego_pose_ros import PoseTracker, SceneMapper
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.messages import body, fields, images, markers, scene
from ego_pose_ros.messages.camera_info import calibration, camera_frames
from ego_pose_ros.messages.topics import IMAGE, TYPES
from ego_pose_ros.messages.typestore import build, typestore
from ego_pose_ros.nodes.wire import fill, message_class
from ego_pose_ros.pipeline import process
from ego_pose_ros.records import SurfaceMesh

FRAMES, STAMP = fields.Frames(), 1_800_000_000_123_456_789


@pytest.fixture(scope="module")
def result(frames, rig):
    return list(process(frames[:15], PoseTracker(rig), SceneMapper(rig)))[-1]


@pytest.fixture(scope="module")
def outbox(result, rig):
    return (
        body.pose_messages(FRAMES, STAMP, result.pose)
        | scene.scene_messages(FRAMES, STAMP, result.scene)
        | markers.surface_messages(
            FRAMES, STAMP, SurfaceMesh(np.eye(3), np.array([[0, 1, 2], [2, 1, 0]]))
        )
        | calibration(rig)
        | camera_frames(FRAMES, STAMP, rig)
        | {"markers": markers.skeleton_markers(FRAMES, STAMP, result.pose)}
    )


def test_rclpy_and_rosbags_build_the_same_messages(outbox):
    for topic, content in outbox.items():
        kind = message_class(TYPES[topic])
        stored = bytes(typestore().serialize_cdr(build(TYPES[topic], content), TYPES[topic]))
        live = serialize_message(fill(kind(), content))
        assert deserialize_message(stored, kind) == deserialize_message(live, kind), topic


def test_records_survive_the_wire(outbox, result):
    def sent(topic):
        data = serialize_message(fill(message_class(TYPES[topic])(), outbox[topic]))
        return typestore().deserialize_cdr(data, TYPES[topic])

    assert fields.stamp_ns(sent("skeleton")) == STAMP
    np.testing.assert_array_equal(body.read_positions(sent("skeleton")), result.pose.positions)
    for record, original in (
        (body.read_body_view(sent("body_view")), result.pose.view),
        (scene.read_scene(sent("scene_depth")), result.scene),
    ):
        for name in vars(record).keys() - {"stamp", "reason"}:
            np.testing.assert_allclose(
                getattr(record, name), getattr(original, name), atol=1e-5, err_msg=name
            )


def test_depth_is_z_in_the_published_camera(outbox, result):
    info = outbox["left/depth/camera_info"]
    lens = Lens(info["width"], info["height"], *info["k"][[0, 4, 2, 5]], tuple(info["d"]))
    depth = images.read_image(build(IMAGE, outbox["left/depth/image"]), "32FC1")
    assert np.isfinite(depth).mean() > 0.2
    np.testing.assert_allclose(depth / lens.rays()[..., 2], result.scene.range[0], rtol=1e-4)


@given(st.integers(0, 2**32 - 1))
def test_quaternions_are_x_y_z_w(seed):
    turn, transform = Rotation.random(random_state=seed), np.eye(4)
    transform[:3, :3] = turn.as_matrix()
    found = fields.pose(transform)["orientation"]
    assert abs(np.dot([found[axis] for axis in "xyzw"], turn.as_quat())) == pytest.approx(1)

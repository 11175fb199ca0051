"""A knocked rig is measured, reported and mended."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import probing, small
from scipy.spatial.transform import Rotation

from ego_pose_ros import load_rig
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.flex import FlexWatch, measure_flex
from ego_pose_ros.geometry.matches import CornerMatcher, Matches
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import invert, unit
from ego_pose_ros.geometry.virtual import camera_centres
from ego_pose_ros.messages.body import pose_messages
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.nodes.graph import NodeSpec
from ego_pose_ros.nodes.processes import running
from ego_pose_ros.pose.tracker import PoseTracker


def knocked(rig, degrees, side=1):
    poses = rig.helmet_from_camera.copy()
    poses[side, :3, :3] = (
        Rotation.from_rotvec(degrees, degrees=True).as_matrix() @ poses[side, :3, :3]
    )
    return Rig.from_stereo(*rig.lenses, invert(poses[1]) @ poses[0])


def matches(rng, degrees):
    """One frame of a room, through a right camera that has turned. A fifth of it is mismatched."""
    points = rng.uniform((-1, -3, -1.7), (3, 3, -0.8), (150, 3))
    rays = unit(points - camera_centres(0.12)[:, None])
    rays[1] = Rotation.from_rotvec(degrees, degrees=True).inv().apply(rays[1])
    rays[1, :30] += rng.normal(0, 0.03, (30, 3))
    return Matches(unit(rays + rng.normal(0, 5e-4, rays.shape)), np.full(150, 1e-3))


@settings(max_examples=15)
@given(degrees=st.tuples(*[st.floats(-0.7, 0.7)] * 3))
def test_every_axis_of_a_turn_is_found_among_outliers(degrees):
    rng = np.random.default_rng(0)
    flex = measure_flex([matches(rng, degrees) for _ in range(10)])
    np.testing.assert_allclose(flex.between, degrees, atol=0.02)
    assert flex.sigma.max() < 0.02
    if not 0.1 < np.linalg.norm(degrees) < 0.22:
        assert bool(flex.fault) == (np.linalg.norm(degrees) > 0.1)


def test_cameras_that_fire_apart_are_not_taken_for_flex():
    rng = np.random.default_rng(0)
    pitches = (0.25, 0.25, -0.6, 0.25, 0.9, 0.25, -0.3, 0.25)
    assert not measure_flex([matches(rng, (0, pitch, 0)) for pitch in pitches]).fault


def test_darkness_and_swapped_cameras_give_no_answer(rig, frames):
    match, black = CornerMatcher(rig), np.zeros_like(frames[0].left)
    assert measure_flex([match(black, black)] * 5) is None
    assert measure_flex([match(frame.right, frame.left) for frame in frames[::10]]) is None


@pytest.mark.parametrize("convergence", [0, 0.25])
def test_the_watch_sees_a_quarter_degree_and_passes_a_sound_rig(rig, frames, convergence):
    watch = FlexWatch(knocked(rig, (convergence, 0, 0)))
    for frame in frames * 4:
        watch.step(frame.left, frame.right)
    assert watch.flex.degrees == pytest.approx(convergence, abs=0.04)
    assert ("--refine" in watch.flex.fault) == bool(convergence)


@pytest.mark.parametrize(("degrees", "cam0"), [((0.3, -0.3, 0.3), "left"), ((-1.5, 1, 1), "right")])
def test_refine_mends_a_knock(cli, rig, short, degrees, cam0):
    stale = knocked(rig, degrees, side=cam0 == "left")
    text = format_rig(stale if cam0 == "left" else stale.exchanged())
    (short / "rig.yaml").write_text(text)
    cli("calibrate", short, "--refine", "--cam0", cam0, "--out", short / "new.yaml")
    mended = load_rig(short / "new.yaml", cam0=cam0)
    error = (mended.right_from_left @ invert(rig.right_from_left))[:3, :3]
    assert np.degrees(Rotation.from_matrix(error).magnitude()) < 0.04
    np.testing.assert_allclose(mended.helmet_from_camera, rig.helmet_from_camera, atol=0.005)
    assert (mended.lenses, mended.baseline) == (rig.lenses, pytest.approx(rig.baseline))
    assert (short / "rig.yaml").read_text() == text


def test_refine_refuses_swapped_cameras(refusal, short):
    assert "swapped" in refusal(
        "calibrate", short, "--refine", "--cam0", "right", "--out", short / "new.yaml"
    )
    assert not (short / "new.yaml").exists()


def test_the_mapping_node_reports_flex_with_the_remedy(rig, frames, tmp_path):
    (tmp_path / "rig.yaml").write_text(format_rig(knocked(rig, (0.4, 0.4, 0))))
    pose = PoseTracker(rig, threads=1).step(frames[0].left, frames[0].right, 0.0)
    pose.view.masks[:] = True  # so mapping has nothing to do, and the test is quick
    mapping = NodeSpec("mapping", {"calibration": str(tmp_path / "rig.yaml")})
    with probing() as probe, running([mapping]):
        probe.listen("scene_depth")
        probe.drive()
        for frame in frames * 10:
            if probe.said("mapping", "calibrate --refine"):
                break
            probe.stamp += 40_000_000
            probe.publish("body_view", pose_messages(Frames(), probe.stamp, pose)["body_view"])
            probe.send(probe.stamp, *small(frame))
            probe.wait(lambda: probe.latest("scene_depth") == probe.stamp, 0.5)
        assert probe.said("mapping", "calibrate --refine")
        assert float(probe.figures("mapping")["flex_degrees"]) == pytest.approx(0.57, abs=0.1)

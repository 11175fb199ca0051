import csv
import re
import tracemalloc
from dataclasses import replace

import av
import bvhio
import numpy as np
import pytest
from figures import drop, lose_map, lose_skeleton, pose_of, posed, walk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from trc import TRCData

from ego_pose_ros.exports.bvh import write_bvh
from ego_pose_ros.exports.movie import write_movie
from ego_pose_ros.exports.placement import place
from ego_pose_ros.exports.smoothing import smooth
from ego_pose_ros.exports.table import write_csv
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.exports.trc import write_trc
from ego_pose_ros.geometry.skeleton import BONES, JOINT, JOINT_NAMES
from ego_pose_ros.geometry.transforms import apply, invert, rigid
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.markers import skeleton_markers
from ego_pose_ros.recordings.columns import Result

UNLOCATED, EMPTY, MISSING = [0, 1], [10, 11, 12], [20, 21]


def in_map(result):
    return apply(result.map_from_helmet, result.positions)


def lengths(positions):
    return np.linalg.norm(positions[:, BONES[:, 0]] - positions[:, BONES[:, 1]], axis=-1)


@pytest.fixture
def gappy():
    result = walk()
    lose_map(result, UNLOCATED)
    lose_skeleton(result, EMPTY)
    return drop(result, MISSING)


def played(path):
    """By bvhio: the joints in metres with z up, and the gap joint's degrees."""
    root = bvhio.readAsHierarchy(str(path))
    joints = {joint.Name: joint for joint, _, _ in root.layout()}
    points = []
    for frame in range(root.getKeyframeRange()[1] + 1):
        root.loadPose(frame)
        points.append([list(joints[name].PositionWorld) for name in JOINT_NAMES])
    (gap,) = (j for j in bvhio.readAsBvh(str(path)).Root.Children if j.Name == "tracking_gap")
    gaps = np.degrees(2 * np.arcsin([pose.Rotation.x for pose in gap.Keyframes])).round()
    return np.array(points)[..., [2, 0, 1]] / 100, gaps


def test_bvh_plays_the_joints_in_the_map_and_flags_what_it_holds(gappy, tmp_path):
    write_bvh(tmp_path / "a.bvh", gappy)
    points, gaps = played(tmp_path / "a.bvh")
    assert bvhio.readAsBvh(str(tmp_path / "a.bvh")).FrameTime == pytest.approx(0.04)
    assert np.flatnonzero(gaps == 30).tolist() == UNLOCATED
    assert np.flatnonzero(gaps == 60).tolist() == EMPTY + MISSING
    np.testing.assert_allclose(points[gaps == 0], in_map(walk())[gaps == 0], atol=2e-4)
    np.testing.assert_allclose(points[EMPTY + MISSING], points[[9, 9, 9, 19, 19]], atol=1e-5)
    np.testing.assert_allclose(points[UNLOCATED, 0], points[[2, 2], 0], atol=1e-5)


def test_bvh_channels_go_on_past_a_half_turn_and_a_right_angle(tmp_path):
    write_bvh(tmp_path / "a.bvh", walk(60))
    hierarchy, _, motion = (tmp_path / "a.bvh").read_text().partition("Frame Time")
    channels = np.loadtxt(motion.splitlines()[1:]).reshape(60, -1, 3)
    knee = channels[:, 2 + re.findall(r"JOINT (\w+)", hierarchy).index("left_knee")]
    expected = np.outer(70 + 50 * np.sin(4 * np.arange(60) / 25), (0, 1, 0))
    np.testing.assert_allclose(knee, expected, atol=0.05)
    assert np.abs(np.diff(channels[:, 1], axis=0)).max() < 30


def test_bvh_of_a_real_body_without_mapping(truth, tmp_path):
    positions = truth["positions"][::5]
    write_bvh(tmp_path / "a.bvh", replace(walk(30, mapped=False), positions=positions))
    points, gaps = played(tmp_path / "a.bvh")
    assert not gaps.any()
    assert np.ptp(points[:, 0], axis=0).max() < 0.005
    across = points[:, JOINT["left_hip"]] - points[:, JOINT["right_hip"]]
    assert (across[:, 1] > 0.98 * np.linalg.norm(across, axis=1)).all()
    assert abs(np.median(points[..., 2].min(axis=1))) < 0.1
    found, true = (np.linalg.norm(p[:, None] - p[:, :, None], axis=-1) for p in (points, positions))
    np.testing.assert_allclose(found, true, atol=0.012)  # its hands are of unequal length


def test_trc_has_opensims_axes_and_nan_in_gaps(gappy, tmp_path):
    write_trc(tmp_path / "a.trc", gappy)
    file = TRCData()
    file.load(tmp_path / "a.trc")
    assert (file["Units"], file["DataRate"], file["NumFrames"]) == ("mm", 25, 38)
    assert file["Frame#"] == list(range(3, 41))
    np.testing.assert_allclose(file["Time"], np.arange(2, 40) / 25)
    x, y, z = 1000 * in_map(walk()).T
    expected = np.stack([x, z, -y], axis=-1)
    expected[:, EMPTY + MISSING] = np.nan
    np.testing.assert_allclose([file[name] for name in JOINT_NAMES], expected[:, 2:], atol=0.01)


def test_csv_has_every_frame_and_empty_cells_in_gaps(gappy, tmp_path):
    write_csv(tmp_path / "a.csv", gappy)
    rows, whole = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines())), walk()
    assert [float(row["time"]) for row in rows] == pytest.approx(np.arange(40) / 25)
    for frames, status in ((EMPTY, "no_wearer"), (MISSING, "dropped")):
        for row in np.take(rows, frames):
            assert row["status"] == status
            assert not any(row[key] for key in row if key.startswith(("left", "trunk", "head")))
    assert (rows[0]["helmet_x"], rows[0]["map_number"], rows[20]["stamp"]) == ("", "", "")
    last = {key: float(value) for key, value in rows[-1].items() if key != "status"}
    assert (last["stamp"], last["right_knee_flexion_deg"]) == pytest.approx((101.56, 30))
    assert (last["left_wrist_seen"], last["left_toe_seen"], last["head_sigma"]) == (1, 0, 0.05)
    turn = Rotation.from_quat([last[f"helmet_q{axis}"] for axis in "xyzw"])
    wrist, helmet = ([last[f"{name}_{a}"] for a in "xyz"] for name in ("left_wrist", "helmet"))
    expected = in_map(whole)[-1, JOINT["left_wrist"]]
    np.testing.assert_allclose(turn.apply(wrist) + helmet, expected, atol=1e-4)


def test_the_video_plays_in_real_time_with_no_body_in_gaps(gappy, tmp_path):
    write_movie(tmp_path / "a.mp4", gappy)
    with av.open(tmp_path / "a.mp4") as file:
        assert file.streams.video[0].average_rate == 25
        pictures = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    blue = np.array([((p[..., 2] > 200) & (p[..., 0] < 110)).sum() for p in pictures])
    assert (len(blue), np.flatnonzero(blue < 20).tolist()) == (40, EMPTY + MISSING)


@given(st.sampled_from([10, 25, 29.97, 120]), st.floats(0, 0.6), st.integers(0, 2**32 - 1))
def test_dropped_frames_are_found_at_any_rate(rate, loss, seed):
    rng = np.random.default_rng(seed)
    kept = np.flatnonzero(rng.random(300) >= loss)
    timeline = Timeline.of(1.8e9 + (kept + rng.uniform(-0.01, 0.01, len(kept))) / rate)
    np.testing.assert_array_equal(np.flatnonzero(timeline.rows != DROPPED), kept - kept[0])
    np.testing.assert_array_equal(timeline.every(timeline.period), timeline.rows)
    assert timeline.period == pytest.approx(1 / rate, rel=1e-3)


def test_jitter_drops_nothing_and_a_clock_that_is_set_drops_one_frame():
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, 500)
    assert Timeline.of((np.arange(500) + jitter) / 25).dropped == 0
    timeline = Timeline.of(np.array([0, 0.04, 0.08, 1.8e9, 1.8e9 + 0.04, 0, 0.04]))
    assert timeline.rows.tolist() == [0, 1, 2, DROPPED, 3, 4, DROPPED, 5, 6]
    np.testing.assert_allclose(timeline.times, np.arange(9) / 25, atol=1e-5)
    assert Timeline.of(np.array([3.0])).every(0.04).tolist() == [0]


def test_frames_that_live_mapping_skips_are_interpolated():
    result = walk()
    lose_map(result, np.arange(40) % 3 > 0)
    placement = place(result)
    assert not placement.held.any()
    np.testing.assert_allclose(placement.world_from_helmet, walk().map_from_helmet, atol=0.03)


def test_a_new_map_goes_on_where_the_wearer_was_and_an_old_one_is_returned_to():
    result, true = walk(), in_map(walk())
    elsewhere = rigid(Rotation.from_euler("z", 2).as_matrix(), (5, -3, 0))
    result.map_from_helmet[20:30] = elsewhere @ result.map_from_helmet[20:30]
    result.map_number[20:30] = 2
    lose_map(result, slice(17, 20))
    placement = place(result)
    points = apply(placement.world_from_helmet, result.positions)
    assert np.flatnonzero(placement.held).tolist() == [17, 18, 19]
    np.testing.assert_allclose(points[17:21, 0, :2], true[[16] * 4, 0, :2], atol=1e-5)
    np.testing.assert_allclose(points[20:30, :, 2], true[20:30, :, 2], atol=1e-5)
    np.testing.assert_allclose(points[30:], true[30:], atol=1e-5)


def noisy(result, metres=0.02):
    noise = np.random.default_rng(0).normal(0, metres, result.positions.shape)
    return replace(result, positions=(result.positions + noise).astype(np.float32))


def error(result, truth):
    return np.linalg.norm(result.positions - truth.positions, axis=-1)


@pytest.mark.parametrize("mapped", [True, False])
def test_smoothing_lessens_the_error_and_keeps_the_bones(mapped):
    true = walk(mapped=mapped)
    smoothed = smooth(noisy(true))
    assert error(smoothed, true).mean() < 0.6 * error(noisy(true), true).mean()
    assert np.ptp(lengths(smoothed.positions), axis=0).max() < 1e-5
    assert smooth(smoothed) is smoothed


def test_smoothing_takes_the_helmets_motion_out():
    stamps = np.arange(40)[:, None] / 25
    shaking = rigid(Rotation.from_euler("y", 0.15 * np.sin(15 * stamps)).as_matrix())
    still = apply(invert(shaking), posed(left_knee=(40, 0, 0))).astype(np.float32)
    true = replace(walk(), positions=still, map_from_helmet=shaking)
    with_map, without = (error(smooth(r), true).mean() for r in (true, true.without_mapping()))
    assert with_map < 0.001 < 0.003 < without


def test_smoothing_distrusts_a_large_sigma():
    true, result, wrist = walk(), walk(), JOINT["left_wrist"]
    result.positions[20, wrist, 1] += 0.3
    trusted = error(smooth(result), true)[20, wrist]
    result.sigma[20, wrist] = 0.2
    assert error(smooth(result), true)[20, wrist] < 0.2 * trusted


def test_smoothing_carries_nothing_across_a_gap(gappy):
    before = smooth(gappy).positions
    gappy.positions[13:20] += 0.5
    after = smooth(gappy).positions
    np.testing.assert_allclose(after[:13], before[:13], atol=1e-5)
    np.testing.assert_allclose(after[20:], before[20:], atol=1e-5)
    assert np.isnan(after[EMPTY]).all()


def test_the_next_wearer_keeps_their_own_bones():
    result = walk(100)
    lose_skeleton(result, slice(20, 80))
    result.positions[80:] *= 0.8
    found = lengths(smooth(result).positions)
    np.testing.assert_allclose(found[-1], 0.8 * found[0], atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_shortest_results(count, tmp_path):
    for write in (write_csv, write_trc, write_bvh):
        write(tmp_path / "a", smooth(walk(count)))
    np.testing.assert_allclose(played(tmp_path / "a")[0], in_map(walk(count)), atol=0.03)


def test_a_long_result_needs_little_more_memory_than_itself(tmp_path):
    def peak(repeats):
        columns = {k: np.concatenate([v] * repeats) for k, v in vars(walk()).items() if np.ndim(v)}
        result = Result(**columns | {"stamps": np.arange(40 * repeats) / 25})
        tracemalloc.start()
        smooth(result)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([used, sum(values.nbytes for values in columns.values())])

    used, size = peak(100) - peak(25)
    assert used < 2 * size


def test_markers_show_the_sides_what_is_inferred_and_sigma():
    result = walk(2)
    lose_skeleton(result, 1)
    markers = skeleton_markers(Frames(), 0, pose_of(result, 0))["markers"]
    assert len({marker["id"] for marker in markers}) == len(markers)

    def at(*names):
        centre = result.positions[0, [JOINT[name] for name in names]].mean(axis=0)
        places = {tuple(m["pose"].get("position", {}).values()): m for m in markers}
        return next(m for p, m in places.items() if p and np.allclose(p, centre, atol=1e-6))

    arm, other, shin = (
        at("left_elbow", "left_wrist"),
        at("right_elbow", "right_wrist"),
        at("left_knee", "left_ankle"),
    )
    assert arm["color"]["b"] > arm["color"]["r"] < other["color"]["r"] > other["color"]["b"]
    assert shin["color"]["b"] < 0.6 * arm["color"]["b"]
    along = Rotation.from_quat(list(shin["pose"]["orientation"].values())).apply((0, 0, 0.41))
    ends = result.positions[0, [JOINT["left_knee"], JOINT["left_ankle"]]]
    np.testing.assert_allclose(ends[0] + along, ends[1], atol=1e-5)
    assert at("left_wrist")["scale"]["x"] == pytest.approx(0.1)
    (clear,) = skeleton_markers(Frames(), 0, pose_of(result, 1))["markers"]
    assert clear["action"] == 3

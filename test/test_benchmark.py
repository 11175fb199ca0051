import json
import sys

import numpy as np
import pytest

from ego_pose_ros import PoseTracker
from ego_pose_ros.benchmarks.stock import reconstruct_window
from ego_pose_ros.nodes.meter import path_error


def test_the_shipped_recording_is_timed_and_scored(cli):
    (row,) = json.loads(cli("benchmark", "--parts", "mapping", "--json"))["mapping"].values()
    assert 0 < row["median_ms"] < row["p99_ms"]
    assert row["valid_percent"] >= 95
    assert row["path_mm"] < 15
    assert row["range_percent"] < 2.5


def test_stages_and_inputs_are_timed_also_where_mapping_is_not_installed(cli, short, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    for repeats in ("_INPUT_FRAMES", "_YARDSTICK_RUNS"):
        monkeypatch.setattr(f"ego_pose_ros.benchmarks.pose.{repeats}", 2)
    report = json.loads(cli("benchmark", short, "--json"))
    assert list(report) == ["pose", "inputs"]
    step, yardstick = report["pose"]["step"], report["pose"]["yardstick"]
    assert step["yardsticks"] == pytest.approx(step["median_ms"] / yardstick["median_ms"])
    assert len(report["inputs"]) == 3
    assert all(time > 0 for row in report["inputs"].values() for time in row.values())


def test_track_and_every_export_are_timed(cli, short):
    options = "--size", 256, "--minutes", 0.005, "--json"
    report = json.loads(cli("benchmark", short, "--parts", "track", "exports", *options))
    assert list(report["track"]) == ["no_mapping", "mapping"]
    assert set(report["exports"]) == {"smooth", ".npz", ".csv", ".mp4", ".trc", ".bvh"}
    assert all(v > 0 for table in report.values() for row in table.values() for v in row.values())


def test_accuracy_agrees_with_track_and_evaluate(cli, short, truth, tmp_path):
    rows = {key: truth[key][:16] for key in ("stamps", "positions", "map_from_helmet")}
    np.savez(short / "truth.npz", joint_names=truth["joint_names"], **rows)
    (row,) = json.loads(cli("benchmark", short, "--parts", "accuracy", "--json"))[
        "accuracy"
    ].values()
    cli("track", short, "--out", tmp_path / "r.npz")
    scores = json.loads(cli("evaluate", tmp_path / "r.npz", short, "--json"))
    wrists = [scores["joint_mpjpe_mm"][f"{side}_wrist"] for side in ("left", "right")]
    assert (row["mpjpe"], row["wrists"]) == pytest.approx(
        (scores["mpjpe_mm"], np.mean(wrists)), abs=0.5
    )


def test_mapping_is_timed_beside_a_truth_of_joints_alone(cli, short, truth):
    np.savez(short / "truth.npz", positions=truth["positions"][:16])
    assert "median_ms" in cli("benchmark", short, "--parts", "mapping")


def test_endurance_plays_to_and_fro(cli, short):
    lines = cli("benchmark", short, "--parts", "endurance", "--minutes", 0.04).splitlines()
    last = dict(zip(lines[0].split()[1:], map(float, lines[-1].split()[1:]), strict=True))
    assert (last["minutes"], last["valid_percent"]) == (pytest.approx(0.04, abs=0.01), 100)


def test_the_live_path_error_needs_no_count_of_frames(truth):
    loop = truth["map_from_helmet"][:, :3, 3]
    found = np.roll(np.tile(loop, (3, 1)), 7, axis=0) @ np.diag([-1, -1, 1]) + 5
    found[::9] = np.nan
    assert path_error(found, loop) < 0.01
    noise = np.random.default_rng(0).normal(0, 0.02 / 3**0.5, found.shape)
    assert path_error(found + noise, loop) == pytest.approx(20, rel=0.1)


def test_the_reference_really_reconstructs(rig, frames):
    tracker, window = PoseTracker(rig), frames[:24]
    views = [tracker.step(frame.left, frame.right, frame.stamp).view for frame in window]
    assert reconstruct_window(window, views, rig)[1] > 0.9

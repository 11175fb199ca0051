import json

import pytest

from ego_pose_ros import PoseTracker
from ego_pose_ros.benchmarks.stock import reconstruct_window


def test_the_shipped_recording_is_timed_and_scored(cli):
    (row,) = json.loads(cli("benchmark", "--json"))["mapping"].values()
    assert 0 < row["median_ms"] < row["p99_ms"]
    assert row["valid_percent"] >= 95
    assert row["path_mm"] < 15
    assert row["range_percent"] < 2.5


def test_endurance_plays_to_and_fro(cli, short):
    lines = cli("benchmark", short, "--minutes", 0.04).splitlines()
    last = dict(zip(lines[0].split()[1:], map(float, lines[-1].split()[2:]), strict=True))
    assert (last["minutes"], last["valid_percent"]) == (pytest.approx(0.04, abs=0.01), 100)


def test_the_reference_really_reconstructs(rig, frames):
    tracker, window = PoseTracker(rig), frames[:24]
    views = [tracker.step(frame.left, frame.right, frame.stamp).view for frame in window]
    assert reconstruct_window(window, views, rig)[1] > 0.9

import json

import cv2
import numpy as np
import pytest
import unrealego_trees as trees

from ego_pose_ros.evaluation.metrics import compare
from ego_pose_ros.evaluation.timeline import Timeline
from ego_pose_ros.files import write_arrays
from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.recordings import unrealego
from ego_pose_ros.recordings.results import JointTrack

JUMP = trees.MOTION.replace("023/Waltz", "001/Hop.v2")


def save(path, truth, count, offset=0.0):
    """The demo's first frames, moved forward by `offset` metres."""
    arrays = {key: truth[key][:count] for key in ("stamps", "positions", "map_from_helmet")}
    arrays["positions"] = arrays["positions"] + np.array([offset, 0, 0])
    write_arrays(path, arrays | {"joint_names": truth["joint_names"]})
    return arrays["positions"]


def test_the_table_and_the_floor_of_a_recording(tmp_path, truth, cli):
    # Lowered until the toes are 30 mm deep, along each frame's own vertical.
    floor = truth["map_from_helmet"][:, 2]
    heights = np.einsum("tjk,tk->tj", truth["positions"], floor[:, :3]) + floor[:, 3:]
    positions = truth["positions"].astype(float)
    positions[:, 20:] -= (heights[:, 20:, None] + 0.03) * floor[:, None, :3]
    write_arrays(tmp_path / "r.npz", truth | {"positions": positions})
    scores = json.loads(cli("evaluate", tmp_path / "r.npz", DEMO_RECORDING, "--json"))
    assert scores["foot_penetration_mm"] == pytest.approx(15, abs=1e-3)
    lines = cli("evaluate", tmp_path / "r.npz", DEMO_RECORDING).splitlines()
    assert lines[4] == "Coverage   100.0 % of 22 joints in 150 frames"
    rows = {line.split()[0]: line.split()[1:] for line in lines[6:] if line}
    assert rows["feet"][-1] == "15.0" and rows["arms"][::3] == ["0.0", "100.0", "-"]


@pytest.mark.parametrize("form", ["npz", "predictions"])
def test_a_split_is_scored_by_frame_and_by_category(tmp_path, truth, cli, refusal, form):
    data, out = tmp_path / "data", tmp_path / "data/out"
    for motion, count, offset in ((trees.MOTION, 2, 0.02), (JUMP, 6, 0.12)):
        folder = trees.write_set(data, truth, "2", count, motion=motion)
        if motion == JUMP:
            assert "no result for 1 of the 2" in refusal("evaluate", out, data / "test.txt")
        positions = save(
            (out if form == "npz" else tmp_path) / f"{motion}.npz", truth, count, offset
        )
        if form == "predictions":
            unrealego.write_predictions(out, unrealego.open_sequence(folder), positions)

    scores = json.loads(cli("evaluate", out, data / "test.txt", "--json"))
    assert [scores[key] for key in ("mpjpe_mm", "pck", "pck_150", "frames")] == pytest.approx(
        [95, 25, 100, 8], abs=1e-3
    )
    assert list(scores["joint_mpjpe_mm"]) == list(unrealego.BENCHMARK_JOINTS)
    assert scores["pelvis_relative"]["mpjpe_mm"] == pytest.approx(0, abs=1e-2)
    assert scores["foot_penetration_mm"] is not None
    by_category = {name: row["mpjpe_mm"] for name, row in scores["categories"].items()}
    assert by_category == pytest.approx({"001 jumping": 120, "023 dancing": 20}, abs=1e-3)
    assert json.loads(cli("evaluate", out, data, "--json"))["sequences"] == scores["sequences"]
    one = json.loads(cli("evaluate", out, folder, "--json"))
    assert one["sequences"] == {JUMP: scores["sequences"][JUMP]}


def test_labels_are_not_taken_for_a_result(tmp_path, truth, refusal):
    folder = trees.write_set(tmp_path, truth, "1", 1)
    assert "holds labels" in refusal("evaluate", folder, folder)


def test_a_folder_of_recordings_and_its_plot(tmp_path, truth, cli, refusal):
    for name, offset in (("walk/a", 0.01), ("walk/b", 0.03), ("sport", 0.08)):
        save(tmp_path / f"truths/{name}/truth.npz", truth, 4)
        save(tmp_path / f"results/{name}.npz", truth, 4, offset)
    (tmp_path / "results/walk/b.npz").rename(tmp_path / "results/b.npz")
    (tmp_path / "truths/walk/loop").symlink_to(tmp_path / "truths")
    command, plot = ("evaluate", tmp_path / "results", tmp_path / "truths"), tmp_path / "plot.png"
    scores = json.loads(cli(*command, "--json", "--plot", plot))
    by_category = {name: row["mpjpe_mm"] for name, row in scores["categories"].items()}
    assert by_category == pytest.approx({"sport": 80, "walk": 20})
    assert "12 frames of 3 sequences" in cli(*command, "--plot", plot)
    # A steady 40 mm is a level line at 1 / 1.05 of the axis.
    assert cv2.imread(str(plot))[65, 80:960].max() < 100

    cv2.imwrite(str(plot), np.zeros((420, 1000, 3), np.uint8))
    assert "not an earlier plot" in refusal(*command, "--plot", plot)
    assert ".png" in refusal(*command, "--plot", tmp_path / "plot.pdf")
    assert "holds no truth.npz" in refusal("evaluate", tmp_path / "truths", tmp_path / "results")


def test_curves_average_the_sequences_that_last_that_long(tmp_path):
    timeline = Timeline(tmp_path / "plot.png")
    for start, errors in ((0, [[10, 30]] * 2), (1.8e9, [[20, 50]] * 3)):
        points = np.array(errors)[..., None] * (0.001, 0, 0)
        names, stamps = ["neck", "left_toe"], start + np.arange(len(errors)) / 25
        timeline.add(compare(*(JointTrack(names, stamps, p) for p in (points, 0 * points))))
    seconds, values = timeline.curves()
    np.testing.assert_allclose(seconds, [0, 0.04, 0.08])
    np.testing.assert_allclose(values, [[15, 40, 27.5], [15, 40, 27.5], [20, 50, 35]])

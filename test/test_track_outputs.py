"""`track` with many inputs and outputs, as a converter, and when it is interrupted."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest
import unrealego_trees as trees
from figures import drop, lose_map, lose_skeleton, pose_of, walk

from ego_pose_ros.cli.main import main
from ego_pose_ros.messages.body import pose_messages
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.scene import scene_messages
from ego_pose_ros.recordings.bag_writer import BagWriter
from ego_pose_ros.recordings.results import read_result, write_result
from ego_pose_ros.records import SceneDepth

TEXTS = (".csv", ".trc", ".bvh")


def outs(stem, suffixes):
    return [word for suffix in suffixes for word in ("--out", f"{stem}{suffix}")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def saved(tmp_path):
    result = walk()
    lose_skeleton(result, 5)
    lose_map(result, [0, 7])
    write_result(tmp_path / "walk.npz", drop(result, [9, 10]))
    return tmp_path / "walk.npz"


def test_tracking_and_converting_give_the_same_files(cli, short, tmp_path):
    cli("track", short, *outs(tmp_path / "a/r", ("", ".npz", ".mp4", *TEXTS)))
    for source in ("r.npz", "r"):
        cli("track", tmp_path / "a" / source, *outs(tmp_path / "b/r", (".npz", *TEXTS)))
        for name in ("r.csv", "r.trc", "r.bvh"):
            first, second = ((tmp_path / f / name).read_text().replace(",", " ") for f in "ab")
            for a, b in zip(first.split(), second.split(), strict=True):
                assert a == b or float(a) == pytest.approx(float(b), abs=0.02)
    with av.open(tmp_path / "a/r.mp4") as file:
        assert [frame.width for frame in file.decode(video=0)] == [864] * 16


@pytest.mark.parametrize("topic", ["scene_depth", "/tf"])
def test_a_bag_of_skeletons_is_joined_with_what_mapping_gave(tmp_path, topic):
    result, path = walk(9), walk(9).map_from_helmet.astype(float)
    lose_skeleton(result, 2)
    result.map_from_helmet[5:, :2, 3] += 2
    result.map_number[5:] = 2
    lose_map(result, [0, 4, 7])
    with closing(BagWriter(tmp_path / "bag")) as bag:
        for row, stamp in enumerate((result.stamps * 1e9).round().astype(int).tolist()):
            bag.write(stamp, pose_messages(Frames(), stamp, pose_of(result, row)))
            if result.depth_valid[row]:
                scene = replace(
                    SceneDepth.invalid(0, ""),
                    map_number=int(result.map_number[row]),
                    map_from_helmet=result.map_from_helmet[row].astype(float),
                    odom_from_helmet=path[row],
                )
                bag.write(stamp + 10**8, {topic: scene_messages(Frames(), stamp, scene)[topic]})
    found = read_result(tmp_path / "bag")
    for key in ("stamps", "status", "positions", "sigma", "seen", "map_from_helmet", "map_number"):
        np.testing.assert_allclose(getattr(found, key), getattr(result, key), atol=1e-6)


def test_an_older_result_gains_angles_and_is_smoothed(cli, saved, tmp_path):
    newer = ("angles", "angle_names", "smoothed", "map_number", "floor")
    np.savez(tmp_path / "old.npz", **{k: v for k, v in np.load(saved).items() if k not in newer})
    printed = cli("track", tmp_path / "old.npz", "--smooth", "--out", tmp_path / "new.npz")
    assert "38 frames, 37 with a skeleton, 36 with valid depth, 2 dropped" in printed
    result = np.load(tmp_path / "new.npz")
    knee = result["angles"][:, result["angle_names"].tolist().index("right_knee_flexion")]
    np.testing.assert_allclose(np.degrees(np.delete(knee, 5)), 30, atol=3)
    assert np.isnan(knee[5]) and result["smoothed"]
    cli("track", saved, "--no-mapping", "--out", tmp_path / "new.npz")
    assert not np.load(tmp_path / "new.npz")["depth_valid"].any()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"format_version": "one"}, "not a number"),
        ({"sigma": np.zeros((38, 22))}, "no tracker gives"),
        ({"stamps": np.full(38, np.nan)}, "no tracker gives"),
        ({"positions": np.zeros((38, 22, 3))}, "no tracker gives"),
        ({"map_from_helmet": np.zeros((38, 4, 4))}, "no tracker gives"),
        ({"joint_names": ["head"] * 22}, "22 joints in order"),
        ({"positions": np.zeros((38, 16, 3))}, "positions of shape"),
        ({"status": np.array([{}] * 38)}, "plain arrays"),
        ({"positions": np.full((38, 22, 3), np.nan)}, "No frame has a skeleton"),
    ],
)
def test_a_result_that_cannot_be_converted(refusal, saved, tmp_path, change, words):
    np.savez(tmp_path / "bad.npz", **dict(np.load(saved)) | change)
    assert words in refusal("track", tmp_path / "bad.npz", "--out", tmp_path / "a.bvh")


def test_one_bad_input_does_not_lose_the_others(saved, tmp_path, capsys, caplog):
    (tmp_path / "bad.npz").write_text("damaged")
    (tmp_path / "take 2.v1.NPZ").write_bytes(saved.read_bytes())
    inputs = [saved, tmp_path / "bad.npz", tmp_path / "take 2.v1.NPZ"]
    assert main(["track", *map(str, inputs), "--out", f"{tmp_path}/out/{{name}}.csv"]) == 2
    printed = capsys.readouterr()
    assert "2 of 3 inputs done: 76 frames, 74 with a skeleton" in printed.out
    assert "bad.npz" in printed.err and "Cannot read" in caplog.text
    assert contents(tmp_path / "out").keys() == {"walk.csv", "take 2.v1.csv"}


def test_names_that_collide_are_refused_before_anything_is_written(refusal, saved, tmp_path):
    other, pattern = tmp_path / "b/WALK.npz", tmp_path / "{name}.csv"
    assert "Put {name}" in refusal("track", saved, other, "--out", tmp_path / "a.csv")
    assert "would both be written" in refusal("track", saved, other, "--out", pattern)
    assert "is an input too" in refusal("track", saved, "--smooth", "--out", saved)
    assert "one format" in refusal("track", saved, "--out", pattern, "--out", tmp_path / "a.CSV")
    assert "Cannot write .fbx" in refusal("track", saved, "--out", tmp_path / "a.fbx")
    assert "NAME.ply" in refusal("track", saved, "--out", pattern, "--mesh", tmp_path / "a.obj")
    assert "Drop --smooth" in refusal("track", saved, "--smooth", "--out", tmp_path / "bag")
    assert "no camera images" in refusal("track", saved, "--out", tmp_path / "bag")
    assert "nothing to write" in refusal("track", saved)
    assert list(tmp_path.iterdir()) == [saved]


@pytest.mark.parametrize("suffix", [*TEXTS, ".mp4"])
def test_a_strangers_file_is_not_replaced(refusal, saved, tmp_path, suffix):
    (theirs := tmp_path / f"a{suffix}").write_text("HIERARCHY\nROOT Hips\n")
    assert "exists" in refusal("track", saved, "--out", theirs)
    assert theirs.read_text() == "HIERARCHY\nROOT Hips\n"


def test_a_full_disk_leaves_earlier_files_whole(cli, saved, tmp_path):
    cli("track", saved, *outs(tmp_path / "out/r", (".npz", *TEXTS)))
    before = contents(tmp_path / "out")
    program = """
import resource, sys
from ego_pose_ros.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
print([main(["track", sys.argv[1], "--smooth", "--out", out]) for out in sys.argv[2:]])
"""
    paths = [tmp_path / f"out/r{suffix}" for suffix in (".npz", ".mp4", *TEXTS)]
    command = [sys.executable, "-B", "-c", program, saved, *paths]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("[2, 2, 2, 2, 2]\n")
    assert done.stderr.count("free space") == 5
    assert contents(tmp_path / "out") == before
    assert len(list((tmp_path / "out").iterdir())) == len(before)


def test_a_killed_run_leaves_earlier_files_whole(cli, saved, tmp_path):
    folder = tmp_path / "out"
    cli("track", saved, "--out", folder / "r.csv")
    before, result = contents(folder), walk(2)
    # Long pauses make a small result into a large table.
    columns = {k: np.concatenate([v] * 200) for k, v in vars(result).items() if np.ndim(v)}
    columns["stamps"] = np.cumsum(np.resize([0.04, 0.04, 50], 400))
    write_result(tmp_path / "long.npz", replace(result, **columns))
    command = [sys.executable, "-m", "ego_pose_ros", "track", tmp_path / "long.npz"]
    with subprocess.Popen([*command, "--out", folder / "r.csv"]) as process:
        while process.poll() is None and not any(folder.glob(".partial-*/r.csv")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert contents(folder) == before
    cli("track", saved, "--out", folder / "r.csv")


def test_a_split_file_into_the_benchmarks_predictions(cli, refusal, tmp_path, truth, rig, frames):
    trees.write_set(tmp_path, truth, "2", 3, (rig, frames), 256)
    arguments = [trees.split_file(tmp_path, "2"), "--no-mapping", "--predictions", tmp_path / "p"]
    cli("track", *arguments, "--out", tmp_path / "r/{name}.npz")
    assert (tmp_path / f"r/{trees.MOTION}.npz").exists()
    path = tmp_path / "p/UnrealEgoData2_test_pose" / trees.MOTION / "json/frame_2.json"
    labels = trees.label(truth, 2, "2")["joints"]
    errors = [
        np.subtract(p, labels[k]["device_pts3d"]) for k, p in json.loads(path.read_text()).items()
    ]
    assert np.linalg.norm(errors, axis=1).mean() < 15
    assert "is not empty" in refusal("track", *arguments)

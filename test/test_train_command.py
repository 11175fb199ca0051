"""The training loop and whole runs of `ego-pose train`."""

import csv
import json
import os
import time

import numpy as np
import pytest
import torch
import unrealego_trees as trees

from ego_pose_ros import PoseTracker
from ego_pose_ros.training.loop import Computer, Schedule, TimeUpError, fit


class Doubling(torch.utils.data.Dataset):
    """Notes each example that a process asks for."""

    def __init__(self, folder):
        self.folder = folder

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index >= len(self):
            with (self.folder / f"{os.getpid()}.txt").open("a") as file:
                print(index, file=file)
        return {"x": np.random.default_rng(index).standard_normal(16, np.float32)}


def doubling_loss(network, batch):
    return {"loss": (network(batch["x"]) - 2 * batch["x"]).square().mean()}


def learn(folder, computer):
    network, data = torch.nn.Linear(16, 16), Doubling(folder)
    fit(network, doubling_loss, Schedule(300, 8, 0.05, 0), (data, data), folder, computer)
    np.testing.assert_allclose(network.weight.detach(), 2 * np.eye(16), atol=0.05)
    return [set(path.read_text().split()) for path in folder.glob("*.txt")]


def test_a_stage_stops_at_its_deadline_then_resumes_and_learns(tmp_path):
    with pytest.raises(TimeUpError):
        learn(tmp_path, Computer(deadline=time.monotonic()))
    (examples,) = learn(tmp_path, Computer())
    assert 300 * 8 <= len(examples) <= 302 * 8  # Lightning reads a batch ahead


def test_two_processes_share_the_work(tmp_path):
    first, second = learn(tmp_path, Computer(devices=2))
    assert min(len(first), len(second)) >= 300 * 8 and not first & second


def test_fine_tuning_gives_a_model_that_tracks(shared, cli, refusal, tmp_path, rig, frames, truth):
    clips, run = tmp_path / "clips", tmp_path / "run"
    cli("simulate", shared / "assets", "--clips", 1, "--unusual", "--stills", "--out", clips)
    assert "without --stills" in refusal("train", clips, "--validation", clips, "--out", run)
    cli("simulate", shared / "assets", "--clips", 2, "--out", clips)
    cli("simulate", shared / "assets", "--motions", 1, "--out", clips)
    steps = ["--detector-steps", 1, "--prior-steps", 1, "--lifter-steps", 1, "--workers", 0]
    command = ["train", clips, "--validation", clips, "--out", run, "--start", "default", *steps]
    cli(*command)
    positions = PoseTracker(rig, run / "model").step(frames[0].left, frames[0].right, 0).positions
    assert np.linalg.norm(positions - truth["positions"][0], axis=-1).mean() < 0.15
    assert json.loads((run / "model/model.json").read_text())["training"]["clips"] == 1
    assert len(np.load(next(run.glob("lifters*/detections_train*/worn.npy")))) == 2
    assert "already holds a finished model" in refusal(*command)
    assert "mobilenet detector" in refusal(
        *command, "--out", tmp_path, "--detector", "stereo_resnet"
    )


def test_lifters_are_compared_on_an_unrealego_split(cli, tmp_path, rig, frames, truth):
    trees.write_set(tmp_path, truth, "2", 3, pictures=(rig, frames), size=256)
    split, run = trees.split_file(tmp_path, "2"), tmp_path / "run"
    names = ["jswap,layers=1,depth=false", "autoencoder_narrow,frames=3,depth=true"]
    budget = ["--lifter-steps", 2, "--lifter-batch", 4, "--workers", 0]
    cli(
        "train",
        split,
        "--validation",
        split,
        "--out",
        run,
        "--detector",
        "default",
        "--model",
        *names,
        *budget,
    )
    rows = list(csv.DictReader((run / "comparison.csv").read_text().splitlines()))
    assert [(row["lifter"], row["windows"]) for row in rows] == [(name, "8") for name in names]
    for row in rows:
        model = run / "models" / row["lifter"]
        scores = json.loads((model / "model.json").read_text())["validation"]
        assert float(row["mpjpe_mm"]) == scores["mpjpe_mm"] < 500
        pose = PoseTracker(rig, model).step(frames[0].left, frames[0].right, 0)
        assert np.isfinite(pose.positions).all() and not pose.used_depth

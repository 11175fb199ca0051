"""The papers' shipped models, by name."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ego_pose_ros import InputError, PoseTracker
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.pose.model import Model
from ego_pose_ros.pose.window import Window
from ego_pose_ros.records import SceneDepth
from ego_pose_ros.training.designs import choose
from ego_pose_ros.training.weights import load_weights


@pytest.mark.parametrize(
    ("name", "bound"),
    [("stereo_video", 0.11), ("jswap", 0.11), ("autoencoder", 0.13), ("autoencoder_video", 0.15)],
)
def test_each_tracks_on_two_cameras_and_on_one(name, bound, rig, frames, truth):
    tracker = PoseTracker(rig, name, threads=1)
    poses = [tracker.step(frame.left, frame.right, frame.stamp) for frame in frames[:30:3]]
    errors = np.linalg.norm([p.positions for p in poses] - truth["positions"][:30:3], axis=-1)
    assert errors.mean() < bound and (errors < 2 * poses[-1].sigma).mean() > 0.9
    alone = tracker.step(frames[30].left, 0 * frames[30].right, frames[30].stamp)
    assert np.linalg.norm(alone.positions - truth["positions"][30], axis=-1).mean() < 0.2


def test_an_unknown_name_lists_the_shipped_ones(rig):
    with pytest.raises(InputError, match="default, jswap, stereo_video_narrow"):
        PoseTracker(rig, "stereo")


def test_streaming_equals_the_papers_window(rig, frames):
    """Frames t - 12 to t, three apart, with frame 0 before the start, and depth on even frames."""
    model, tracker = Model("stereo_video", 1), PoseTracker(rig, threads=1)
    lifter = choose(["stereo_video_narrow"])[0].build(Detector).eval()
    load_weights("lifter", lifter, model.folder)
    window, found = Window(rig.baseline, model.frames, heatmaps=True), []
    for t, frame in enumerate(frames[:17]):
        found.append(model.detect(tracker.virtual_views(frame.left, frame.right)))
        window.add_frame(frame.stamp, found[t])
        chosen = np.maximum(np.arange(t - 12, t + 1, 3), 0)
        whole = (
            np.array([found[i].heatmaps for i in chosen]),
            np.array([found[i].features for i in chosen]),
            np.ones((5, 2, 16, 16), np.float32) * np.float32(1 + chosen / 10)[:, None, None, None],
            (chosen % 2 == 0) & (chosen < t),
        )
        streamed = window.lifter_input()
        with torch.no_grad():
            expected = lifter(*(torch.from_numpy(part)[None] for part in whole))[0][0].numpy()
            same = lifter(*(torch.from_numpy(getattr(streamed, key)) for key in lifter.inputs))
        np.testing.assert_allclose(same[0][0], expected, atol=1e-5)
        assert np.abs(model.lift(streamed)[0] - expected).mean() < 4e-3  # it is int8
        if t % 2 == 0:
            blank = SceneDepth.invalid(frame.stamp, "")
            level = {"floor": np.array([0, 0, 1, 1.5]), "odom_from_helmet": np.eye(4)}
            ranges = np.full(blank.range.shape, 1 + t / 10)
            window.add_scene(replace(blank, range=ranges, twist=np.zeros(6), **level))

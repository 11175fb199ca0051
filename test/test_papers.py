"""The papers' networks and losses, against their equations."""

import math

import numpy as np
import pytest
import torch

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.aim import Aimed
from ego_pose_ros.geometry.skeleton import BONES
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.networks.stereo_resnet import StereoResNet
from ego_pose_ros.training import paper_losses
from ego_pose_ros.training.designs import DETECTORS, LIFTERS, choose


def build(name):
    torch.manual_seed(0)
    return choose([name])[0].build(Detector)


def batch(frames=5, count=3):
    torch.manual_seed(1)
    return {
        "heatmaps": torch.rand(count, frames, 2, 22, 24, 24),
        "features": torch.rand(count, frames, 2, 128),
        "scene_range": 1 + torch.rand(count, frames, 2, 16, 16),
        "depth_valid": (torch.arange(frames) % 2 == 0).expand(count, -1),
        "stereo_range": 1 + torch.rand(count, 2, 24, 24),
        "positions": torch.randn(count, frames, 22, 3),
    }


def poses(lifter, data):
    return lifter.poses(*(data[name] for name in lifter.inputs))


@pytest.mark.parametrize("masking", [True, False])
def test_masked_depth_has_no_effect_on_output_or_gradient(masking):
    def outcome(change):
        lifter, data = build(f"stereo_video_narrow,layers=2,padding_mask={masking}"), batch()
        data["scene_range"][:, change] += 3
        paper_losses.stereo_video_loss(lifter, data)["loss"].backward()
        gradient = torch.cat([weight.grad.flatten() for weight in lifter.parameters()])
        return poses(lifter, data).detach(), gradient, lifter.places.grad[90:].view(2, 5, -1)

    plain, masked, unmasked = outcome([]), outcome([1, 3]), outcome([2])
    for part in range(2):
        assert torch.equal(plain[part], masked[part]) == masking
        assert not torch.equal(plain[part], unmasked[part])
    assert plain[2].abs().sum((0, 2)).gt(0).tolist() == [True, not masking] * 2 + [True]


@pytest.mark.parametrize(
    ("name", "switch", "key"),
    [
        ("stereo_video_narrow,layers=1", "query_adaptation=false", "features"),
        ("stereo_video_narrow,layers=1", "depth=false", "scene_range"),
        ("jswap", "depth=false", "stereo_range"),
        ("autoencoder_video_narrow,depth=true", "depth=false", "scene_range"),
    ],
)
def test_an_ablation_removes_its_input(name, switch, key):
    for lifter, used in ((build(name).eval(), True), (build(f"{name},{switch}").eval(), False)):
        data = batch(lifter.frames)
        same = torch.equal(poses(lifter, data), poses(lifter, data | {key: data[key] / 2}))
        assert same != used


@pytest.mark.parametrize("name", ["all", "stereo_video,frames=7,past_queries=false,layers=1"])
def test_every_weight_of_every_design_learns(name):
    for design in choose([name]):
        if design.kind != "default":
            lifter = design.build(Detector)
            LIFTERS[design.kind].loss(lifter, batch(lifter.frames, 2))["loss"].backward()
            idle = [
                key for key, w in lifter.named_parameters() if w.requires_grad and w.grad is None
            ]
            assert not idle, design.name


def by_hand(found, true):
    """Equations 9 to 11 in centimetres, for one frame of a batch."""
    mpjpe = cosine = 0
    for a, b in zip(100 * found.numpy(), 100 * true.numpy(), strict=True):
        mpjpe += sum(math.dist(p, q) for p, q in zip(a, b, strict=True)) / len(a) / len(found)
        for parent, child in BONES:
            u, v = a[child] - a[parent], b[child] - b[parent]
            cosine -= u @ v / math.hypot(*u) / math.hypot(*v) / len(found)
    return 0.1 * (mpjpe + 0.01 * cosine)


def test_the_loss_is_equations_8_to_11():
    true = batch()["positions"]
    assert paper_losses.pose_loss(true + torch.tensor([0.03, 0, 0.04]), true) == pytest.approx(
        0.1 * (5 - 0.01 * 21)
    )
    found = true + torch.randn(true.shape) * torch.arange(1, 6).view(5, 1, 1) / 5
    *past, last = (by_hand(found[:, t], true[:, t]) for t in range(5))
    assert paper_losses.sequence_loss(found, true) == pytest.approx(last + sum(past) / 4, 1e-5)
    assert paper_losses.sequence_loss(found, true, past=False) == pytest.approx(last, 1e-5)
    assert paper_losses.sequence_loss(found[:, -1:], true) == pytest.approx(last, 1e-5)


def test_pooling_weighs_each_joint_and_only_its_weights_learn():
    lifter, embeddings = build("jswap"), torch.ones(1, 22, 96)
    lifter.joint_weights.data[:, 0] = torch.arange(22)
    assert lifter.pool(embeddings)[0, :, 0].tolist() == [*range(22), 10.5]
    assert lifter.joint_weights.requires_grad
    assert not build("jswap,pooling=false").joint_weights.requires_grad


def test_the_papers_schedule_holds_for_five_epochs_and_falls_for_five():
    schedule = LIFTERS["stereo_video"].schedule(paper=True, examples=3200, steps=None)
    assert (schedule.steps, schedule.batch_size, schedule.rate) == (1000, 32, 2e-4)
    assert [schedule.factor(step) for step in (0, 500, 750, 1000)] == [1, 1, 0.5, 0]
    assert not schedule.muon


def test_a_target_heatmap_has_peak_one_and_sigma_one():
    heatmap = paper_losses.gaussians(torch.tensor([10.5, 40.5]) / 32 - 1, 64)
    np.testing.assert_allclose(255 * heatmap[40, 10:14], [255, 154.7, 34.5, 2.8], atol=0.1)


def pair_batch(size):
    return {
        "views": torch.randint(255, (2, 2, size, size, 3), dtype=torch.uint8),
        "coordinates": torch.rand(2, 2, 22, 2) - 0.5,
        "seen": torch.ones(2, 2, 22),
        "mask": torch.ones(2, 2, size // 4, size // 4),
        "mask_weight": torch.ones(2, 2),
        "worn": torch.ones(2, 2),
    }


def test_the_third_stage_reaches_the_detector_through_the_heatmaps():
    networks = torch.nn.ModuleDict({"detector": Detector(False), "lifter": build("jswap")})
    aimed = Aimed(np.eye(3))
    maps = {"rays": aimed.rays, "blobs": aimed.blobs()}
    data = {key: torch.from_numpy(one).expand(2, 2, *one.shape) for key, one in maps.items()}
    figures = paper_losses.end_to_end_loss(networks, batch(1, 2) | pair_batch(192) | data)
    figures["mpjpe_mm"].backward()
    assert networks["detector"].maps.weight.grad[: 4 * 22].abs().sum() > 0


def test_the_stereo_resnet_has_the_papers_size_and_reads_its_heatmaps(monkeypatch):
    detector, data = StereoResNet(imagenet=False), pair_batch(256)
    assert sum(weight.numel() for weight in detector.parameters()) == pytest.approx(35.6e6, 0.01)
    true = paper_losses.gaussians(data["coordinates"], 64)
    maps = torch.cat([true, torch.full((2, 2, 1, 64, 64), 30.0)], 2)
    monkeypatch.setattr(detector.network, "forward", lambda _: (maps, torch.ones(2, 2, 512, 8, 8)))
    figures = DETECTORS["stereo_resnet"].loss(detector, data)
    assert figures["loss"] < 1e-9 and figures["all_px"] < 0.4


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hourglass", "no lifter 'hourglass'"),
        ("jswap,rgbd=true", "no setting 'rgbd'"),
        ("jswap,depth=perhaps", "no value for depth"),
        ("stereo_video,frames=9", "up to 8"),
        ("jswap,width=-4", "no value for width"),
        ("jswap,width=50", "Cannot build"),
    ],
)
def test_a_bad_design_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        build(name)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_pose_ros.geometry.skeleton import BONES, JOINT
from ego_pose_ros.pose.wearer import Wearer

SIGMA = np.full(22, 0.02)


def lengths(positions):
    return np.linalg.norm(positions[..., BONES[:, 0], :] - positions[..., BONES[:, 1], :], axis=-1)


def follow(estimates, sigma=SIGMA):
    wearer = Wearer()
    return wearer, np.array([wearer.step(p, sigma, i / 25) for i, p in enumerate(estimates)])


@given(seed=st.integers(0, 2**32 - 1))
def test_every_frame_has_the_learnt_bones(truth, seed):
    rng = np.random.default_rng(seed)
    noisy = truth["positions"][:3] + rng.normal(0, 0.1, (3, 22, 3))
    wearer, fitted = follow(noisy, rng.uniform(0.003, 0.4, 22))
    np.testing.assert_allclose(lengths(fitted[-1]), wearer.bone_lengths, atol=1e-9)


def test_bones_are_learnt_and_jitter_and_error_fall(truth):
    true = truth["positions"]
    noisy = true + np.random.default_rng(0).normal(0, 0.01, true.shape)
    wearer, fitted = follow(noisy)
    np.testing.assert_allclose(wearer.bone_lengths, lengths(true).mean(axis=0), atol=0.012)
    assert np.ptp(lengths(fitted[100:]), axis=0).max() < 0.003
    for order, gain in ((0, 0.9), (2, 0.65)):
        after, before = (np.abs(np.diff(p - true, order, axis=0)).mean() for p in (fitted, noisy))
        assert after < gain * before


def test_a_steady_movement_is_followed_without_lag(truth):
    moving = truth["positions"][0] + np.arange(25)[:, None, None] * (0.04, 0, 0)
    offset = follow(moving[:1])[1][0] - moving[0]
    np.testing.assert_allclose(follow(moving)[1][-1] - moving[-1], offset, atol=1e-4)


def test_an_uncertain_joint_gives_way_to_a_sure_one(truth):
    elbow, wrist = JOINT["left_elbow"], JOINT["left_wrist"]
    wearer, pose = follow([truth["positions"][0]] * 99)[0], truth["positions"][0].copy()
    pose[elbow] += 0.2 * (pose[elbow] - pose[wrist])
    fitted = wearer.step(pose, np.where(np.arange(22) == elbow, 0.2, 0.01), 99.0)
    assert fitted[wrist] == pytest.approx(pose[wrist], abs=0.01)

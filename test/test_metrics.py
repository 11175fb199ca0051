from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError
from ego_pose_ros.evaluation.metrics import evaluate, procrustes
from ego_pose_ros.recordings.results import JointTrack

TRUTH = JointTrack(
    list("abcde"), np.arange(10) / 25, np.random.default_rng(0).normal(0, 0.3, (10, 5, 3))
)


def test_a_known_offset():
    scores = evaluate(
        replace(TRUTH, positions=TRUTH.positions + np.array([0.0, 0.0, 0.072])), TRUTH
    )
    assert (scores.mpjpe_mm, scores.pa_mpjpe_mm) == pytest.approx((72, 0), abs=1e-6)
    assert (scores.pck, scores.auc, scores.coverage) == pytest.approx((100, 100 * 16 / 31, 1))


def test_missing_joints_and_frames_count_as_half_a_metre():
    positions = TRUTH.positions.copy()
    positions[0, 0] = np.nan
    kept = np.arange(10) != 4
    scores = evaluate(JointTrack(TRUTH.joint_names, TRUTH.stamps[kept], positions[kept]), TRUTH)
    assert (scores.mpjpe_mm, scores.pa_mpjpe_mm, scores.coverage) == pytest.approx((60, 60, 0.88))


def test_joints_go_by_name_and_another_clock_by_its_start():
    result = JointTrack(["e", "b", "other"], TRUTH.stamps + 1.8e9, TRUTH.positions[:, [4, 1, 0]])
    assert evaluate(result, TRUTH).joint_mpjpe_mm == {"b": 0, "e": 0}
    with pytest.raises(InputError, match="share no joint"):
        evaluate(replace(result, joint_names=list("xyz")), TRUTH)


def test_a_result_that_starts_late_on_the_same_clock_is_not_shifted():
    assert (
        evaluate(
            JointTrack(TRUTH.joint_names, TRUTH.stamps[2:], TRUTH.positions[2:]), TRUTH
        ).mpjpe_mm
        == 100
    )


@given(st.integers(0, 2**32 - 1))
def test_procrustes_agrees_with_scipy(seed):
    points, targets = np.random.default_rng(seed).normal(size=(2, 8, 3))
    a, b = points - points.mean(axis=0), targets - targets.mean(axis=0)
    turned = Rotation.align_vectors(b, a)[0].apply(a)
    expected = turned * (turned * b).sum() / (a * a).sum() + targets.mean(axis=0)
    np.testing.assert_allclose(
        procrustes(points[None], targets[None], np.ones((1, 8), bool))[0], expected, atol=1e-8
    )

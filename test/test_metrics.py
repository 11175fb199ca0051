from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError
from ego_pose_ros.evaluation.metrics import Tally, compare, procrustes
from ego_pose_ros.recordings.results import JointTrack

TRUTH = JointTrack(
    list("abcde"), np.arange(10) / 25, np.random.default_rng(0).normal(0, 0.3, (10, 5, 3))
)


def evaluate(result, truth):
    return Tally().add(compare(result, truth)).scores()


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


def _pose(**joints):
    """One frame, from millimetres."""
    return JointTrack(list(joints), np.zeros(1), np.array([list(joints.values())]) / 1000)


STANDING = _pose(
    head=(0, 0, 0),
    left_hip=(0, 100, -700),
    right_hip=(0, -100, -700),
    left_toe=(0, 100, -1590),
    right_toe=(0, -100, -1590),
)


def test_every_figure_of_a_frame_worked_out_on_paper():
    result = _pose(
        head=(0, 0, 0),
        left_hip=(0, 100, -732),
        right_hip=(0, -100, -732),
        left_toe=(0, 100, -1712),
        right_toe=(0, -100, -1418),
    )
    tally = Tally().add(compare(result, STANDING, floor=np.array([[0, 0, 1, 1.6]])))
    # Errors 0, 32, 32, 122 and 172 meet 31, 24, 24, 6 and 0 of the 31 thresholds.
    scores = tally.scores()
    assert (scores.mpjpe_mm, scores.pck, scores.pck_150, scores.auc) == pytest.approx(
        (71.6, 60, 80, 100 * 85 / 155)
    )
    # From between the hips, they are 32, 0, 0, 90 and 204.
    relative = scores.pelvis_relative
    assert (relative.mpjpe_mm, relative.pck, relative.pck_150) == pytest.approx((65.2, 80, 80))
    # One toe is 112 mm deep. The other's height does not make up for it.
    assert scores.foot_penetration_mm == pytest.approx(56)
    assert {name: group.mpjpe_mm for name, group in tally.group_scores().items()} == pytest.approx(
        {"upper_body": 0, "lower_body": 89.5, "feet": 147, "trunk": 64 / 3, "legs": 147}
    )


def test_thresholds_are_inclusive():
    truth = _pose(a=(0, 0, 0), b=(0, 0, 0), c=(0, 0, 0))
    scores = evaluate(_pose(a=(0, 0, 0), b=(100, 0, 0), c=(0, 150, 0)), truth)
    assert (scores.pck, scores.pck_150, scores.auc) == pytest.approx((200 / 3, 100, 100 * 43 / 93))
    assert scores.pelvis_relative is None and scores.foot_penetration_mm is None


def test_the_pelvis_is_the_root_without_being_scored_and_cannot_be_left_out():
    truth = _pose(pelvis=(0, 0, -700), head=(0, 0, 0))
    for pelvis, expected in (((30, 40, -700), 50), ((np.nan, 0, 0), 500)):
        errors = compare(_pose(pelvis=pelvis, head=(0, 0, 0)), truth, scored=["head"])
        assert (errors.plain.item(), errors.pelvis_relative.item()) == pytest.approx((0, expected))


@given(st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_a_tally_of_parts_equals_the_whole(seed, cut):
    rng = np.random.default_rng(seed)
    found, true = TRUTH.positions + rng.normal(0, 0.05, (2, 10, 5, 3))
    found[rng.random((10, 5)) < 0.1] = true[1:-1][rng.random((8, 5)) < 0.1] = np.nan
    tally = Tally()
    for part in (slice(cut), slice(cut, None)):
        tally.add(
            compare(
                *(JointTrack(list("abcde"), TRUTH.stamps[part], p[part]) for p in (found, true))
            )
        )
    errors = np.nan_to_num(1000 * np.linalg.norm(found - true, axis=-1), nan=500)
    errors, scores = errors[np.isfinite(true[..., 0])], tally.scores()
    auc = np.mean([100 * (errors <= limit).mean() for limit in range(0, 151, 5)])
    assert (scores.mpjpe_mm, scores.pck, scores.auc) == pytest.approx(
        (errors.mean(), 100 * (errors <= 100).mean(), auc)
    )

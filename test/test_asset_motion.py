"""Reading BVH captures, and carrying them over to one skeleton."""

from contextlib import suppress

import numpy as np
import pytest
from captures import (
    BONES,
    NAMINGS,
    SAME_AXES,
    STANDING,
    Z_UP_FROM_Y_UP,
    about,
    bvh,
    posed,
    posed_generic,
    save,
    skeleton,
    travel,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.sources.bvh import parse_bvh
from ego_pose_ros.sources.motions import write_motions
from ego_pose_ros.sources.retargeting import NAMES, to_generic

seeds = st.integers(0, 2**32 - 1)
orders = st.permutations("XYZ").map("".join)


def test_channels_apply_in_the_order_written():
    capture = parse_bvh(
        "HIERARCHY ROOT my hips{ OFFSET 7 8 9 CHANNELS 3 Zrotation Yposition Xrotation "
        "End Site { OFFSET 0 1 0 } } MOTION Frames: 1 Frame Time: .04 90 2 90"
    )
    assert capture.names == ["my hips"]
    assert capture.translations.tolist() == [[[7, 2, 9]]]
    # x is the inner rotation: it takes y to z, which the outer one leaves alone.
    assert Rotation.from_quat(capture.quaternions[0, 0]).apply((0, 1, 0)) == pytest.approx(
        [0, 0, 1]
    )


@given(seeds, orders, st.sampled_from(["\n", "\r\n", " \t\n\n"]), st.booleans())
def test_the_parser_returns_what_was_written(seed, order, newline, shout):
    rng, joints = np.random.default_rng(seed), skeleton()
    turns = {role: Rotation.from_quat(rng.normal(size=(2, 4))) for role in joints}
    path = rng.normal(size=(2, 3))
    text = bvh(joints, path, turns, order=order).replace("\n", newline)
    capture = parse_bvh(text.upper() if shout else text)
    names = [name.upper() for name in capture.names]
    assert capture.translations[:, 0] == pytest.approx(path * 100, abs=1e-5)
    for role, (name, parent, offset) in joints.items():
        index = names.index(name.upper())
        assert capture.parents[index] == (names.index(joints[parent][0].upper()) if parent else -1)
        assert capture.offsets[index] == pytest.approx(np.multiply(offset, 100))
        error = Rotation.from_quat(capture.quaternions[:, index]) * turns[role].inv()
        assert error.magnitude().max() < 1e-6


@given(seeds)
def test_a_damaged_file_is_refused_or_gives_finite_motion(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        words = STANDING.split()
        spare = ["", "{", "}", "nan", "-1", "0", "1e99", "JOINT", "End", "Head", rng.choice(words)]
        for index in rng.integers(len(words), size=rng.integers(1, 3)):
            words[index] = rng.choice(spare)
        with suppress(InputError):
            assert all(np.isfinite(part).all() for part in to_generic(parse_bvh(" ".join(words))))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("MOTION", "", "lacks MOTION"),
        ("Frames: 2", "Frames: 3", "120 values for 3 frames of 60 channels"),
        ("0.040000", "25", "Frame Time is 25"),
        ("0.040000", "0,04", "bad number"),
        ("300.000000", "nan", "not finite"),
        ("Xposition", "Xscale", "Hips has unknown or repeated channels"),
        ("}\nMOTION", "MOTION", "braces of Hips"),
        ("LeftFoot", "LeftPaw", "known name for foot_l\\."),
        ("OFFSET 0.0 -41.0 0.0", "OFFSET 41.0 0.0 0.0", "does not stand upright"),
        ("OFFSET 27.0 0.0 0.0", "OFFSET 0 0 0", "upperarm_l has no length"),
    ],
)
def test_a_bad_capture_is_refused_with_its_cause(old, new, cause):
    assert old in STANDING
    with pytest.raises(InputError, match=cause):
        to_generic(parse_bvh(STANDING.replace(old, new)))


@given(
    seeds,
    st.sampled_from(list(NAMINGS)),
    st.sampled_from([0, 45, 90]),
    st.sampled_from([0, 20]),
    st.sampled_from([SAME_AXES, Z_UP_FROM_Y_UP, about("y", 180)]),
)
def test_limbs_point_as_captured_for_any_naming_and_rest_pose(seed, naming, droop, splay, axes):
    rng, joints = np.random.default_rng(seed), skeleton(naming, droop, splay)
    turns = {role: Rotation.from_quat(rng.normal(size=4)) for role in joints}
    quaternions, _ = to_generic(parse_bvh(bvh(joints, travel(0)[:1], turns, axes=axes)))
    captured, generic = posed(joints, turns), posed_generic(quaternions[0])
    for start, end in BONES:
        a, b = (pose[end][1] - pose[start][1] for pose in (captured, generic))
        assert a / np.linalg.norm(a) == pytest.approx(b / np.linalg.norm(b), abs=1e-5)
    for role in ("pelvis", "spine", "chest", "neck", "head", "collar_l"):
        assert (captured[role][0] * generic[role][0].inv()).magnitude() < 1e-5


def test_feet_are_flat_once_splayed_legs_are_brought_together():
    turns = {"thigh_l": about("z", -20), "thigh_r": about("z", 20)}
    quaternions, _ = to_generic(parse_bvh(bvh(skeleton(splay=20), travel(0)[:1], turns)))
    assert np.degrees(posed_generic(quaternions[0])["foot_l"][0].magnitude()) < 1


@pytest.mark.parametrize(("fps", "unit"), [(120, 17.7), (30, 100), (12, 1), (25, 1000)])
def test_any_rate_and_unit_become_25_fps_and_metres(fps, unit):
    spin = about("y", np.linspace(10, 410, 2 * fps + 1))
    text = bvh(skeleton(), travel(1.5, fps=fps), {"head": spin}, fps, unit, "YXZ")
    quaternions, root = to_generic(parse_bvh(text))
    assert root - root[0] == pytest.approx(travel(1.5) - travel(1.5)[0], abs=0.002)
    head = Rotation.from_quat(quaternions[:, NAMES.index("head")])
    assert (head * about("y", np.linspace(10, 410, 51)).inv()).magnitude().max() < 0.002


def test_faults_are_flagged_and_clips_are_categorised(tmp_path, caplog):
    frames = np.arange(51)
    faults = {
        "upperarm_l": about("z", np.where(frames == 0, 0, -80)),  # a leading T-pose
        "calf_r": about("x", np.where(frames == 30, -35, 0)),
    }
    save(tmp_path / "in/01_01.bvh", bvh(skeleton(), travel(1.2), faults))
    save(
        tmp_path / "in/01_02.BVH", bvh(skeleton(), travel(3)), encoding="utf-8-sig", newline="\r\n"
    )
    save(tmp_path / "in/02_position.bvh", STANDING)
    save(tmp_path / "in/ann/SlowDancing.bvh", STANDING)
    save(tmp_path / "in/ann/empty.bvh", "")
    save(tmp_path / "in/ann/._SlowDancing.bvh", "")
    rows = write_motions(tmp_path / "in", tmp_path / "out")
    assert [(row["performer"], row["category"]) for row in rows] == [
        ("01", "walk"), ("01", "run"), ("02", "other"), ("ann", "dance"),
    ]  # fmt: skip
    assert caplog.text.count("Skipped") == 1
    assert "empty.bvh: It lacks MOTION" in caplog.text
    ok = np.load(tmp_path / "out/s001.npz")["ok"]
    assert np.flatnonzero(~ok).tolist() == [0, 1, 2, 3, 28, 29, 30, 31, 32]

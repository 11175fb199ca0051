import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_pose_ros.recordings.pairing import StereoPairer

dropped = st.sets(st.integers(2, 29), max_size=12)


def feed(pairer, period, skew=0.0, drops=((), ()), delay=0):
    """Thirty frames, of which the right camera's arrive `delay` frames late."""
    events = [
        (frame + side * delay, side, frame)
        for frame in range(30)
        for side in (0, 1)
        if frame not in drops[side]
    ]
    pairs = [
        pairer.add(side, int((frame + side * skew) * period), frame)
        for _, side, frame in sorted(events)
    ]
    return [pair for pair in pairs if pair]


@given(
    st.sampled_from([11e6, 40e6, 66e6]),
    st.floats(-0.49, 0.49),
    dropped,
    dropped,
    st.integers(-4, 4),
)
def test_exactly_the_frames_that_both_cameras_delivered_are_paired(
    period, skew, left, right, delay
):
    pairs = feed(StereoPairer(), period, skew, (left, right), delay)
    assert all(a == b for a, b in pairs)
    assert [a for a, _ in pairs if a] == [f for f in range(1, 30) if f not in left | right]


@given(st.sampled_from([0, 0.3]), dropped, dropped)
def test_a_looping_bag_pairs_the_same_way_again(skew, left, right):
    pairer = StereoPairer()
    assert feed(pairer, 40e6, skew, (left, right)) == feed(pairer, 40e6, skew, (left, right))


@pytest.mark.parametrize("fps", [15, 30, 90])
@pytest.mark.parametrize(("skew", "share"), [(0.4, 0.98), (0.5, 0.7)])
def test_free_running_cameras_with_jitter_are_paired_within_half_a_frame(fps, skew, share):
    jitter = np.random.default_rng(0).normal(0, 0.02, (300, 2))
    times = (np.arange(300)[:, None] + (0, skew) + jitter) * 1e9 / fps
    pairer = StereoPairer()
    pairs = [pairer.add(n % 2, int(time), time) for n, time in enumerate(times.ravel())]
    gaps = np.abs(np.diff([pair for pair in pairs if pair])) * fps / 1e9
    assert len(gaps) > 300 * share
    assert gaps.max() < 0.52


def test_unrelated_clocks_never_pair():
    assert feed(StereoPairer(), 40e6, skew=1000) == []

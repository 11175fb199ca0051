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
    st.floats(-0.25, 0.25),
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


@given(dropped, dropped)
def test_a_looping_bag_pairs_the_same_way_again(left, right):
    pairer = StereoPairer()
    assert feed(pairer, 40e6, drops=(left, right)) == feed(pairer, 40e6, drops=(left, right))


def test_unrelated_clocks_never_pair():
    assert feed(StereoPairer(), 40e6, skew=1000) == []

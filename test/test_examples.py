import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ego_pose_ros.msg import Skeleton
from figures import drop, lose_skeleton, pose_of, walk
from geometry_msgs.msg import PoseStamped
from live import probing
from scipy.spatial.transform import Rotation
from std_msgs.msg import Bool

from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import invert, rigid
from ego_pose_ros.messages.body import pose_messages
from ego_pose_ros.messages.fields import Frames, read_pose, stamp_ns
from ego_pose_ros.nodes.wire import fill
from ego_pose_ros.recordings.results import write_result

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_knee_plot_breaks_at_gaps(tmp_path, monkeypatch):
    result = walk()
    lose_skeleton(result, 5)
    write_result(tmp_path / "r.npz", drop(result, [9]))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "r.npz"), str(tmp_path / "k.png")])
    script = runpy.run_path(str(EXAMPLES / "plot_knees.py"), run_name="__main__")
    assert (tmp_path / "k.png").read_bytes().startswith(b"\x89PNG")
    seconds, degrees = script["plot"](tmp_path / "r.npz").axes[0].lines[0].get_data()
    expected = 70 + 50 * np.sin(4 * seconds)
    expected[[5, 9]] = np.nan
    np.testing.assert_allclose(degrees, expected, atol=0.01)


@pytest.fixture
def probe():
    with probing() as probe:
        yield probe


@pytest.fixture
def follower(probe):
    """The example as a process. Gives a function that sends a skeleton until a condition holds."""
    node, executor = probe.node, probe.executor
    targets, following = [], []
    node.create_subscription(PoseStamped, "left_wrist", targets.append, 100)
    node.create_subscription(Bool, "following", lambda flag: following.append(flag.data), 100)
    publisher = node.create_publisher(Skeleton, "/ego_pose/skeleton", 1)

    def send(pose, stamp, until):
        following.clear()
        deadline = time.monotonic() + 60
        while not until(targets, following):
            assert time.monotonic() < deadline and process.poll() is None
            if pose:
                publisher.publish(
                    fill(Skeleton(), pose_messages(Frames(), stamp, pose)["skeleton"])
                )
            for _ in range(4):
                executor.spin_once(0.01)
        return targets

    process = subprocess.Popen([sys.executable, EXAMPLES / "follow_wrists.py"])
    yield send
    process.send_signal(signal.SIGINT)
    try:
        assert process.wait(60) == 0
    finally:
        process.kill()


def test_the_follower_stops_when_tracking_is_lost_or_unsure_or_silent(follower):
    result = walk(4)
    lose_skeleton(result, 1)
    result.sigma[2, JOINT["right_wrist"]] = 0.3
    result.status[3] = Skeleton.ONE_CAMERA
    for stamp, bad in enumerate([*(pose_of(result, row) for row in (1, 2, 3)), None], 1):
        targets = follower(
            pose_of(result, 0),
            stamp,
            lambda targets, flags, stamp=stamp: any(flags) and stamp in map(stamp_ns, targets),
        )
        follower(bad, 0, lambda _, flags: flags[-2:] == [False] * 2)
    assert 0 not in map(stamp_ns, targets)
    poses = rigid(Rotation.from_quat(result.orientations[0]).as_matrix(), result.positions[0])
    expected = invert(poses[JOINT["spine_upper"]]) @ poses[JOINT["left_wrist"]]
    np.testing.assert_allclose(read_pose(targets[-1].pose), expected, atol=1e-5)
    assert targets[-1].header.frame_id == "ego_pose/spine_upper"

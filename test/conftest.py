import os
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from ego_pose_ros.cli.main import main
from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.recordings.video import write_video

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "assets").is_dir():
        pytest.skip("needs the simulator's assets and the path-traced recordings in ../shared")
    return folder


@pytest.fixture(scope="session")
def rig():
    return open_recording(DEMO_RECORDING).rig


@pytest.fixture(scope="session")
def frames():
    return list(islice(open_recording(DEMO_RECORDING), 60))


@pytest.fixture(scope="session")
def truth():
    return dict(np.load(DEMO_RECORDING / "truth.npz"))


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and returns what it printed."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and returns its one line of explanation."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 2
        (line,) = capsys.readouterr().err.strip().splitlines()
        return line

    return run


def save_video(path, pictures):
    with write_video(path, 25, quality=10) as append:
        for picture in pictures:
            append(picture)


@pytest.fixture
def short(tmp_path, frames):
    folder = tmp_path / "short"
    save_video(folder / "left.mp4", [frame.left for frame in frames[:16]])
    save_video(folder / "right.mp4", [frame.right for frame in frames[:16]])
    shutil.copy(DEMO_RECORDING / "rig.yaml", folder)
    return folder

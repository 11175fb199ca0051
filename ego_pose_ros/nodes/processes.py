"""The graph as plain processes, for where `ros2 launch` is not installed."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import yaml

from ego_pose_ros.errors import InputError
from ego_pose_ros.nodes.graph import PACKAGE, NodeSpec, environment

_EXIT_SECONDS = 20


@contextmanager
def running(
    specs: list[NodeSpec], variables: Mapping[str, str] = {}
) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    """Start the installed nodes, by name, and interrupt them when the block ends."""
    processes: dict[str, subprocess.Popen[bytes]] = {}
    programs, variables = _programs(), {**os.environ, **environment(), **variables}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for spec in specs:
                file = Path(folder) / f"{spec.name}.yaml"
                file.write_text(
                    yaml.dump({"/**": {"ros__parameters": spec.parameters}}, Dumper=_Quoting)
                )
                command = [f"{programs}/{spec.name}_node", "--ros-args", "--params-file", str(file)]
                processes[spec.name] = subprocess.Popen(command, env=variables)
            yield processes
        finally:
            for process in processes.values():
                process.send_signal(signal.SIGINT)
            for process in processes.values():
                try:
                    process.wait(_EXIT_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()


def play_to_end(specs: list[NodeSpec], timeout: float) -> None:
    """Run a graph until its camera node has played the whole recording."""
    deadline = time.monotonic() + timeout
    with running(specs) as processes:
        while not (
            ended := {name: p.returncode for name, p in processes.items() if p.poll() is not None}
        ):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The nodes did not finish in {timeout:.0f} s. See their messages above, and "
                    "check that the loopback interface allows ROS traffic."
                )
            time.sleep(0.2)
    if ended != {"camera": 0}:
        raise InputError(f"The {' and '.join(ended)} node stopped early. See its message above.")


class _Quoting(yaml.SafeDumper):
    """ROS reads more plain words as numbers and truth values than YAML does."""


_Quoting.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


def _programs() -> Path:
    for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep):
        if prefix and (folder := Path(prefix) / "lib" / PACKAGE).is_dir():
            return folder
    raise InputError(
        "The nodes are not built. Use `./run demo`, or build with colcon and source the workspace."
    )

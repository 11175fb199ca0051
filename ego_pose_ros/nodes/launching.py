"""The graph as a ROS launch description."""

from contextlib import suppress
from dataclasses import Field, fields
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import NAMESPACE
from ego_pose_ros.nodes.graph import CONFIG, PACKAGE, SKELETON_ONLY, Options, describe, environment
from ego_pose_ros.nodes.settings import Paths, paths

_TRUE, _FALSE = ("true", "True", "1"), ("false", "False", "0")
_CHOICES: dict[object, list[str]] = {
    bool: [*_TRUE, *_FALSE],
    bool | str: [*_TRUE, *_FALSE, SKELETON_ONLY],
}
_RESPAWN_SECONDS = 1.0


def launch_description(**own: DeclareLaunchArgument) -> LaunchDescription:
    """Declare an argument for each option, and start the graph.

    A launch file passes its `own` declarations, by option, where it names or sets one otherwise.
    """
    arguments = {
        option.name: own.get(option.name) or _declare(option) for option in fields(Options)
    }
    start = OpaqueFunction(function=partial(_start, arguments))
    return LaunchDescription([*arguments.values(), start])


def _declare(option: Field[Any]) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(
        option.name,
        default_value=str(option.default).lower(),
        description=option.metadata["description"],
        choices=_CHOICES.get(option.type),
    )


def _start(arguments: dict[str, DeclareLaunchArgument], context: LaunchContext) -> list[Node]:
    values: dict[str, Any] = {}
    for option in fields(Options):
        text = context.launch_configurations[arguments[option.name].name]
        values[option.name] = _parse(text, option.type)
    options = Options(**values)
    files = paths(options.params_file)
    if files and not files[0].is_file():
        raise InputError(f"The parameter file {files[0]} does not exist. Check the path.")
    specs, variables = describe(options), environment()
    nodes = [
        Node(
            package=PACKAGE,
            executable=f"{spec.name}_node",
            name=spec.name,
            namespace=NAMESPACE,
            parameters=[
                *map(str, files),
                {k: _literal(v) for k, v in spec.parameters.items()},
            ],
            additional_env=variables,
            output="screen",
            on_exit=Shutdown(reason="the recording has ended") if spec.name == "camera" else None,
            # Its libraries' native code is the likeliest to crash, and it loses only its map.
            respawn=spec.name == "mapping",
            respawn_delay=_RESPAWN_SECONDS,
        )
        for spec in specs
    ]
    if options.rviz:
        # The config's fixed frame is the map, which only mapping publishes.
        frame = (
            [] if "mapping" in [spec.name for spec in specs] else ["-f", f"{Frames.prefix}helmet"]
        )
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(CONFIG / "ego_pose.rviz"), *frame],
                parameters=[{"use_sim_time": options.use_sim_time}],
            )
        )
    return nodes


def _parse(text: str, kind: object) -> object:
    if kind in _CHOICES and text in _TRUE + _FALSE:
        return text in _TRUE
    if kind == Paths and text.startswith("[") and not Path(text).exists():
        with suppress(yaml.YAMLError):
            names = yaml.load(text, yaml.BaseLoader)
            if isinstance(names, list) and all(isinstance(name, str) for name in names):
                return names or ""
        raise InputError(f"Cannot read {text} as a list. Write it like [left.yaml, right.yaml].")
    return text


def _literal(value: object) -> object:
    """Launch would read a bag named 2027 or 'no' as YAML."""
    if isinstance(value, list):
        return ParameterValue(
            [[TextSubstitution(text=item)] for item in value], value_type=list[str]
        )
    if isinstance(value, str):
        return ParameterValue(TextSubstitution(text=value), value_type=str)
    return value

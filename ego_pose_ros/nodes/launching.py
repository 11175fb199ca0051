"""The graph as a ROS launch description."""

from dataclasses import Field, fields
from functools import partial
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.topics import NAMESPACE
from ego_pose_ros.nodes.graph import CONFIG, PACKAGE, Options, describe, environment

_TRUE, _FALSE = ("true", "True", "1"), ("false", "False", "0")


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
        choices=[*_TRUE, *_FALSE] if option.type is bool else None,
    )


def _start(arguments: dict[str, DeclareLaunchArgument], context: LaunchContext) -> list[Node]:
    values: dict[str, Any] = {}
    for option in fields(Options):
        text = context.launch_configurations[arguments[option.name].name]
        values[option.name] = text in _TRUE if option.type is bool else text
    options = Options(**values)
    if options.params_file and not Path(options.params_file).is_file():
        raise InputError(
            f"The parameter file {options.params_file} does not exist. Check the path."
        )

    specs, variables = describe(options), environment()
    nodes = [
        Node(
            package=PACKAGE,
            executable=f"{spec.name}_node",
            name=spec.name,
            namespace=NAMESPACE,
            parameters=[
                *filter(None, [options.params_file]),
                {k: _literal(v) for k, v in spec.parameters.items()},
            ],
            additional_env=variables,
            output="screen",
            on_exit=Shutdown(reason="the recording has ended") if spec.name == "camera" else None,
        )
        for spec in specs
    ]
    if options.rviz:
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(CONFIG / "ego_pose.rviz")],
                parameters=[{"use_sim_time": options.use_sim_time}],
            )
        )
    return nodes


def _literal(value: object) -> object:
    """Launch would read a bag named 2027 or 'no' as YAML."""
    return (
        ParameterValue(TextSubstitution(text=value), value_type=str)
        if isinstance(value, str)
        else value
    )

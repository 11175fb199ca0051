"""The graph as a ROS launch description."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import NAMESPACE
from ego_pose_ros.nodes.graph import CONFIG, PACKAGE, Options, describe, environment

_TRUE, _FALSE = ("true", "True", "1"), ("false", "False", "0")


def launch_description(
    source: DeclareLaunchArgument, defaults: Mapping[str, object]
) -> LaunchDescription:
    """Declare an argument for each option, and start the graph. `source` stands for `input`."""
    arguments = [source]
    for option in fields(Options):
        if option.name != "input":
            default = defaults.get(option.name, option.default)
            flag = isinstance(default, bool)
            arguments.append(
                DeclareLaunchArgument(
                    option.name,
                    default_value=str(default).lower() if flag else str(default),
                    description=option.metadata["description"],
                    choices=[*_TRUE, *_FALSE] if flag else None,
                )
            )
    return LaunchDescription([*arguments, OpaqueFunction(function=partial(_start, source.name))])


def _start(source: str, context: LaunchContext) -> list[Node]:
    given = {**context.launch_configurations, "input": context.launch_configurations[source]}
    values = {
        option.name: given[option.name] in _TRUE
        if isinstance(option.default, bool)
        else given[option.name]
        for option in fields(Options)
    }
    options = Options(**values)  # type: ignore[arg-type]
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
        frame = "map" if any(spec.name == "mapping" for spec in specs) else "helmet"
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(CONFIG / "ego_pose.rviz"), "-f", Frames()[frame]],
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

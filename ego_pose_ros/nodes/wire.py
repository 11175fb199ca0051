"""rclpy's side of `messages`: its classes, filled from fields, and each topic's QoS."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile

from ego_pose_ros.messages.fields import Fields, Message
from ego_pose_ros.messages.topics import LATCHED


@cache
def message_class(kind: str) -> Any:
    """The class of `package/msg/Name` or `package/Name`."""
    package, *_, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def fill(message: Message, fields: Fields, built: dict[int, Message] | None = None) -> Message:
    """Set a message's fields. A dict that recurs, as a mesh's corners do, is built once."""
    built = {} if built is None else built
    for name, value in fields.items():
        if isinstance(value, dict):
            fill(getattr(message, name), value, built)
        elif isinstance(value, np.ndarray):
            target = getattr(message, name)
            if isinstance(target, array.array):
                # Assigning instead would check every element in Python.
                target.frombytes(np.ascontiguousarray(value, target.typecode).view(np.uint8).data)
            else:
                target[:] = value
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            kind = message.get_fields_and_field_types()[name].removeprefix("sequence<").rstrip(">")
            for item in value:
                if id(item) not in built:
                    built[id(item)] = fill(message_class(kind)(), item, built)
            getattr(message, name).extend(built[id(item)] for item in value)
        else:
            setattr(message, name, value)
    return message


def qos(topic: str, depth: int | None = None) -> QoSProfile:
    """Reliable, and transient-local for the latched topics."""
    if topic in LATCHED:
        return QoSProfile(depth=depth or 1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return QoSProfile(depth=depth or 10)

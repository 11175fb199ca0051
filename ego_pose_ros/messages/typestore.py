"""Messages without ROS: rosbags' classes, with ours added from their definitions."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ego_pose_ros.messages.fields import Fields, Message

_BLANKS = {"string": "", "bool": False, "float32": 0.0, "float64": 0.0}


@cache
def typestore() -> Typestore:
    """Jazzy's types and ours."""
    store = get_typestore(Stores.ROS2_JAZZY)
    definitions: dict[str, Any] = {}
    for path in (Path(__file__).parent / "definitions").glob("*.msg"):
        definitions |= get_types_from_msg(path.read_text(), f"ego_pose_ros/msg/{path.stem}")
    store.register(definitions)
    return store


def build(kind: str, fields: Fields) -> Message:
    """A rosbags message. Fields that are not given are zero or empty."""
    store = typestore()
    definition = store.fielddefs[kind][1]
    return store.types[kind](*(_value(spec, fields.get(name)) for name, spec in definition))


def _value(spec: Any, given: Any) -> Any:
    node, detail = spec
    if node == Nodetype.NAME:
        return build(detail, given or {})
    if node == Nodetype.BASE:
        return _BLANKS.get(detail[0], 0) if given is None else given
    element, length = detail
    if given is None:
        given = [0] * (length if node == Nodetype.ARRAY else 0)
    if element[0] == Nodetype.BASE and element[1][0] != "string":
        return np.ascontiguousarray(given, element[1][0])
    return [_value(element, item) for item in given]

"""The text of a calibration, in any syntax, as sections whose errors name the key at fault."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from ego_pose_ros.errors import InputError

MAX_FILE_BYTES = 1_000_000
_MAX_DEPTH = 16
_MAX_VALUES = 100_000
_TOO_BIG = (
    f"It nests more than {_MAX_DEPTH} deep or has more than {_MAX_VALUES} values. "
    "Give the file that the calibration tool wrote."
)
_OCAMCALIB_LINES = ("direct polynomial", "inverse polynomial", "center", "affine", "image size")


@dataclass(frozen=True)
class Section:
    """A mapping whose keys match in any letter case. Several `keys` are spellings of one entry."""

    name: str
    content: Any  # a mapping is a tuple of (key, value), so that repeated keys can be noticed

    def has(self, *keys: str) -> bool:
        """Whether the entry is there."""
        return any(self._values(key) for key in keys)

    def __getitem__(self, keys: str | tuple[str, ...]) -> "Section":
        spellings = (keys,) if isinstance(keys, str) else keys
        for key in spellings:
            if values := self._values(key):
                entry = Section(f"{self.name}.{key}".lstrip("."), values[0])
                if any(value != values[0] for value in values[1:]):
                    raise InputError(f"{entry} is given twice, with different values. Keep one.")
                return entry
        raise InputError(f"{self} has no `{spellings[0]}`. Add it.")

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else "The file"

    def members(self) -> list["Section"]:
        """The elements of a list."""
        if not isinstance(self.content, list):
            raise InputError(f"{self} must be a list.")
        return [Section(f"{self.name}[{n}]", value) for n, value in enumerate(self.content)]

    def word(self) -> str:
        """A name, in lower case."""
        return str(self.content).strip().lower()[:40]

    def numbers(self, count: int | None = None) -> np.ndarray:
        """Finite numbers, flat and row by row, also from a matrix with `rows`, `cols`, `data`."""
        content = self["data"].content if self.has("data") else self.content
        amount = {None: "numbers", 1: "a number"}.get(count, f"{count} numbers")
        try:
            values = np.array(content.split() if isinstance(content, str) else content, float)
        except (TypeError, ValueError, OverflowError) as error:
            reason = str(error)[:80]
            raise InputError(f"{self} must hold {amount}, such as -1.5 ({reason}).") from error
        if count not in (None, values.size):
            raise InputError(f"{self} must hold {amount}, not {values.size}. Copy it whole.")
        if not (np.abs(values) < 1e12).all():
            raise InputError(f"{self} has a null, NaN or huge value. Calibrate again.")
        return values.ravel()

    def fields(self, *keys: str) -> np.ndarray:
        """One number from each of several entries."""
        return np.concatenate([self[key].numbers(1) for key in keys])

    def _values(self, key: str) -> list[Any]:
        pairs = self.content if isinstance(self.content, tuple) else ()
        return [value for name, value in pairs if str(name).strip().lower() == key.lower()]


def parse_document(text: str) -> Section:
    """Read YAML, JSON, OpenCV's XML or OCamCalib's lines, whichever the text is."""
    if len(text) > MAX_FILE_BYTES:
        raise InputError("It is over 1 MB. Give the file that the calibration tool wrote.")
    # Text copied from a web page brings no-break spaces.
    text = "\n".join(text.replace("\xa0", " ").splitlines())
    lines = [content for line in text.splitlines() if (content := line.partition("#")[0].strip())]
    if not lines:
        raise InputError("It is empty. Export it again.")
    first = lines[0]
    if re.fullmatch(r"\d+\s[-+.,\deE\s]+", first):
        return _ocamcalib(lines)
    syntaxes = {"{": ("JSON", _json), "/": ("JSON", _json), "<": ("XML", _xml)}
    syntax, parse = syntaxes.get(first[0], ("YAML", _yaml))
    try:
        tree = parse(text)
    except RecursionError as error:
        raise InputError(_TOO_BIG) from error
    except (ValueError, yaml.YAMLError, ElementTree.ParseError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        if mark := getattr(error, "problem_mark", None):
            # Quoting the line shows a tab or another stray character.
            reason += "".join(f": {line[:60]!r}" for line in text.split("\n")[mark.line :][:1])
        raise InputError(f"It is not valid {syntax}. Mend it: {reason}") from error
    _check_extent(tree)
    return Section("", tree)


class _Loader(yaml.CBaseLoader):
    """Ignores tags such as `!!opencv-matrix`, and leaves numbers to NumPy, which reads "1e-5"."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        return tuple(self.construct_pairs(node, deep))


def _yaml(text: str) -> Any:
    # OpenCV's "%YAML:1.0" line is not YAML.
    text = re.sub(r"(?im)^%YAML.*", "", text)
    # libyaml would overflow the C stack on deep nesting, so count before it builds anything.
    depth = 0
    for count, event in enumerate(yaml.parse(text, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH or count > _MAX_VALUES:
            raise InputError(_TOO_BIG)
    return yaml.load(text, _Loader)


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=tuple)


def _xml(text: str) -> Any:
    def convert(element: ElementTree.Element) -> Any:
        return tuple((child.tag, convert(child)) for child in element) or element.text or ""

    return convert(ElementTree.fromstring(text.lstrip()))


def _ocamcalib(lines: list[str]) -> Section:
    if len(lines) != len(_OCAMCALIB_LINES):
        raise InputError(
            f"OCamCalib's results have five lines of numbers ({', '.join(_OCAMCALIB_LINES)}), "
            f"and this has {len(lines)}. Export it again."
        )
    return Section("", tuple(zip(_OCAMCALIB_LINES, lines, strict=True)))


def _check_extent(tree: Any) -> None:
    """Also stops YAML aliases that would unfold into more than the file holds."""
    level, left = [tree], _MAX_VALUES
    for _ in range(_MAX_DEPTH + 1):
        level = list(islice((child for node in level for child in _children(node)), left + 1))
        left -= len(level)
        if not level:
            return
        if left < 0:
            break
    raise InputError(_TOO_BIG)


def _children(node: Any) -> Iterator[Any]:
    if isinstance(node, list):
        yield from node
    elif isinstance(node, tuple):
        for pair in node:
            yield from pair

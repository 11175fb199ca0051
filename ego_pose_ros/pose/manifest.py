"""Finds a model by its name or folder, and reads and writes what the folder says of itself."""

import json
import os
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import check_version

FORMAT_VERSION = 4
MANIFEST, DETECTOR_FILE, LIFTER_FILE = "model.json", "detector.onnx", "lifter.onnx"
SHIPPED = Path(__file__).parents[1] / "models"
# A folder named so holds a paper's method at a reduced width. The method's name finds it too.
NARROW = "_narrow"
# An imported checkpoint's kind of lifter, and its own 2D network.
RELEASED, HEATMAPS_FILE = "released", "heatmaps.onnx"

_SETTINGS_UNTIL_FORMAT_3 = {"width": 64, "layers": 2}  # the default lifter's, then unwritten

ModelName = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Manifest:
    """The defaults describe every model of format 1."""

    detector: str = "mobilenet"
    lifter: str = "default"  # or RELEASED, for an imported checkpoint
    settings: dict[str, Any] = field(default_factory=dict)  # the lifter's
    detector_from: str = ""  # the shipped model whose detector this one uses, having none
    training: dict[str, int] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)

    def detector_folder(self, own: Path) -> Path:
        """Where the detector of the model in `own` is."""
        return SHIPPED / self.detector_from if self.detector_from else own

    def write(self, folder: Path) -> None:
        """Write into a model's folder."""
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / MANIFEST).write_text(json.dumps(content, indent=2) + "\n")


def find_model(model: ModelName) -> tuple[Path, Manifest]:
    """The folder and manifest of a model's folder or a shipped model's name; None is `default`."""
    folder, names = Path(model or SHIPPED / "default").expanduser(), sorted(os.listdir(SHIPPED))  # noqa: PTH208
    if not (folder / MANIFEST).exists():
        own = [name for name in names if str(folder) in (name, name.removesuffix(NARROW))]
        folder = SHIPPED / own[0] if own else folder
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        check_version(folder, int(content["format_version"]), FORMAT_VERSION)
        manifest = Manifest(
            **{f.name: content[f.name] for f in fields(Manifest) if f.name in content}
        )
        if manifest.lifter == "default" and not manifest.settings:
            manifest = replace(manifest, settings=_SETTINGS_UNTIL_FORMAT_3)
        if manifest.detector_from not in ["", *names]:
            raise ValueError(manifest)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} is not a model: its {MANIFEST} is missing or damaged. Give a folder "
            f"written by `ego-pose train`, or a shipped model: {', '.join(names)}."
        ) from error
    return folder, manifest

"""The scores of many results: in all, by joint group, by category and one by one."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from ego_pose_ros.evaluation.metrics import Errors, Scores, Tally

_COLUMNS = ("MPJPE", "PA-MPJPE", "Pelvis", "PCK 100", "PCK 150", "AUC", "Feet in")


class Report:
    """Keeps sums, and a line of figures for each result."""

    def __init__(self) -> None:
        self._all = Tally()
        self._categories: dict[str, Tally] = defaultdict(Tally)
        self._sequences: dict[str, dict[str, Any]] = {}

    def add(self, name: str, category: str | None, errors: Errors) -> None:
        """Count one result in."""
        self._all.add(errors)
        self._sequences[name] = _brief(Tally().add(errors).scores())
        if category is not None:
            self._categories[category].add(errors)

    def as_json(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return asdict(self._all.scores()) | {
            "groups": {name: _brief(s) for name, s in self._all.group_scores().items()},
            "categories": {name: _brief(s) for name, s in self._category_scores().items()},
            "sequences": self._sequences,
        }

    def as_text(self) -> str:
        """The main figures, then tables."""
        scores, count = self._all.scores(), len(self._sequences)
        lines = [
            f"MPJPE     {scores.mpjpe_mm:6.1f} mm",
            f"PA-MPJPE  {scores.pa_mpjpe_mm:6.1f} mm",
            f"PCK       {scores.pck:6.1f} % within 100 mm",
            f"AUC       {scores.auc:6.1f} % up to 150 mm",
            f"Coverage  {100 * scores.coverage:6.1f} % of {len(scores.joint_mpjpe_mm)} joints "
            f"in {scores.frames} frames" + f" of {count} sequences" * (count > 1),
        ]
        tables = {
            "Joints": {"all": scores} | self._all.group_scores(),
            "Category": self._category_scores(),
        }
        width = max(len(name) for title, rows in tables.items() for name in (title, *rows))
        for title, rows in tables.items():
            if rows:
                lines += ["", title.ljust(width) + "".join(f"{name:>10}" for name in _COLUMNS)]
                lines += [name.ljust(width) + _cells(row) for name, row in rows.items()]
        note = (
            "Pelvis is the pelvis-relative MPJPE, and Feet in the mean depth in the floor, in mm."
        )
        return "\n".join([*lines, "", note])

    def _category_scores(self) -> dict[str, Scores]:
        return {name: self._categories[name].scores() for name in sorted(self._categories)}


def _brief(scores: Scores) -> dict[str, Any]:
    return {key: value for key, value in asdict(scores).items() if key != "joint_mpjpe_mm"}


def _cells(scores: Scores) -> str:
    relative = scores.pelvis_relative.mpjpe_mm if scores.pelvis_relative else None
    distances = scores.mpjpe_mm, scores.pa_mpjpe_mm, relative
    values = *distances, scores.pck, scores.pck_150, scores.auc, scores.foot_penetration_mm
    return "".join("-".rjust(10) if value is None else f"{value:10.1f}" for value in values)

"""What a training run is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from ego_pose_ros.training.loop import Computer


@dataclass(frozen=True)
class Run:
    """What to train on, for how long, and the folder that keeps its progress.

    Steps and batches of None are the network's own.
    """

    data: list[Path]
    validation: Path
    folder: Path
    lifters: list[str]  # for `designs.choose`
    detector: str | None  # a kind to train, or a model whose detector is taken as it is
    start: str | None  # a model to fine-tune
    paper: bool  # the papers' schedules, not ours
    detector_steps: int | None
    prior_steps: int
    lifter_steps: int | None
    lifter_batch: int | None
    end_to_end_steps: int
    computer: Computer
    seed: int

"""The UnrealEgo, UnrealEgo2 and UnrealEgo-RW data sets, read lazily as their archives unpack."""

from ego_pose_ros.recordings.unrealego.labels import BENCHMARK_JOINTS, Labels
from ego_pose_ros.recordings.unrealego.layout import is_sequence
from ego_pose_ros.recordings.unrealego.predictions import (
    PREDICTION_ROOTS,
    prediction_folder,
    read_predictions,
    write_predictions,
)
from ego_pose_ros.recordings.unrealego.sequence import FPS, Sequence, open_sequence, read_split

__all__ = [
    "BENCHMARK_JOINTS",
    "FPS",
    "PREDICTION_ROOTS",
    "Labels",
    "Sequence",
    "is_sequence",
    "open_sequence",
    "prediction_folder",
    "read_predictions",
    "read_split",
    "write_predictions",
]

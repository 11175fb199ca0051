"""A result as a video: the skeleton on a floor, beside both views if the images are at hand."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ego_pose_ros.evaluation.drawing import BACKGROUND, caption, draw_body, draw_stage
from ego_pose_ros.exports.placement import place
from ego_pose_ros.exports.timeline import DROPPED, Timeline
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.geometry.virtual import camera_centres, to_view, view_resamplers
from ego_pose_ros.recordings.columns import Result
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.recordings.video import write_video
from ego_pose_ros.records import Status

_PANEL = 288
_MAX_FPS = 60
_TRAIL_SECONDS, _FOLLOW_SECONDS = 3, 0.3


def write_movie(path: Path, result: Result, recording: Recording | None = None) -> None:
    """Write an MP4 file that plays in real time. `recording` is what the result was made from."""
    timeline, placement, tracked = Timeline.of(result.stamps), place(result), result.tracked
    fps = int(np.clip(round(1 / timeline.period), 1, _MAX_FPS))
    views = _views(result, recording) if recording else None
    helmet = placement.world_from_helmet[:, :3, 3]
    centre = np.nan_to_num(helmet[tracked.argmax()])
    rows = tqdm(timeline.every(1 / fps), "video", unit="frame", disable=None, leave=False)
    with write_video(path, fps) as append:
        for tick, row in enumerate(rows):
            joints = apply(placement.world_from_helmet[row], result.positions[row])
            if row == DROPPED:
                joints, note = joints * np.nan, "frame dropped"
            elif not tracked[row]:
                note = Status(result.status[row]).name.lower().replace("_", " ")
            else:
                centre += (joints[0] - centre) * min(1 / (_FOLLOW_SECONDS * fps), 1)
                note = "map frame" if placement.mapped else "fixed pelvis"
                note = "not located: the pelvis is held" if placement.held[row] else note
            start = max(row - round(_TRAIL_SECONDS / timeline.period), 0)
            trail = helmet[start : row + 1][~placement.held[start : row + 1] & placement.mapped]
            stage = draw_stage(joints, result.seen[row], trail, centre, 2 * _PANEL)
            caption(stage, f"{tick / fps:.2f} s  {note}")
            append(np.hstack([views(row), stage]) if views else stage)


def _views(result: Result, recording: Recording) -> Callable[[int], np.ndarray]:
    """A function that draws both views of a row, one above the other. Rows must not go back."""
    resamplers = view_resamplers(recording.rig, _PANEL)
    centres = camera_centres(recording.rig.baseline)
    frames = enumerate(recording)
    index, frame = next(frames)

    def draw(row: int) -> np.ndarray:
        nonlocal index, frame
        if row == DROPPED:
            return np.full((2 * _PANEL, _PANEL, 3), BACKGROUND, np.uint8)
        while index < row:
            index, frame = next(frames)
        pictures = []
        for side, image in enumerate((frame.left, frame.right)):
            picture = resamplers[side](image)
            points = to_view(result.positions[row] - centres[side])
            if np.isfinite(points).all():
                draw_body(picture, (points + 1) * _PANEL / 2 - 0.5, result.seen[row])
            pictures.append(caption(picture, SIDES[side]))
        return np.vstack(pictures)

    return draw

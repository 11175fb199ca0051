"""A recording through the tracker and the mapper, offline."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.records import DEPTH_LAG_FRAMES, FrameResult, SceneDepth, StereoFrame

if TYPE_CHECKING:
    from ego_pose_ros.mapping.mapper import SceneMapper


def process(
    frames: Iterable[StereoFrame], tracker: PoseTracker, mapper: "SceneMapper | None"
) -> Iterator[FrameResult]:
    """Yield a result for every frame. Depth reaches the tracker as late as it does live."""
    in_flight: deque[SceneDepth] = deque()
    for frame in frames:
        if len(in_flight) == DEPTH_LAG_FRAMES:
            tracker.add_depth(in_flight.popleft())
        pose = tracker.step(frame.left, frame.right, frame.stamp, frame.benchmark)
        scene = None
        if mapper:
            scene = mapper.step(frame.left, frame.right, pose.view)
            in_flight.append(scene)
        yield FrameResult(frame.stamp_ns, pose, scene)

"""A recording through the tracker and the mapper, offline."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.records import DEPTH_LAG_FRAMES, FrameResult, SceneDepth, StereoFrame

if TYPE_CHECKING:
    from ego_pose_ros.mapping.mapper import SceneMapper

Item = TypeVar("Item")
_AHEAD = 3  # mapping's time comes in bursts


def process(
    frames: Iterable[StereoFrame],
    tracker: PoseTracker,
    mapper: "SceneMapper | None",
    overlap: bool = True,
) -> Iterator[FrameResult]:
    """Yield a result for every frame. Depth reaches the tracker as late as it does live.

    With `overlap`, later frames are decoded and detected meanwhile. The results are the same.
    """
    ahead = _ahead if overlap else iter
    sights = ((f, tracker.look(f.left, f.right, f.stamp, f.benchmark)) for f in ahead(frames))
    in_flight: deque[SceneDepth] = deque()
    for frame, sight in ahead(sights):
        if len(in_flight) == DEPTH_LAG_FRAMES:
            tracker.add_depth(in_flight.popleft())
        pose = tracker.follow(sight)
        scene = None
        if mapper:
            scene = mapper.step(frame.left, frame.right, pose.view)
            in_flight.append(scene)
        yield FrameResult(frame.stamp_ns, pose, scene)


def _ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The items, made on another thread a few before they are asked for."""
    source = iter(items)
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(next, source, None) for _ in range(_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(maker.submit(next, source, None))
            yield item

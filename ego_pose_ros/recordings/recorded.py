"""The results that a bag has recorded, as a `Result`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.transforms import invert
from ego_pose_ros.messages.body import read_joint_table
from ego_pose_ros.messages.fields import read_edge, stamp_ns
from ego_pose_ros.messages.scene import read_scene
from ego_pose_ros.recordings.bag_reader import Bag
from ego_pose_ros.recordings.columns import UNMAPPED, Columns, Result, scene_row
from ego_pose_ros.records import SceneDepth

# TF does not number the maps. No correction within one moves the helmet this far.
_NEW_MAP_METRES, _NEW_MAP_COSINE = 0.25, np.cos(np.radians(15))


def skeleton_topic(bag: Bag) -> str:
    """Where a bag has its skeletons. One without any is refused."""
    if (topic := bag.find("skeleton")) is None:
        raise InputError(f"{bag.path} has no skeleton topic. Run `ego-pose track` on it first.")
    return topic


def recorded_result(bag: Bag, with_depth: bool) -> Result:
    """A row for each skeleton message, joined with what mapping gave for its stamp."""
    depth_topic = bag.find("scene_depth")
    if with_depth and not depth_topic:
        raise InputError(f"{bag.path} holds no depth. Drop --with-depth.")
    scenes = (read_scene(message) for _, message in bag.messages([depth_topic]))
    mapped = Columns()
    mapped.add(stamps=-np.inf, **scene_row(UNMAPPED, with_depth))
    for scene in scenes if depth_topic else _scenes_from_tf(bag):
        mapped.add(stamps=scene.stamp, **scene_row(scene, with_depth))

    poses = Columns()
    for _, message in bag.messages([skeleton_topic(bag)]):
        joints = read_joint_table(message)
        poses.add(
            stamps=stamp_ns(message) / 1e9,
            status=np.uint8(message.status),
            positions=joints[:, :3],
            orientations=joints[:, 3:7],
            sigma=joints[:, 7],
            seen=joints[:, 8] == 1,
            used_depth=bool(message.used_depth),
        )
    columns, others = poses.arrays(), mapped.arrays()
    row_of = {stamp: row for row, stamp in enumerate(others.pop("stamps").tolist())}
    rows = [row_of.get(stamp, 0) for stamp in columns["stamps"].tolist()]
    return Result(**columns, **{key: values[rows] for key, values in others.items()})


def _scenes_from_tf(bag: Bag) -> Iterator[SceneDepth]:
    """The helmet's poses in a bag that holds nothing of the room."""
    number, earlier = 1, None
    for _, message in bag.messages(["/tf"]):
        edges = message.transforms
        if len(edges) != 2 or not edges[1].child_frame_id.endswith("helmet"):
            continue
        map_from_odom, odom_from_helmet = map(read_edge, edges)
        pose = map_from_odom @ odom_from_helmet
        if earlier is not None:
            jump = invert(earlier @ odom_from_helmet) @ pose
            far = np.linalg.norm(jump[:3, 3]) > _NEW_MAP_METRES
            number += int(far or (np.trace(jump) - 2) / 2 < _NEW_MAP_COSINE)
        earlier, stamp = map_from_odom, stamp_ns(edges[1]) / 1e9
        yield replace(UNMAPPED, stamp=stamp, reason="", map_number=number, map_from_helmet=pose)

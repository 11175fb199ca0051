"""3D body pose and scene depth from a helmet with two downward fisheye cameras."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ego_pose_ros.errors import InputError
    from ego_pose_ros.geometry.calibration import load_rig
    from ego_pose_ros.geometry.skeleton import JOINT_NAMES
    from ego_pose_ros.mapping.mapper import SceneMapper
    from ego_pose_ros.pose.tracker import PoseTracker
    from ego_pose_ros.records import Status

# colcon generates `ego_pose_ros.msg` in its install folder, which a source checkout would hide.
__path__ = pkgutil.extend_path(__path__, __name__)
__all__ = ["JOINT_NAMES", "InputError", "PoseTracker", "SceneMapper", "Status", "load_rig"]

# Imported on first use: mapping is an optional install, and `ego-pose --help` should be quick.
_MODULES = {
    "InputError": "errors",
    "JOINT_NAMES": "geometry.skeleton",
    "PoseTracker": "pose.tracker",
    "SceneMapper": "mapping.mapper",
    "Status": "records",
    "load_rig": "geometry.calibration",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""SceneMapper: the helmet's pose and the scene's depth, from the stereo stream."""

import logging
from importlib.util import find_spec

from ego_pose_ros.errors import install_remedy


def can_map() -> bool:
    """Whether mapping's libraries are installed. If not, it warns that the run goes on without."""
    missing = [name for name in ("pycolmap", "open3d") if find_spec(name) is None]
    if missing:
        logging.getLogger(__name__).warning(
            "Going on without mapping, which needs %s: legs are less accurate, and there is no "
            "floor or path. %s.",
            " and ".join(missing),
            install_remedy("mapping"),
        )
    return not missing

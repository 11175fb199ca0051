"""The one exception that stands for a user's mistake, and a common remedy."""


class InputError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def install_remedy(extra: str) -> str:
    """How to add one of the package's extras. pip finds the package where it is installed."""
    return f'Run pip install "ego_pose_ros[{extra}]"'

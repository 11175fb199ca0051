"""`python -m ego_pose_ros` is `ego-pose`."""

import sys

from ego_pose_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

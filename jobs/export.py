"""Export the features of many videos. With --out on s3://, a stopped job goes on where it was.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/export.py SOURCE OPTIONS
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))

"""Classify many videos. With --out on s3://, a stopped job goes on where it was.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/predict.py MODEL VIDEO...
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))

"""Decode the videos and compute their flow, into the store.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/extract.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["extract", *sys.argv[1:]]))

"""Train both streams.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/train.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

"""Score the test videos and write the report.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/evaluate.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))

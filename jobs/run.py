"""Extract, train, sweep and evaluate. Finished work is skipped.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/run.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))

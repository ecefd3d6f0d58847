"""Search fusions and stream weights on the validation videos.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/sweep.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))

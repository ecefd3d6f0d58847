"""Check that a recipe's storage, MLflow, nodes and resources are all there.

ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/doctor.py RECIPE [key=value]
"""

import sys

from twostream.cli import main

if __name__ == "__main__":
    sys.exit(main(["doctor", *sys.argv[1:]]))

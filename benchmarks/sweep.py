"""Time a cached sweep against an end-to-end one, on streams that are already trained.

    python -m benchmarks.sweep RECIPE [key=value ...]

Both run as commands, so each pays for Ray's start, and the cached one for building its cache.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.page import machine, publish, table
from benchmarks.timing import command
from twostream.job.dataset import output_of
from twostream.recipes.loading import load_recipe

_TRIALS = {"cached": 100, "end_to_end": 2}
_END_TO_END_EPOCHS = 2


def main() -> None:
    arguments = sys.argv[1:]
    command("train", *arguments)
    trained = Path(str(output_of(load_recipe(arguments[0], arguments[1:]))))
    rows, rates = [], {}
    for mode, trials in _TRIALS.items():
        with tempfile.TemporaryDirectory() as output:
            for kept in ("initial", "training"):
                shutil.copytree(trained / kept, Path(output, kept))
            settings = [f"sweep.mode={mode}", f"sweep.trials={trials}", f"output={output}"]
            if mode == "end_to_end":  # refitting its winner would be a training, but no trial
                settings += ["train.refit=false", f"train.fused.epochs={_END_TO_END_EPOCHS}"]
            began = time.perf_counter()
            done = command("sweep", *arguments, *settings)["trials"]
            seconds = time.perf_counter() - began
        rates[mode] = done * 3600 / seconds
        rows.append([f"`{mode}`", str(done), f"{seconds:.0f}", f"{rates[mode]:,.0f}"])
    ratio = f"Cached trials come {rates['cached'] / rates['end_to_end']:.0f} times as fast."
    publish(
        "sweep",
        table(["Mode", "Trials", "Seconds", "Trials an hour"], rows),
        f"{ratio} {machine('ray', 'torch')}",
    )


if __name__ == "__main__":
    main()

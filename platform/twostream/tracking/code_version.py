"""Which code made a run."""

import hashlib
import shutil
import subprocess
from functools import cache
from pathlib import Path

import twostream


@cache
def code_version() -> dict[str, str]:
    """Tags for the release, a hash of the source, and the commit if this is a checkout."""
    package = Path(twostream.__file__).parent
    source = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    tags = {
        "twostream.version": twostream.__version__,
        "twostream.source_sha256": hashlib.sha256(source).hexdigest()[:16],
    }
    if (package.parents[1] / ".git").exists() and shutil.which("git"):
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=package, capture_output=True, text=True
        )
        tags["mlflow.source.git.commit"] = git.stdout.strip()
    return tags

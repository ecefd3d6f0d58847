"""Writing a benchmark's results into its section of docs/performance.md."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def publish(section: str, *paragraphs: str, page: Path = PAGE) -> None:
    """Print the paragraphs, and put them between `<!-- section -->` and `<!-- /section -->`."""
    text = "\n\n".join(paragraphs)
    print(text, end="\n\n")
    opening, closing = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, rest = page.read_text("utf-8").partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise SystemExit(f"{page} has no section between {opening} and {closing}.")
    page.write_text(f"{before}{opening}\n{text}\n{closing}{after}", "utf-8")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine(*packages: str) -> str:
    """A sentence that names this processor and the versions of some installed packages."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        details = cpuinfo.read_text()
        if name := re.search(r"model name\s*: (.+)", details):
            processor = name[1] + (" with AVX-512" if "avx512f" in details else "")
    versions = "".join(f", {package} {version(package)}" for package in packages)
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}{versions}."

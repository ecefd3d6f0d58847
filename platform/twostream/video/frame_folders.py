"""Folders of numbered pictures, which count as videos. Importing this does not load PyAV."""

import re
from itertools import pairwise
from pathlib import Path

from twostream.video.errors import VideoError

_NUMBERED_PICTURE = re.compile(r".*\d\.(jpe?g|png)", re.IGNORECASE)
_HIDDEN_OR_FLOW = re.compile(r"\.|(flow_?)?[xy]_|flow_?[xy]\d", re.IGNORECASE)


def is_frame_file(name: str) -> bool:
    """Whether a name is like 00001.jpg or frame12.png. Stored flow, as in flow_x_1.jpg, is not."""
    return bool(_NUMBERED_PICTURE.fullmatch(name)) and not _HIDDEN_OR_FLOW.match(name)


def frame_files(folder: Path) -> list[Path]:
    """The frames directly inside a folder, in numeric order."""
    names = [file.name for file in folder.iterdir() if is_frame_file(file.name)]
    if not names:
        raise VideoError("The folder holds no numbered JPEG or PNG files.")
    numbered = sorted((list(map(int, re.findall(r"\d+", name))), name) for name in names)
    for (number, name), (next_number, next_name) in pairwise(numbered):
        if number == next_number:
            raise VideoError(f"The frames {name} and {next_name} have the same number.")
    return [folder / name for _, name in numbered]

"""Lists of `path label` lines, as MMAction2 uses."""

import re
from functools import cache, partial

from twostream.datasets.columns import means
from twostream.datasets.files import VideoFiles, has_video_extension
from twostream.datasets.listing import Listing, Row
from twostream.datasets.matching import Matcher
from twostream.datasets.sample import Subset
from twostream.datasets.table_lists import labels_in
from twostream.datasets.text import ListFile

_FORM = "a video's path, a space and one label (or, in a CSV, a header such as 'path,label')"
_NUMBERS_AT_THE_END = re.compile(r"(\s+[0-9]{1,9})+$")


def read_plain_list(
    file: ListFile, subset: Subset, multi_label: bool | None, files: VideoFiles, matcher: Matcher
) -> Listing:
    """The label is a line's last word, so that the path may hold spaces; several are numbers."""

    def is_video(text: str) -> bool:
        return has_video_extension(text) or matcher.knows(text)

    named = cache(partial(labels_in, multi_label=multi_label))
    rows: list[Row] = []
    numbers: list[int] = []
    for number, line in file.filled_lines():
        *before, last = (word.strip('"') for word in line.rsplit(None, 1))
        path = before[0] if before else last
        if not rows and means("path", path) and (not before or means("label", last)):
            continue
        if not before or (not has_video_extension(path) and is_video(line.strip('"'))):
            rows.append(Row(line.strip('"'), (), subset))
        else:
            labels = named(last)
            while last.isdecimal() and not is_video(path) and _NUMBERS_AT_THE_END.search(path):
                path, label = path.rsplit(None, 1)
                path, labels = path.strip('"'), (label, *labels)
            rows.append(Row(path, labels, subset))
        numbers.append(number)

    with_extension = sum(has_video_extension(row.path) for row in rows)
    is_labelled = any(row.labels for row in rows)
    for number, row in zip(numbers, rows, strict=True):
        is_path = is_video(row.path) or not (with_extension or _holds_a_file_name(row.path))
        if not is_path or (is_labelled and not row.labels):
            raise file.unexpected(number, _FORM)
    if _has_frame_counts(rows, files):
        rows = [row._replace(labels=row.labels[1:]) for row in rows]
    elif multi_label is None:
        _refuse_other_numbers(file, numbers, rows)
    rows = [
        row._replace(labels=(*dict.fromkeys(row.labels),)) if row.labels[1:] else row
        for row in rows
    ]
    return Listing("path-label lists", rows)


def _holds_a_file_name(text: str) -> bool:
    return any(map(has_video_extension, re.split(r"[\s,;|]+", text)))


def _has_frame_counts(rows: list[Row], files: VideoFiles) -> bool:
    """MMAction2 lists a folder of frames as `path frames label`, at times with one frame fewer."""
    counts = {str(len(frames) - less) for frames in files.frame_folders.values() for less in (0, 1)}
    if not all(row.labels[1:] for row in rows):
        return False
    return 2 * sum(row.labels[0] in counts for row in rows) > len(rows)


def _refuse_other_numbers(file: ListFile, numbers: list[int], rows: list[Row]) -> None:
    """Several numbers are labels, unless they look like a span or a count of frames."""
    numeric = [
        (n, row)
        for n, row in zip(numbers, rows, strict=True)
        if row.labels[1:] and "".join(row.labels).isdecimal()
    ]
    if not numeric:
        return
    if len(numeric) == len(rows) and all(
        len(r.labels) == 3 and int(r.labels[0]) < int(r.labels[1]) for r in rows
    ):
        raise file.error(
            numbers[0],
            "the three numbers may be labels, or a start, an end and a label; set "
            "data.multi_label=true, or add the header 'path start end label'",
        )
    for number, row in numeric:
        if not has_video_extension(row.path):
            raise file.error(
                number,
                "the first number may be a label or a count of frames; set "
                "data.multi_label=true, or remove the counts",
            )

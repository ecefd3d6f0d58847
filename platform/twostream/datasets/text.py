"""A list file as lines of text, within the limits on its length."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from charset_normalizer import from_bytes

from twostream.errors import InputError
from twostream.storage import Location

MAX_LIST_BYTES = 512 * 2**20
MAX_LIST_LINES = 5_000_000
MAX_LINE_CHARACTERS = 10_000
MAX_CELLS = 50_000_000

# What spreadsheets save. With more code pages, a list with one accent is taken for Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_CHAOS = 0.2
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')


def over_limit(name: str, limit: str) -> InputError:
    return InputError(f"{name} is over the limit of {limit} a list.")


def list_bytes(location: Location) -> bytes:
    if location.size() > MAX_LIST_BYTES:
        raise over_limit(location.name, f"{MAX_LIST_BYTES // 2**20} MiB")
    return location.read_bytes()


@dataclass(frozen=True)
class ListFile:
    name: str
    lines: list[str]  # each with its line end
    sheet: str = ""  # its title, if it is a sheet of a workbook
    is_json: bool = False

    @classmethod
    def read(cls, location: Location, longest_line: int = MAX_LINE_CHARACTERS) -> "ListFile":
        return cls.decode(location.name, list_bytes(location), longest_line)

    @classmethod
    def decode(
        cls, name: str, content: bytes, longest_line: int = MAX_LINE_CHARACTERS
    ) -> "ListFile":
        text = _decoded(name, content)
        if max(text.count("\n"), text.count("\r")) > MAX_LIST_LINES:
            raise over_limit(name, f"{MAX_LIST_LINES:,} lines")
        if not text or text.isspace():
            raise InputError(f"{name} is empty.")
        # One spelling of each accent, so that a class or a group cannot fall in two.
        lines = io.StringIO(normalize("NFC", text), newline=None).readlines()
        if name.lower().endswith((".json", ".jsonl")) or _JSON_OPENING.match(text):
            return cls(name, lines, is_json=True)
        file = cls(name, lines)
        for number, line in enumerate(lines, 1):
            if len(line) > longest_line:
                raise file.error(number, f"over the limit of {longest_line:,} characters")
        return file

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The number and the stripped text of each line that is not blank."""
        for number, line in enumerate(self.lines, 1):
            if stripped := line.strip():
                yield number, stripped

    def pairs(self, form: str) -> Iterator[tuple[int, str, str]]:
        """Each line's number, its text up to the last word, and that word."""
        for number, line in self.filled_lines():
            words = line.rsplit(None, 1)
            if len(words) != 2:
                raise self.unexpected(number, form)
            yield number, words[0], words[1]

    def unexpected(self, number: int, form: str) -> InputError:
        return self.error(number, f"expected {form}, not {self.lines[number - 1].strip()[:120]!r}")

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {number}: {cause}.")


def _decoded(name: str, content: bytes) -> str:
    """Valid UTF-8 is taken as it is, however odd its names look."""
    matches = from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    for match in sorted(matches, key=lambda match: match.encoding != "utf_8"):
        if (match.encoding == "utf_8" or match.bom or match.chaos < _MAX_CHAOS) and (
            "\0" not in (text := str(match))
        ):
            return text
    raise InputError(f"{name} is not text in a known encoding; save it as UTF-8 CSV.")

"""What every command has in common."""

import argparse
import os
import re
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, TextIO

Commands = argparse._SubParsersAction

_LINES_SHOWN = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Reply(NamedTuple):
    value: Any  # for --json
    text: str  # for people
    status: int = 0


def add_command(
    commands: Commands, name: str, summary: str, action: Callable[[argparse.Namespace], Reply]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--json",
        action="store_true",
        default=argparse.SUPPRESS,
        help="print the result as one JSON value",
    )
    parser.set_defaults(action=action)
    return parser


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipe", metavar="RECIPE", help="a YAML file, or a name such as quickstart"
    )
    parser.add_argument("overrides", metavar="key=value", nargs="*", help="as in train.epochs=3")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def amount(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def printable(text: str) -> str:
    """A file's or a class's name may hold characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def print_result(text: str, stream: TextIO) -> bool:
    """False if the reader has gone, as `head` does once it has its lines."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # Python flushes once more at exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def first_lines(lines: Sequence[str]) -> list[str]:
    """A long list, cut short for the terminal."""
    if len(lines) <= _LINES_SHOWN:
        return list(lines)
    return [
        *lines[:_LINES_SHOWN],
        f"... and {len(lines) - _LINES_SHOWN:,} more; --json has them all",
    ]


def table(rows: Sequence[Sequence[object]], text_columns: Container[int] = (0,)) -> str:
    """Columns of plain text. Those of text are flush left, and the rest flush right."""
    cells = [
        [f"{c:.3f}" if isinstance(c, float) else "-" if c is None else str(c) for c in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if at in text_columns else str.rjust for at in range(len(widths))]
    return "\n".join(
        "  ".join(pad(c, width) for pad, c, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in cells
    )

"""What every command has in common."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Commands = argparse._SubParsersAction

_LINES_SHOWN = 20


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


def first_lines(lines: Sequence[str]) -> list[str]:
    """A long list, cut short for the terminal."""
    if len(lines) <= _LINES_SHOWN:
        return list(lines)
    return [
        *lines[:_LINES_SHOWN],
        f"... and {len(lines) - _LINES_SHOWN:,} more; --json has them all",
    ]


def table(rows: Sequence[Sequence[object]]) -> str:
    """Columns of plain text, the first flush left and the rest flush right."""
    cells = [
        [f"{c:.3f}" if isinstance(c, float) else "-" if c is None else str(c) for c in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )

"""Parse the arguments, run one command, and turn its end into output and an exit status."""

import argparse
import atexit
import gc
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import twostream
from twostream.cli import (
    data_commands,
    exchange_commands,
    judging_commands,
    model_commands,
    pipeline_commands,
    run_commands,
    watch_command,
)
from twostream.cli.command import print_result, printable
from twostream.cli.display import display
from twostream.cluster.process_state import collect_garbage_less_often
from twostream.errors import InputError, JobError, did_you_mean
from twostream.redaction import redact


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{_without_urls(message)}; see {self.prog} --help.")


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    collect_garbage_less_often()
    atexit.register(gc.freeze)  # A last collection of all that torch imports takes half a second.
    try:
        arguments = _parse(argv)
        with display():
            reply = arguments.action(arguments)
    except InputError as error:
        return _fail(error, 2)
    except (JobError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return _fail("Stopped. The same command goes on from here.", 1)
    text = json.dumps(reply.value, indent=2) if arguments.json else printable(reply.text)
    print_result(text, sys.stdout)
    return reply.status


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="twostream", description=twostream.__doc__)
    parser.add_argument("--version", action="version", version=twostream.__version__)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON value")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (
        pipeline_commands,
        run_commands,
        model_commands,
        watch_command,
        judging_commands,
        data_commands,
        exchange_commands,
    ):
        module.register(commands)
    word = next((w for w in (sys.argv[1:] if argv is None else argv) if w[:1] != "-"), None)
    if word and word not in commands.choices:
        hint = did_you_mean(word, commands.choices).rstrip(".") or "; see twostream --help."
        raise InputError(f"There is no command {_without_urls(word)!r}{hint}")
    # argparse gives up on a list of words once an option has come between them.
    arguments, rest = parser.parse_known_args(argv)
    words = next((vars(arguments)[k] for k in ("overrides", "inputs") if k in arguments), None)
    if rest and (words is None or any(word.startswith("-") for word in rest)):
        parser.error(f"unknown argument {rest[0]}")
    if words is not None:
        words += rest
    return arguments


def _without_urls(text: str) -> str:
    """A misplaced argument is quoted, and a stream's URL may hold a token anywhere."""
    return re.sub(r"\w+://[^\s']+", "URL", text)


def _fail(error: object, status: int) -> int:
    print(printable(redact(f"twostream: {error}")), file=sys.stderr)
    return status

"""The command that applies a model to live video."""

import json
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from twostream.cli.command import Commands, add_command, amount, positive, print_result
from twostream.cli.model_commands import MODEL_HELP, add_model_options
from twostream.errors import InputError

if TYPE_CHECKING:
    from twostream.live.answers import Answers
    from twostream.live.events import Events

_LONGEST_WINDOW_SECONDS = 120  # Its frames are all in memory.


def register(commands: Commands) -> None:
    parser = add_command(commands, "watch", "follow live video, and print JSON lines", watch)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    # As a list it takes any stray word, which the parser would otherwise quote in an error.
    parser.add_argument(
        "inputs",
        metavar="SOURCE",
        nargs=1,
        help="a camera's number or device, a stream's URL, - for a pipe, or a file",
    )
    classifier = parser.add_argument_group("for a classifier")
    classifier.add_argument("--window", type=amount, help="the seconds that an answer covers (3)")
    classifier.add_argument("--every", type=amount, help="the seconds between answers (1)")
    classifier.add_argument("--top", type=positive, help="how many classes to give (5)")
    parser.add_argument_group("for a detector").add_argument(
        "--delay", type=amount, help="the seconds from an event's end to its line (2)"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"))
    add_model_options(parser)
    parser.set_defaults(stdout=sys.stdout)  # While a command runs, `sys.stdout` leads to stderr.


def watch(arguments: Namespace) -> NoReturn:
    with suppress(KeyboardInterrupt):
        _print_lines(arguments)
    sys.exit(0)  # The lines were the result, and no reply may follow them.


def _print_lines(arguments: Namespace) -> None:
    from twostream.live.sources import find_source

    if len(arguments.inputs) > 1:
        raise InputError("watch takes one MODEL and one SOURCE; put a URL in quotes.")
    source = find_source(arguments.inputs[0])
    from twostream.live import watching

    follower = _follower(arguments)
    watching.warm_up(follower.model)
    with _stop_on_signals() as stop, closing(watching.watch(follower, source, stop)) as lines:
        for line in lines:
            if not print_result(json.dumps(line), arguments.stdout):
                return


def _follower(arguments: Namespace) -> "Answers | Events":
    from twostream.inference.detector import Detector
    from twostream.live.answers import Answers
    from twostream.live.events import Events
    from twostream.loading import load_model

    names = ("window", "every", "top", "delay")
    given = {name: value for name in names if (value := vars(arguments)[name])}
    for name in ("window", "every"):
        if given.get(name, 0) > _LONGEST_WINDOW_SECONDS:
            raise InputError(f"--{name} is limited to {_LONGEST_WINDOW_SECONDS} seconds.")
    model = load_model(
        arguments.model, arguments.device, arguments.tracking_uri, arguments.trust_code
    )
    if isinstance(model, Detector):
        if unfit := sorted(given.keys() - {"delay"}):
            raise InputError(f"--{unfit[0]} is for a classifier, and this model finds events.")
        return Events(model, **given)
    if "delay" in given:
        raise InputError("--delay is for a model of events, and this one classifies.")
    return Answers(model, **given)


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C and a service manager's stop let the events that are open get their lines."""
    stop = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: stop.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

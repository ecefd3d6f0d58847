"""Applying a model to many videos: the one path of `predict`, `detect` and feature exports.

Work begins on this machine, and moves to Ray only once that is sure to be quicker.
"""

import logging
import os
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

import twostream
from twostream.cluster import session
from twostream.cluster.child import Child
from twostream.cluster.nodes import check_nodes
from twostream.config import fingerprint
from twostream.datasets.digests import file_digest
from twostream.datasets.unlabelled import Found, look_up
from twostream.errors import InputError
from twostream.flow.config import Device
from twostream.models.card import CARD_FILE, read_card
from twostream.plugins import source_digest
from twostream.progress import track
from twostream.stages.apply.ledger import Answer, Journal, Ledger, Video
from twostream.stages.apply.worker import Setup, Task, answer_batch, answer_or_set_aside
from twostream.storage import Location
from twostream.storage.local import LocalLocation

log = logging.getLogger(__name__)

_MOST_VIDEOS_IN_PROCESS = 1  # More go to a child process, so that one crash cannot stop the rest.
_MOST_VIDEOS_ON_THE_DRIVER = 10  # More go to the cluster at once, if there is one.
_SECONDS_TO_MEASURE = 3
# Ray starts in about 15 seconds, and one worker for each core gains a fifth or more.
_SECONDS_WORTH_RAY = 120
_MOST_VIDEOS_A_BATCH, _MOST_BYTES_A_BATCH = 64, 64 * 2**20
_SHARES_A_CORE = 4


@dataclass(frozen=True)
class Model:
    folder: Location
    device: Device = "auto"
    trust_code: bool = False
    stall_seconds: float = 300

    def files(self) -> list[Location]:
        """The model's own, without any outputs or notes that somebody keeps beside them."""
        flow = read_card(self.folder).flow
        named = (CARD_FILE, flow and flow.weights)
        paths = sorted(entry.path for entry in self.folder.walk() if "/" not in entry.path)
        return [self.folder / p for p in paths if p in named or p.endswith(".safetensors")]

    def identity(self) -> str:
        """A hash of its files and of the code that runs them. Moving the folder keeps it."""
        card = read_card(self.folder)
        digests = [
            file_digest(file.uri, file.size())
            if isinstance(file, LocalLocation)
            else (look_up(file.uri) or Found("")).version
            for file in self.files()
        ]
        code = [twostream.__version__, *map(source_digest, card.model.import_paths)]
        return fingerprint(digests, code, card.flow and card.flow.identity())


@contextmanager
def apply_model(
    model: Model, task: Task, videos: Iterable[Found], out: Location | None
) -> Iterator[Ledger]:
    """Gives every video's answer. Beside `out`, if there is one, a stopped job keeps its work."""
    card = read_card(model.folder)
    if not model.trust_code:
        card.refuse_foreign_code("pass --trust-code")
    task.check(card)
    journal = None
    if out:
        parts = out.parent / f".{out.name}.parts"
        journal = Journal(parts, lambda: fingerprint(model.identity(), ascii(task)))
    with closing(Ledger(videos, task.id_of, journal)) as ledger:
        if reused := ledger.reused:
            log.info("%s: %d videos are done already", task.title, reused)
        try:
            with (
                session.session(),
                track(task.title, ledger.left.videos or 1) as update,
                closing(_answers(model, task, ledger)) as answers,
            ):
                for done, answer in enumerate(answers, 1):
                    ledger.record(answer.saved())
                    update(done)
        finally:
            # A job of a few seconds leaves nothing beside its output.
            if journal and (journal.is_begun or ledger.left.videos):
                journal.save()
        if ledger.count == 1 and (error := next(ledger.results())[1].get("error")):
            raise InputError(error)
        yield ledger


def _answers(model: Model, task: Task, ledger: Ledger) -> Generator[Answer, None, None]:
    if not ledger.left.videos:
        return
    videos, has_cluster = ledger.missing(), _has_cluster()
    if not (has_cluster and ledger.left.videos > _MOST_VIDEOS_ON_THE_DRIVER):
        setup = Setup(task, model.folder, model.device, model.stall_seconds)
        yield from _while_quicker_here(setup, videos, ledger, has_cluster)
    if ledger.left.videos:
        yield from _on_ray(model, task, videos, ledger)


def _has_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local") and not session.is_embedded()


def _while_quicker_here(
    setup: Setup, videos: Iterator[Video], ledger: Ledger, has_cluster: bool
) -> Iterator[Answer]:
    """Answers from this machine, until their pace shows that Ray would finish sooner."""
    # On this machine Ray gains only if each core has a video of its own.
    fewest_for_ray = 2 if has_cluster else os.cpu_count() or 1
    with ExitStack() as stack:
        answer: Callable[[Video], Answer]
        if ledger.count <= _MOST_VIDEOS_IN_PROCESS:
            answer = setup.load()
        else:
            child = stack.enter_context(closing(Child(setup.load_watched)))
            answer = partial(answer_or_set_aside, child)
        yield answer(next(videos))  # The first also pays for warming up, so it is not timed.
        began, at_first = time.monotonic(), ledger.left
        for video in videos:
            yield answer(video)
            left, seconds = ledger.left, time.monotonic() - began
            # Time may go with the number of videos or with their size, so both must agree.
            to_come = min(
                now / max(then - now, 1) for now, then in zip(left, at_first, strict=True)
            )
            is_long = seconds > _SECONDS_TO_MEASURE and to_come * seconds > _SECONDS_WORTH_RAY
            if is_long and left.videos >= fewest_for_ray > 1:
                return


def _on_ray(model: Model, task: Task, videos: Iterator[Video], ledger: Ledger) -> Iterator[Answer]:
    session.start()
    from twostream.cluster.batches import map_batches
    from twostream.cluster.shared_files import SharedFiles

    session.connect()
    session.ship(read_card(model.folder).model.import_paths)
    folder: Location | SharedFiles = model.folder
    if not session.is_embedded():
        if file := task.shared_file(video for video, _ in ledger.results()):
            check_nodes({"VIDEO": file}, {})
        if isinstance(model.folder, LocalLocation):
            folder = SharedFiles(model.files())
    work = partial(answer_batch, task, folder, model.stall_seconds, uuid.uuid4().hex)
    batches = in_batches(videos, ledger.left.videos, max(int(session.total("CPU")), 1))
    with closing(map_batches(work, batches, model.device, "--device")) as results:
        for answers in results:
            yield from answers


def in_batches(videos: Iterable[Video], count: int, cores: int) -> Iterator[list[Video]]:
    """The batches shrink towards the end, so that all workers finish together."""
    batch, size = [], 0
    for done, video in enumerate(videos, 1):
        batch.append(video)
        size += video.size
        share = (count - done) / (_SHARES_A_CORE * cores)
        if len(batch) >= min(share, _MOST_VIDEOS_A_BATCH) or size >= _MOST_BYTES_A_BATCH:
            yield batch
            batch, size = [], 0

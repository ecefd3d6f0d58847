"""Answering for one video after another, whatever is wrong with some of them."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

from twostream.cluster.child import Child, ChildDiedError
from twostream.datasets.files import stem
from twostream.errors import InputError, JobError
from twostream.extraction.watchdog import exit_if_stalled
from twostream.models.card import ModelCard
from twostream.stages.apply.ledger import Answer, Video
from twostream.storage import Location, locate

if TYPE_CHECKING:
    from twostream.cluster.shared_files import SharedFiles

_TRIES = 2  # The first death may be for want of memory that a neighbour took.
_SLOWEST_BYTES_A_SECOND = 500_000  # of fetching a video and reading through it

_on_this_worker: dict[str, Child] = {}


class Task(ABC):
    """What is asked about each video. Its `repr` must hold every option that changes an answer."""

    title: ClassVar[str]

    @abstractmethod
    def check(self, card: ModelCard) -> None:
        """Refuse the wrong kind of model."""

    @abstractmethod
    def answer(self, model: Any, video: Video) -> Answer: ...

    def id_of(self, name: str) -> str:
        """A player finds a video's subtitles by this name."""
        return stem(name)

    def shared_file(self, videos: Iterable[Video]) -> Location | None:
        """A file that every node must be able to read."""
        files = (locate(video.name) for video in islice(videos, 100) if video.size)
        return next((file for file in files if file.is_file()), None)


@dataclass(frozen=True)
class Setup:
    task: Task
    folder: Location  # of a model whose code is trusted
    device: str
    stall_seconds: float
    on_one_thread: bool = False

    def load(self) -> Callable[[Video], Answer]:
        return partial(self._answer, self._model())

    def load_watched(self) -> Callable[[Video], Answer]:
        """The process ends if a video keeps the networks waiting for too long."""

        def note_progress(*_: object) -> None:
            with exit_if_stalled(0):  # Leaving this starts the enclosing watch afresh.
                pass

        model = self._model()
        for encoder in model.encoders.values():
            encoder.intake.register_forward_hook(note_progress)

        def answer(video: Video) -> Answer:
            with exit_if_stalled(self.stall_seconds + video.size / _SLOWEST_BYTES_A_SECOND):
                return self._answer(model, video)

        return answer

    def _model(self) -> Any:
        import cv2
        import torch

        from twostream.inference.opening import open_model

        if self.on_one_thread:
            cv2.setNumThreads(1)
            torch.set_num_threads(1)
        model = open_model(self.folder, self.device, trust_code=True)
        _ = model.estimator  # Its faults are the model's, and must not be blamed on a video.
        return model

    def _answer(self, model: Any, video: Video) -> Answer:
        try:
            return self.task.answer(model, video)
        except (InputError, FileNotFoundError, PermissionError) as error:
            return _set_aside(video, str(error))
        except (JobError, OSError) as error:
            if getattr(error, "errno", None) == errno.ENAMETOOLONG:
                return _set_aside(video, "No file can have so long a name.")
            raise  # The others concern every video, as an outage does.
        except Exception as error:  # Odd files make decoders and networks raise anything.
            return _set_aside(video, f"{type(error).__name__}: {error}".partition("\n")[0])


def answer_or_set_aside(child: Child, video: Video) -> Answer:
    for _ in range(_TRIES):
        with suppress(ChildDiedError):
            return child(video)
    return _set_aside(video, f"It hung or crashed a worker {_TRIES} times.")


def answer_batch(
    task: Task,
    folder: "Location | SharedFiles",
    stall_seconds: float,
    job: str,
    videos: list[Video],
    device: str,
) -> list[Answer]:
    """On a Ray worker, which keeps the job's model in a child from one batch to the next."""
    if job not in _on_this_worker:
        while _on_this_worker:
            _on_this_worker.popitem()[1].close()
        here = folder if isinstance(folder, Location) else folder.folder()
        setup = Setup(task, here, device, stall_seconds, on_one_thread=True)
        _on_this_worker[job] = Child(setup.load_watched)
    child = _on_this_worker[job]
    return [answer_or_set_aside(child, video).saved(on_this_disk=False) for video in videos]


def _set_aside(video: Video, cause: str) -> Answer:
    return Answer(video, {"error": cause if video.name in cause else f"{video.name}: {cause}"})

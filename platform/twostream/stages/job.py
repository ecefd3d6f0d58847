"""One recipe being carried out: its data, its places, its MLflow run and its cluster."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import yaml

from twostream.config import fingerprint
from twostream.errors import InputError, JobError
from twostream.recipes.recipe import Recipe
from twostream.stages import cluster, doctor
from twostream.stages.corpus import Corpus, open_corpus
from twostream.storage import Location, locate
from twostream.store.layers import FRAMES, flow_layers
from twostream.tracking import provenance
from twostream.tracking.runs import Run, Tracker
from twostream.training.config import WHERE_AND_HOW, ExtraDataConfig
from twostream.workspace import workspace

# These say where and how a job runs, not what it computes.
_NOT_PART_OF_THE_RESULT = (
    *("tracking.", "extract.", "flow.device"),
    *(f"train.{key}" for key in WHERE_AND_HOW),
)


def output_of(recipe: Recipe) -> Location:
    return locate(recipe.output or workspace() / "output")


class Job:
    """As a context, it ends the parent run as finished or failed."""

    def __init__(
        self, recipe: Recipe, parent: Run | None = None, tracked: bool = True, trains: bool = True
    ) -> None:
        """Unless it `trains`, the cluster need have no room for the recipe's training workers."""
        self.trains = trains and recipe.evaluate.model is None
        self.recipe, self.output = recipe, output_of(recipe)
        self.corpus = open_corpus(recipe.data, recipe.store, recipe.seed, self.output)
        self.flow_layers = flow_layers(dict(recipe.flow.identity()), recipe.model.sources)
        self.layers = [FRAMES, *self.flow_layers.values()]
        self._is_tracked, self._is_connected = tracked, False

        settings = recipe.flat()
        self.settings = {
            k: v for k, v in settings.items() if not k.startswith(_NOT_PART_OF_THE_RESULT)
        }
        catalog = self.corpus.catalog
        self._store_fingerprint = fingerprint(self.corpus.fingerprint(catalog.videos), self.layers)
        self.run = Run(
            parent.tracker if parent else Tracker(recipe.tracking, self.output),
            recipe.name,
            (self.settings, self._store_fingerprint, catalog.assignment()),
            params=settings,
            tags={"recipe": recipe.name, "stage": "run", "store": self._store_fingerprint},
            parent=parent,
            once=False,
        )
        self.run.is_logged = not tracked
        self.run.on_open = self._log_provenance

    @cached_property
    def extra_corpora(self) -> dict[str, list[Corpus]]:
        """The other datasets that each stream also learns from."""
        return {
            name: list(map(self._open_extra, self.recipe.train.phase(name).extra_data))
            for name in self.recipe.model.streams
        }

    def _open_extra(self, extra: ExtraDataConfig) -> Corpus:
        # Flow is in pixels a frame, so another size or rate would be another scale of motion.
        frames = self.recipe.data.frames.model_dump(exclude=extra.model_fields_set)
        return open_corpus(
            extra.model_copy(update=frames), extra.store, self.recipe.seed, self.output
        )

    def connect(self) -> None:
        """Call before any work on Ray. It fails now, rather than later, if the job cannot work."""
        if not self._is_connected:
            self.run.open()
            cluster.connect()
            doctor.check_resources(self)
            if self._is_tracked and not cluster.is_embedded():  # else its parent job has
                doctor.check_nodes(self)
            self._is_connected = True

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> None:
        if kind is None and not self.run.has_receipt:
            self.run.open()
        elif kind is not None and not issubclass(kind, InputError):
            with suppress(JobError, OSError):  # these may be the very failure
                self.run.open()
        self.run.__exit__(kind, error, trace)

    def _log_provenance(self) -> None:
        catalog, run = self.corpus.catalog, self.run
        resolved = yaml.safe_dump(self.recipe.model_dump(mode="json"), sort_keys=False)
        run.log_text(resolved, "recipe.yaml")
        run.log_text(yaml.safe_dump(catalog.assignment(), allow_unicode=True), "split.yaml")
        counts = {str(part): len(videos) for part, videos in catalog.parts.items()}
        name = "/".join(str(catalog.root).split("/")[-2:])
        provenance.log_dataset(run, name, str(catalog.root), self._store_fingerprint, counts)
        provenance.log_system_metrics(run)

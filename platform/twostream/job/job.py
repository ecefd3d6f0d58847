"""One recipe being carried out: its dataset, its places, its MLflow run and its cluster."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import yaml

from twostream import progress
from twostream.cluster import session
from twostream.cluster.nodes import check_nodes
from twostream.cluster.placement import extraction_demand, place_workers
from twostream.config import fingerprint
from twostream.errors import InputError, JobError
from twostream.job.adopt import adopt
from twostream.job.dataset import Dataset, open_dataset, output_of
from twostream.objectives import objective_for
from twostream.plugins import source_digest
from twostream.recipes.recipe import Recipe
from twostream.storage import Location, locate
from twostream.tracking import provenance, summary
from twostream.tracking.runs import Run, Tracker
from twostream.training.config import ExtraDataConfig

log = logging.getLogger(__name__)

# These keys say where and how a job runs. Changing them goes on in the same MLflow run.
_WHERE_AND_HOW: Any = {
    **dict.fromkeys(("store", "output", "tracking", "extract", "study"), True),
    "data": {"videos", "splits"},
    "flow": {"device"},
    "train": {
        "workers",
        "cpus_per_worker",
        "device",
        "compile",
        "sync_batch_norm",  # `batch_norm_shards` holds what it and `workers` do to the weights.
        "checkpoint_seconds",
        "max_restarts",
    },
}


class StepKind(NamedTuple):
    stage: str  # the tag of its MLflow runs
    folder: str  # under `output`
    last_file: str  # It is written last, so a step is done once this file is there.
    version: int  # Raise it when the same inputs would give another result.


@dataclass(frozen=True)
class Step:
    """A piece of work, with a folder named after all that it depends on.

    As a context it is an MLflow run, which a finished step logs only if MLflow still lacks it.
    """

    kind: StepKind
    folder: Location
    run: Run

    @property
    def is_done(self) -> bool:
        return (self.folder / self.kind.last_file).is_file()

    def __enter__(self) -> Self:
        progress.reach(self.kind.stage)
        self.run.backdate(0)  # It may have waited for its turn.
        if not self.is_done:
            progress.announce_work()
            self.run.open()
        return self

    def __exit__(self, *ending: Any) -> None:
        self.run.__exit__(*ending)


class Job:
    """As a context, it keeps Ray for as long as it lasts, and ends its MLflow run."""

    def __init__(
        self,
        recipe: Recipe,
        *,
        tracked: bool = True,
        trains: bool = True,
        needs_labels: bool = True,
        is_trial: bool = False,
        parent: Run | None = None,
    ) -> None:
        """Unless it `trains`, the cluster need have no room for the recipe's training workers."""
        self.given, self.output, self.is_trial = recipe, output_of(recipe), is_trial
        self.trains = trains and recipe.evaluate.model is None
        recipe = adopt(recipe)
        self.plugin_digests = {path: source_digest(path) for path in recipe.import_paths}
        self.dataset = open_dataset(recipe, recipe.data, recipe.store, needs_labels)
        catalog = self.dataset.catalog
        self.objective = objective_for(catalog.multi_label or recipe.data.events)
        self.recipe = recipe.override(
            {f"train.{name}.optimiser": recipe.optimiser(name) for name in recipe.model.streams}
            | {"model.objective": self.objective.name}
        )
        self.why_chosen: str | None = None  # The sweep says why it chose its trial.
        self._is_tracked, self._is_connected, self._exits = tracked, False, ExitStack()

        self._data_digest = fingerprint(
            catalog.classes, catalog.subsets, *catalog.annotations.values()
        )
        settings = self.recipe.model_dump(
            mode="json", exclude_defaults=True, exclude=_WHERE_AND_HOW
        )
        self.run = Run(
            parent.tracker if parent else Tracker(recipe.tracking, self.output),
            recipe.name,
            (settings, recipe.train.batch_norm_shards, self.plugin_digests, self._data_digest),
            params=self._settled_params(),
            tags={"recipe": recipe.name, "stage": "run", "data": self._data_digest},
            parent=parent,
            once=False,
        )
        self.run.is_logged = not tracked
        self.run.on_open = self._log_provenance

    def step(
        self,
        kind: StepKind,
        depends_on: Mapping[str, object],
        name: str = "",
        params: Mapping[str, object] | None = None,
    ) -> Step:
        """`depends_on` lists all that decides the result. An empty entry counts as absent."""
        listed = {
            key: value
            for key, value in sorted(depends_on.items())
            if value not in (None, {}, [], ())
        }
        key = fingerprint(kind.version, listed)
        folder = self.output / kind.folder / (f"{name}-{key}" if name else key)
        return Step(
            kind, folder, self.run.child(f"{kind.stage} {name}".strip(), kind.stage, key, params)
        )

    def code_of(self, *names: str | None) -> list[str]:
        """The digests of those of these backbones, fusions and losses that are plug-ins."""
        return [self.plugin_digests[name] for name in names if name in self.plugin_digests]

    @cached_property
    def extra_datasets(self) -> dict[str, list[Dataset]]:
        """The other datasets that each stream also learns from."""
        return {
            name: list(map(self._open_extra, self.recipe.train.phase(name).extra_data))
            for name in self.recipe.model.streams
        }

    def expect_work(self) -> None:
        """Let Ray and MLflow start in the background."""
        progress.announce_work()
        self.run.open()
        session.start()

    def connect(self) -> None:
        """Call before any work on Ray. It fails now, rather than later, if the job cannot work."""
        if self._is_connected:
            return
        self.expect_work()
        with progress.busy("waiting for Ray"):
            session.connect()
        flow_device = self.recipe.flow.device if self.dataset.flow_layers else None
        extraction_demand(flow_device).refuse_if_hopeless()
        if self.trains:
            place_workers(self.recipe.train).demand.refuse_if_hopeless()
        # An untracked job works for another, such as a sweep, which has checked the nodes.
        if self._is_tracked and not session.is_embedded():
            with progress.busy("checking the nodes"):
                self.check_nodes()
        self._is_connected = True

    def check_nodes(self) -> list[str]:
        """Returns the nodes that did not answer."""
        catalog, places = self.dataset.catalog, {"store": self.dataset.store, "output": self.output}
        settings = places | {"tracking.uri": self.run.tracker.server.removeprefix("sqlite:///")}
        inside = [k for k, uri in settings.items() if str(uri).startswith(f"{locate(os.curdir)}/")]
        if inside and session.is_submitted():
            log.warning("Set %s: Ray deletes this job's own folder.", ", ".join(inside))
        video = catalog.root / catalog.files[0].id  # It is no file if a store stands in for it.
        return check_nodes({"data.videos": video} if video.is_file() else {}, places)

    def __enter__(self) -> Self:
        self._exits.enter_context(session.session())
        session.ship(self.plugin_digests)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> None:
        with self._exits:
            self._exits.callback(self.run.__exit__, kind, error, trace)
            if kind is None and (self.run.is_open or not self.run.has_receipt):
                self._describe_result()
            elif kind is not None and (self.run.is_open or not issubclass(kind, InputError)):
                with suppress(InputError, JobError, OSError):  # Logging may be what failed.
                    summary.describe_failure(self.run, error)

    def _settled_params(self) -> dict[str, Any]:
        """MLflow cannot change a parameter, so those that the sweep will choose wait for it."""
        recipe, searched = self.recipe, set[str]()
        if not recipe.evaluate.model:
            searched.update(*recipe.search_space().by_fusion.values())
            searched.update(["model.fusion"] * (recipe.model.fusion is None))
        return {key: value for key, value in recipe.flat().items() if key not in searched}

    def _describe_result(self) -> None:
        given = self.given.model_dump(mode="json", exclude_unset=True, exclude={"tracking"})
        text = yaml.safe_dump(given, sort_keys=False, allow_unicode=True, default_flow_style=None)
        command = "detect" if self.recipe.data.events else "predict"
        summary.describe_result(self.run, text, command, self.why_chosen)

    def _open_extra(self, extra: ExtraDataConfig) -> Dataset:
        # Flow is in pixels, so frames of another size would give another scale of motion.
        frames = self.recipe.data.frames.model_dump(exclude=extra.model_fields_set)
        return open_dataset(self.recipe, extra.model_copy(update=frames), extra.store)

    def _log_provenance(self) -> None:
        catalog, run = self.dataset.catalog, self.run
        resolved = yaml.safe_dump(self.recipe.model_dump(mode="json"), sort_keys=False)
        run.log_text(resolved, "recipe.yaml")
        split = yaml.dump(catalog.assignment(), Dumper=yaml.CSafeDumper, allow_unicode=True)
        run.log_text(split, "split.yaml")
        counts = {str(subset): len(samples) for subset, samples in catalog.subsets.items()}
        name = "/".join(str(catalog.root).split("/")[-2:])
        provenance.log_dataset(run, name, str(catalog.root), self._data_digest, counts)
        provenance.log_system_metrics(run)

"""What goes into a run's report and a sweep's."""

from collections.abc import Iterator, Mapping, Sequence

from twostream.events.metrics import Comparison
from twostream.inference.evaluation import MEASURE_NAMES, Evaluation
from twostream.inference.score_files import STREAMS, Scores, read_scores
from twostream.job.job import Job
from twostream.models.card import read_card
from twostream.report import choosing, samples, testing
from twostream.report.page import Block, Table, write_report
from twostream.stages.sweep.result import Swept
from twostream.stages.train.tasks import Model
from twostream.storage import Location


def evaluation_report(
    job: Job,
    folder: Location,
    result: Evaluation,
    model: Model,
    scores: Mapping[str, Scores],
    swept: Swept | None,
) -> None:
    streams = {name: scores[name] for name in STREAMS if name in scores}
    catalog, clips = model.data.usable, model.data.clips
    thresholds = read_card(model.folder).thresholds
    blocks = [
        *testing.headline(result, streams),
        *testing.by_class(streams, thresholds),
        *(_choosing(swept) if swept else ()),
        *samples.examples(clips, catalog.subsets[result.subset], list(streams.values())[-1]),
    ]
    counts = ", ".join(f"{len(own):,} {subset}" for subset, own in catalog.subsets.items())
    about = [f"{len(catalog.classes)} classes; samples: {counts}."]
    if swept and swept.trained is not model.trained:
        about.append(
            "The tested model was refitted on the training and validation samples together."
        )
    write_report(folder, job.recipe.name, " ".join([*about, *result.notes]), blocks)


def events_report(
    job: Job,
    folder: Location,
    result: Evaluation,
    model: Model,
    compared: Mapping[str, Sequence[Comparison]],
    swept: Swept | None,
) -> None:
    """`compared` has, by stream, one comparison for each sample of the result's subset."""
    rows = [[s, *(table[s] for table in result.metrics.values())] for s in compared]
    columns = ["Model", *(MEASURE_NAMES[measure] for measure in result.metrics)]
    write_report(folder, job.recipe.name, "", [Table("accuracy", "Test scores", columns, rows)])


def sweep_report(job: Job, folder: Location, swept: Swept) -> None:
    about = f"Chosen on {len(swept.search.groups):,} held-out samples." if swept.search else ""
    write_report(folder, f"{job.recipe.name}: sweep", about, list(_choosing(swept)))


def _choosing(swept: Swept) -> Iterator[Block]:
    if histories := {n: t.history() for n, t in swept.trained.tasks.items() if not t.is_frozen}:
        yield choosing.curves(histories)
    if search := swept.search:
        yield from choosing.trials(search.outcomes, search.winner)
        files = [search.folder / f"validation/{stream}.parquet" for stream in ("rgb", "flow")]
        if files[0].is_file():
            yield choosing.weight_curve(*map(read_scores, files))

"""What goes into a run's report and a sweep's."""

from collections.abc import Iterator, Mapping
from typing import Any

from twostream.inference.score_files import STREAMS, Scores, read_scores
from twostream.report.page import Block, write_report
from twostream.stages.job import Job
from twostream.stages.sweep import Swept
from twostream.storage import Location
from twostream.store.reader import Store


def evaluation_report(
    job: Job,
    folder: Location,
    result: dict[str, Any],
    scores: Mapping[str, Scores],
    swept: Swept | None,
) -> None:
    from twostream.report import samples, testing

    streams = {name: scores[name] for name in STREAMS if name in scores}
    store, layer = Store(job.corpus.store), job.flow_layers.get("forward")
    blocks = [
        *testing.headline(result, streams),
        *testing.by_class(streams),
        *(_choosing(swept) if swept else ()),
        *samples.examples(store, layer, list(streams.values())[-1]),
    ]
    counts = ", ".join(
        f"{len(videos):,} {part}" for part, videos in job.corpus.catalog.parts.items()
    )
    about = f"{len(job.corpus.catalog.classes)} classes; videos: {counts}."
    write_report(folder, job.recipe.name, about, blocks)


def sweep_report(job: Job, swept: Swept) -> Location:
    folder = job.output / "sweeps" / f"report-{swept.key}"
    with job.run.child("report", "report", folder.name) as run:
        if not (folder / "report.html").is_file():
            about = f"Chosen on {len(swept.trained.data.usable.validation)} validation videos."
            write_report(folder, f"{job.recipe.name}: sweep", about, list(_choosing(swept)))
        run.log_folder(folder)
    return folder / "report.html"


def _choosing(swept: Swept) -> Iterator[Block]:
    from twostream.report import choosing

    yield choosing.curves({task.name: task.history() for task in swept.trained.tasks})
    if swept.folder and swept.winner:
        yield from choosing.trials(swept.outcomes, swept.winner)
        files = [swept.folder / f"validation/{stream}.parquet" for stream in ("rgb", "flow")]
        if files[0].is_file():
            yield choosing.weight_curve(*map(read_scores, files))

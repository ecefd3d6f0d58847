"""Finding out at the start of a job what would otherwise stop it hours in, or hang it."""

import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from twostream.errors import InputError, JobError
from twostream.stages import cluster
from twostream.stages.placement import extraction_demand, place_workers
from twostream.storage import Location, locate

if TYPE_CHECKING:
    from twostream.stages.job import Job

log = logging.getLogger(__name__)

_NODE_SECONDS = 25


def examine(job: "Job") -> dict[str, str]:
    """Every check, even those that a job on one machine does without. Returns what they found."""
    tracker = job.run.tracker
    _ = tracker.connection
    cluster.connect()
    check_resources(job)
    if silent := check_nodes(job):
        raise JobError(f"The node {silent[0]} cannot start a worker; see its raylet's log.")
    return {
        "videos": f"{len(job.corpus.catalog.videos):,} under {job.corpus.catalog.root}",
        "store": str(job.corpus.store),
        "output": str(job.output),
        "mlflow": tracker.server,
        "nodes": f"{len(cluster.node_resources())}, with {cluster.total('CPU'):g} cores "
        f"and {cluster.total('GPU'):g} GPUs",
    }


def check_resources(job: "Job") -> None:
    extraction_demand(job.recipe.flow.device if job.flow_layers else None).refuse_if_hopeless()
    if job.trains:
        place_workers(job.recipe.train).demand.refuse_if_hopeless()


def check_nodes(job: "Job") -> list[str]:
    """That each node reads the videos, and shares `store` and `output` with the driver.

    Returns the nodes that did not answer in time, which may only be busy.
    """
    import ray

    catalog = job.corpus.catalog
    video = catalog.root / (catalog.train or catalog.videos)[0].id
    inputs = {"data.videos": str(video)} if video.is_file() else {}  # a store can stand in for them
    places = {"store": job.corpus.store, "output": job.output}
    _warn_of_what_would_be_lost(job, places)
    with ExitStack() as stack:
        marks = {key: stack.enter_context(_mark(key, place)) for key, place in places.items()}
        look = ray.remote(num_cpus=0, max_retries=0)(_look)
        addresses = {
            look.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(
                inputs, marks
            ): node["NodeManagerAddress"]
            for node in ray.nodes()
            if node["Alive"]
        }
        answers, waiting = ray.wait(
            list(addresses), num_returns=len(addresses), timeout=_NODE_SECONDS
        )
        for answer in waiting:
            ray.cancel(answer)
    for answer in answers:
        try:
            ray.get(answer)
        except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
            cause = cluster.known_cause(error) or _broken_installation(error)
            kind = InputError if isinstance(cause, InputError) else JobError
            raise kind(f"On the node {addresses[answer]}: {cause}") from None
        except ray.exceptions.RayError:
            continue  # the node has just gone, which a job survives
    silent = sorted(addresses[answer] for answer in waiting)
    if silent:
        log.warning("No answer in %d seconds from %s.", _NODE_SECONDS, ", ".join(silent))
    return silent


@contextmanager
def _mark(key: str, place: Location) -> Iterator[str]:
    """The URI of a new file, by which a node can tell that it sees the same place."""
    mark = place / f".check-{uuid.uuid4().hex}"
    try:
        mark.write_bytes(b"")
    except OSError as error:
        raise JobError(f"`{key}` cannot be written to: {error}") from None
    try:
        yield str(mark)
    finally:
        mark.delete()


def _look(inputs: Mapping[str, str], marks: Mapping[str, str]) -> None:
    """Given URIs rather than locations, it takes a silent S3 for a mistake and not an outage."""
    for key, uri in {**inputs, **marks}.items():
        if not locate(uri).is_file():
            raise InputError(
                f"`{key}` is not the place that the driver sees; set it to an s3:// prefix, "
                "or to a disk that all nodes share."
            )
    for uri in inputs.values():
        locate(uri).read_range(0, 1)
    for uri in marks.values():
        own = locate(f"{uri}-{uuid.uuid4().hex}")
        own.write_bytes(b"")
        own.delete()


def _broken_installation(error: Exception) -> JobError:
    return JobError(
        "twostream does not run; give the node its dependencies, and submit with "
        f"--runtime-env cluster/runtime-env.yaml ({cluster.last_line(error)})."
    )


def _warn_of_what_would_be_lost(job: "Job", places: Mapping[str, Location]) -> None:
    """A submitted job works in a copy of the checkout, which Ray later deletes."""
    settings = {key: str(place) for key, place in places.items()}
    settings["tracking.uri"] = job.run.tracker.server.removeprefix("sqlite:///")
    inside = [key for key, uri in settings.items() if uri.startswith(f"{locate(os.curdir)}/")]
    if inside and cluster.is_submitted():
        log.warning("Set %s: Ray deletes this job's own folder.", ", ".join(inside))

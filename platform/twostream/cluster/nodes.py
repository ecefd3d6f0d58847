"""Finding out at the start of a job whether every node can do its share."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from twostream.cluster import session
from twostream.errors import InputError, JobError
from twostream.storage import Location, locate

log = logging.getLogger(__name__)

_NODE_SECONDS = 25


def check_nodes(inputs: Mapping[str, Location], places: Mapping[str, Location]) -> list[str]:
    """That each node reads the files in `inputs`, and shares the folders in `places` with us.

    Both are keyed by the setting to name in an error. Returns the nodes that did not answer in
    time, which may only be busy.
    """
    import ray

    uris = {key: str(file) for key, file in inputs.items()}
    with ExitStack() as stack:
        marks = {key: stack.enter_context(_mark(key, place)) for key, place in places.items()}
        look = ray.remote(num_cpus=0, max_retries=0)(_look)
        addresses = {
            look.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(
                uris, marks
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
            cause = session.known_cause(error) or _broken_installation(error)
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
        f"--runtime-env cluster/runtime-env.yaml ({session.last_line(error)})."
    )

"""What a table of times says of one recording."""

from typing import NamedTuple


class Event(NamedTuple):
    start: float  # seconds after the video's first frame
    end: float  # the same as the start for a point event, and infinite for "until the video ends"
    label: int  # an index into Catalog.classes


class Annotation(NamedTuple):
    """Outside its events and its unlabelled stretches, a class is known to be absent."""

    events: tuple[Event, ...]  # sorted; they may overlap
    unlabelled: tuple[Event, ...] = ()  # where nobody looked for that class

"""Hands out pieces one at a time, so that every worker takes work as fast as it can."""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from twostream.extraction.plan import Piece


class Ticket(NamedTuple):
    """The right to fill one shard. A retried task comes back with the same ticket."""

    round: int
    number: int
    thread: int = 0


class Status(NamedTuple):
    frames_done: int
    weight_done: float
    pieces_waiting: int
    weight_waiting: float
    weight_in_hand: float


@dataclass
class _OpenShard:
    node: str
    weight: float = 0
    in_hand: Piece | None = None


class PieceQueue:
    """Work goes in rounds, each with the workers that the cluster had when it began.

    The queue need not be exact: what a dead worker had not committed is still missing from the
    store, where the next plan finds it.
    """

    def __init__(self) -> None:
        self._waiting: deque[Piece] = deque()
        self._suspects: deque[Piece] = deque()
        self._open: dict[Ticket, _OpenShard] = {}
        self._crashes: Counter[str] = Counter()
        self._round, self._is_ending = 0, False
        self._shard_weight = 0.0
        self._last_ticket: int | None = None
        self._frames_done = 0
        self._weight_done = 0.0
        self._weight_waiting = 0.0  # kept up, since there may be millions of pieces

    def add(self, pieces: list[Piece]) -> None:
        self._waiting.extend(pieces)
        self._weight_waiting += sum(piece.weight for piece in pieces)

    def split(self, ticket: Ticket, followers: list[Piece]) -> None:
        """The piece in hand is the start of a long video: the rest goes to the front."""
        shard = self._open.get(ticket)
        if shard and shard.in_hand:
            shard.in_hand = shard.in_hand._replace(
                weight=followers[0].weight, known_until=followers[-1].start
            )
            self._waiting.extendleft(reversed(followers))
            self._weight_waiting += sum(piece.weight for piece in followers)

    def begin_round(self, shard_weight: float, last_ticket: int | None = None) -> int:
        """The round ends when either pool has used `last_ticket`, so that neither stands idle."""
        self._round, self._is_ending = self._round + 1, False
        self._open.clear()
        self._shard_weight, self._last_ticket = shard_weight, last_ticket
        return self._round

    def end_round(self) -> None:
        """Make every worker commit what it has and stop."""
        self._is_ending = True

    def open(self, ticket: Ticket, node: str) -> bool:
        """Whether to start a shard. A ticket that is already open belonged to a dead worker."""
        if died := self._open.pop(ticket, None):
            if died.in_hand:
                self._crashes[died.in_hand.video] += 1
                self._suspects.append(died.in_hand)
                self._weight_waiting += died.in_hand.weight
            return False
        if not self._has_work_for(ticket.round):
            return False
        self._open[ticket] = _OpenShard(node)
        return True

    def next(self, ticket: Ticket, frames_done: int, full: bool) -> Piece | None:
        shard = self._open.get(ticket)
        if shard is None:
            return None
        # A suspect goes only into an empty shard, where another crash costs nothing else.
        source = self._suspects if self._suspects and not shard.in_hand else self._waiting
        if shard.in_hand:
            self._frames_done += frames_done
            self._weight_done += shard.in_hand.weight
            shard.weight += shard.in_hand.weight
            shard.in_hand = None
        if (
            source
            and not full
            and shard.weight <= self._shard_weight
            and self._has_work_for(ticket.round)
        ):
            piece = source.popleft()
            self._weight_waiting -= piece.weight
            shard.in_hand = piece._replace(crashes=self._crashes[piece.video])
        return shard.in_hand

    def close(self, ticket: Ticket) -> None:
        if self._open.pop(ticket, None) and ticket.number == self._last_ticket:
            self.end_round()

    def is_round_over(self, living_nodes: Collection[str]) -> bool:
        """Whether no shard is being filled, and none will be."""
        is_busy = any(shard.node in living_nodes for shard in self._open.values())
        return not (is_busy or self._has_work_for(self._round))

    def _has_work_for(self, round_number: int) -> bool:
        is_current = round_number == self._round and not self._is_ending
        return is_current and bool(self._waiting or self._suspects)

    def status(self) -> Status:
        in_hand = sum(shard.in_hand.weight for shard in self._open.values() if shard.in_hand)
        return Status(
            self._frames_done,
            self._weight_done,
            len(self._waiting) + len(self._suspects),
            max(self._weight_waiting, 0),
            in_hand,
        )

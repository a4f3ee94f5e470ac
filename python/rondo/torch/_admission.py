"""Chooses where in a training step a rank may rejoin, so that the loop's own collectives match.

A rank that rejoins starts at the top of the program's loop. So it makes the collectives that come
before `step` in the loop's body, and misses those that come after. If there are none before, it can
be let in at the start of a step. If there are none after, it can be let in at the end of one.

Replicas cannot see the loop, but it can count. The collectives ahead of the very first step are
those that come before. The ones between two later steps are those of both kinds.
"""
from enum import Enum, auto
from typing import NamedTuple


class Place(Enum):
    START = auto()
    END = auto()
    LATER = auto()  # not in this step
    NOWHERE = auto()


class LoopHistory(NamedTuple):
    """Counts of the loop's own collectives ahead of each step so far."""

    first: int | None = None
    most: int = 0
    last: int = 0
    has_just_grown: bool = False  # the program has called `grow` since the last step

    def after_step(self, count: int) -> "LoopHistory":
        first = count if self.first is None else self.first
        return LoopHistory(first, max(self.most, count), count)

    def place(self, count: int) -> Place:
        """For the step that has this many collectives ahead of it."""
        if count == 0:
            return Place.START
        if self.has_just_grown or self.first is None:
            return Place.LATER
        if self.first == 0:
            # Those that come only now and then may be on either side, and a later step has none.
            return Place.START if self.last else Place.LATER
        return Place.END if max(self.most, count) == self.first else Place.NOWHERE

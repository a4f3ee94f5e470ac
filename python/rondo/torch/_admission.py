"""Chooses the training steps at which a rank may rejoin, so that the loop's own collectives match.

A rank that rejoins starts at the top of the program's loop, and so makes the collectives that come
before `step` in the loop's body. If there are none, it can be let in at the start of a step. The
end of one never serves: the rank would miss the rest of the loop's body, which may move a scheduler
or an average, and after the last step no call is left in which to send it those.

Replicas cannot see the loop, but it can count. The collectives ahead of the very first step are
those that come before. The ones between two later steps are those of both kinds.
"""
from typing import NamedTuple


class LoopHistory(NamedTuple):
    """Counts of the loop's own collectives ahead of each step so far."""

    first: int | None = None
    last: int = 0
    has_just_grown: bool = False  # the program has called `grow` since the last step
    has_admitted: bool = False  # some call would have let a rank in

    def after_step(self, count: int) -> "LoopHistory":
        first = count if self.first is None else self.first
        return LoopHistory(first, count, False, self.has_admitted or self.admits(count))

    def after_grow(self) -> "LoopHistory":
        return self._replace(has_just_grown=True, has_admitted=True)

    def admits(self, count: int) -> bool:
        """Whether the step that has this many collectives ahead of it may let a rank in."""
        # Those that come only now and then may be on either side, so their step is passed over.
        return count == 0 or (self.first == 0 and count <= self.last and not self.has_just_grown)

    def needs_grow(self) -> bool:
        return self.first is not None and not self.has_admitted

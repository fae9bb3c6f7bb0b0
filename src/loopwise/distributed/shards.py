"""How to cut a `pfor` into shards, and how many to keep submitted.

Shards get smaller towards the end, so that workers finish together. Each is cut only when it is
wanted, for the workers that there are then.

An *elastic* executor may gain workers, who can take no part of a shard that has started. So its
shards start small, and grow only until they take a few seconds. While they do take that long, more
are kept submitted, since an adaptive cluster asks for workers by the work that it can see.
"""

PARTS_OF_REST = 4
"""What is left is cut as if each slot were to get this many more shards."""
PARTS_OF_WHOLE = 32
"""Shards stop shrinking at the size that would give each slot this many in all."""
GANG = 32
"""Shards hold whole gangs of lanes, if that leaves one for each slot."""
SHARD_BYTES = 2**26
"""The most that the rows and results of a shard take, unless one iteration needs more."""

FIRST_PARTS = 1024
"""An elastic executor starts as if the whole were to be cut into this many shards."""
GROWTH, SHARD_SECONDS = 8, 2.0
"""Its shards grow by at most this factor at a time, until they take this long."""
BRIEF_BACKLOG, LONG_BACKLOG = 2, 8
"""How many it keeps submitted for each slot, while they are brief and while they are long."""


class Cutter:
    def __init__(self, count: int, row_bytes: int, *, is_elastic: bool) -> None:
        self.count, self.is_elastic = count, is_elastic
        self.left = range(count)
        self.fitting = max(SHARD_BYTES // max(row_bytes, 1), 1)
        """The most iterations that memory allows a shard."""
        self.first_size = max(count // FIRST_PARTS, 1)
        self.timely = self.first_size if is_elastic else count
        """The most that time allows."""
        self.backlog = BRIEF_BACKLOG if is_elastic else 1

    def wanted(self, slots: int) -> int:
        """How many shards to keep submitted. With no worker, one tells a cluster to start some."""
        return max(self.backlog * slots, 1)

    def cut(self, slots: int) -> range:
        size = self.first_size
        if slots:
            share = max(len(self.left) // PARTS_OF_REST, self.count // PARTS_OF_WHOLE) // slots
            size = max(min(share, self.timely), 1)
            size += -size % min(GANG, -(-self.count // slots))
        size = min(size, self.fitting)
        shard, self.left = self.left[:size], self.left[size:]
        return shard

    def learn(self, size: int, seconds: float) -> None:
        """A shard of `size` iterations has taken this long on its worker."""
        if not self.is_elastic:
            return
        growth = SHARD_SECONDS / max(seconds, SHARD_SECONDS / GROWTH)
        self.timely = max(int(size * growth), self.first_size)
        affordable = BRIEF_BACKLOG * self.fitting // min(self.timely, self.fitting)
        self.backlog = min(LONG_BACKLOG, affordable) if growth < GROWTH else BRIEF_BACKLOG

    def stop(self) -> None:
        self.left = range(0)

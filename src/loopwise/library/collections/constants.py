"""Finding a run-time key among many constant ones, by a table that is made while compiling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise.library.collections import comparing
from loopwise.library.collections.table import code_of
from loopwise.library.intrinsics import Array, item_at


def index(keys: Sequence[Any]) -> tuple[Array, Array, int]:
    """Real Python runs this. It gives the last three arguments of `position_of`."""
    mask = 2 ** len(keys).bit_length() - 1
    with np.errstate(over="ignore"):
        buckets = np.array([code_of(key) & mask for key in keys])
    order = np.argsort(buckets, kind="stable")
    return order, np.searchsorted(buckets[order], np.arange(mask + 2)), mask


def position_of(key: Any, keys: Sequence[Any], order: Array, starts: Array, mask: int) -> int:
    """-1 if it is absent. `order` has the positions, bucket by bucket, from their `starts` on."""
    bucket = code_of(key) & mask
    for k in range(starts[bucket], starts[bucket + 1]):
        if comparing.same(item_at(keys, order[k]), key):
            return int(order[k])
    return -1

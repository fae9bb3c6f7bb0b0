"""How many threads a call uses when it is not told.

The fewest of: the CPUs that the process may run on, its share of CPU time in a container, and
`OMP_NUM_THREADS`. The first and the last are read at every call; the share is remembered.
"""

import functools
import math
import os
import re

from loopwise import system


def default_count() -> int:
    cpus = system.cpu_count()
    return min(cpus, _limit(os.environ.get("OMP_NUM_THREADS", "")) or cpus)


@functools.lru_cache(maxsize=1)
def _limit(setting: str) -> int | None:
    """OpenMP's setting is a count for each level of nesting, and is ignored if it is malformed."""
    outermost = re.fullmatch(r"\s*\+?([0-9]{1,9})\s*(,.*)?", setting)
    return min(filter(None, (outermost and int(outermost[1]), _quota())), default=None)


def _quota() -> int | None:
    """In CPUs, rounded up."""
    import proclimits

    share = proclimits.get_cpu_limit()
    return math.ceil(share) if share else None


system.at_fork(after_in_child=_limit.cache_clear)

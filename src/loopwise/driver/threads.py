"""How many threads a call uses when it is not told.

The fewest of: the CPUs that the process may run on, its share of CPU time in a container, and
`OMP_NUM_THREADS`. The first and the last are read at every call; the share is remembered.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def default_count() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, _limit(os.environ.get("OMP_NUM_THREADS", "")) or cpus)


@functools.lru_cache(maxsize=1)
def _limit(setting: str) -> int | None:
    """OpenMP's setting is a count for each level of nesting, and is ignored if it is malformed."""
    outermost = re.fullmatch(r"\s*\+?([0-9]{1,9})\s*(,.*)?", setting)
    return min(filter(None, (outermost and int(outermost[1]), quota())), default=None)


def quota(process: Path = Path("/proc/self")) -> int | None:
    """The least quota of the process's control groups and their ancestors, in CPUs rounded up."""
    try:
        shares = [share for group in _groups(process) if (share := _share(group))]
    except (OSError, ValueError):
        return None
    return math.ceil(min(shares)) if shares else None


def _groups(process: Path) -> Iterator[Path]:
    """The directories of those groups, in the version 1 `cpu` hierarchy and the version 2 one."""
    memberships = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, filesystem = line.partition(" - ")
        if (own := memberships.get(filesystem.partition(" ")[0])) is not None:
            root, mount_point = map(_unescaped, mount.split(" ")[3:5])
            inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, path) for path in (inner, *inner.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _share(group: Path) -> float | None:
    """A group without a quota has "max" or -1 for it."""
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            allowed, period = map(int, " ".join((group / x).read_text() for x in files).split())
            return allowed / period if min(allowed, period) > 0 else None
    return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.cache_clear)

"""Containers whose contents depend on the data. `library/collections/` tests them in depth."""

import bisect
import collections
import dataclasses
import heapq

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import numpy

TITLE = "Containers"
ROWS = np.random.default_rng(7).integers(-4, 9, (24, 12))
BRACKETS = [-2, 0, 3, 3, 7]


def digest(items):
    """One number that depends on each of some integers, and on their order."""
    total = 0
    for item in items:
        total = (total * 31 + int(item) + 7) % 1_000_003
    return total


def positives(row):
    items = [1]
    for v in row:
        if v > 0:
            items.append(int(v))
    return items


def edited(row):
    items = positives(row)
    items.insert(row[0], 20)
    items.extend(items.copy())
    items.remove(20)
    popped = items.pop(row[1] % len(items))
    items.reverse()
    before = digest(items)
    items.sort(key=lambda v: v // 3, reverse=True)
    return popped, before, digest(items), items.index(1, -len(items)), items.count(2)


def heaped(row):
    heap = positives(row)
    heapq.heapify(heap)
    heapq.heappush(heap, int(row[0]))
    taken = heapq.heapreplace(heap, 4), heapq.heappushpop(heap, 3), heapq.heappop(heap)
    return taken, digest(heap)


def heaped_by_largest(row):
    heap = positives(row)
    heapq.heapify_max(heap)
    heapq.heappush_max(heap, int(row[0]))
    taken = heapq.heapreplace_max(heap, 4), heapq.heappushpop_max(heap, 3), heapq.heappop_max(heap)
    return taken, digest(heap)


def inserted(row):
    items = []
    for v in row:
        bisect.insort_left(items, v, key=abs)
        bisect.insort_right(items, -v, key=abs)
    return digest(items)


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int
    height: float


def hashes(n, x):
    numbers = hash(n), hash(int(n)), hash(np.uint64(n)), hash(x), hash(complex(x, 1))
    return numbers, hash((n, (x, None), "a" if x > 0 else "b")), hash(Cell(n, x))


def queued(row):
    recent = collections.deque(maxlen=4)
    for v in row:
        recent.append(v) if v > 0 else recent.appendleft(v)
    recent.rotate(row[0])
    return recent.popleft(), recent[-2], digest(recent)


def counted(row):
    counts = collections.Counter(row)
    counts[3] += 2
    return counts.most_common(1)[0], counts[0], counts.total(), digest(counts)


def totals(row):
    by_kind = collections.defaultdict(int)
    for v in row:
        by_kind[v % 5] += int(v)
    return digest(by_kind), digest(by_kind.values())


def reordered(row):
    seen = collections.OrderedDict()
    for k, v in enumerate(row):
        seen[v] = k
        seen.move_to_end(v, last=k % 3 > 0)
    return seen.popitem(last=False), digest(seen)


ENTRIES = [
    Entry(
        numpy("copy count extend index insert pop remove reverse sort", "builtins.list"),
        edited,
        (ROWS,),
    ),
    Entry(numpy("heapify heappop heappush heappushpop heapreplace", "heapq"), heaped, (ROWS,)),
    Entry(
        numpy("heapify_max heappop_max heappush_max heappushpop_max heapreplace_max", "heapq"),
        heaped_by_largest,
        (ROWS,),
        note="Python 3.14 and later.",
        python=(3, 14),
    ),
    Entry(
        numpy("nlargest nsmallest", "heapq"),
        lambda v: (heapq.nsmallest(3, v), digest(heapq.nlargest(v[0], v, key=abs))),
        (ROWS,),
    ),
    Entry(
        numpy("bisect_left bisect_right", "bisect"),
        lambda v: (bisect.bisect_left(BRACKETS, v[0]), bisect.bisect_right(v, 3, 1, 9)),
        (ROWS,),
    ),
    Entry(numpy("insort_left insort_right", "bisect"), inserted, (ROWS,)),
    Entry(
        "builtins.hash",
        hashes,
        (
            np.array([0, -1, 5, 2**61 - 1, -(2**63), 2**63 - 1]),
            np.array([0.5, -1, np.inf, 1e300, 5e-324, -0.0]),
        ),
        note="Refused for a NaN, and for an object that hashes by its address.",
    ),
    Entry("collections.deque", queued, (ROWS,)),
    Entry("collections.Counter", counted, (ROWS,)),
    Entry("collections.defaultdict", totals, (ROWS,)),
    Entry("collections.OrderedDict", reordered, (ROWS,)),
]

"""`collections.Counter`."""

import collections
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Self, TypeAlias

from loopwise.library.collections import heaps, moving, sorting
from loopwise.library.collections.dicts import Dict, pairs_of
from loopwise.library.collections.table import code_of
from loopwise.library.intrinsics import growing, item_at, put_at
from loopwise.library.registry import implements

Operator: TypeAlias = Callable[[Any, Any], Any]


class Counter(Dict):
    original = collections.Counter

    def __init__(self, source: Any = None, /, **named: Any) -> None:
        Dict.__init__(self)
        self.update(source, **named)

    @staticmethod
    def _real(*parts: Any) -> Any:
        return collections.Counter(dict(parts[0]))

    @staticmethod
    def fromkeys(iterable: Any, v: Any = None) -> NoReturn:
        raise NotImplementedError(
            "Counter.fromkeys() is undefined.  Use Counter(iterable) instead."
        )

    def copy(self) -> "Counter":
        return Counter(self)

    def _missing(self, key: Any) -> int:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[tuple[Any, Any]]:
        if n is not None:
            return heaps.nlargest(n, self.items(), _count_of)
        pairs = growing(self.items())
        sorting.sort(pairs, _count_of, True)
        return pairs

    def elements(self) -> Iterator[Any]:
        return (key for key, count in self.items() for _ in range(count))

    def update(self, source: Any = None, /, **named: Any) -> None:
        for more in (source, named) if named else (source,):
            if isinstance(more, (Dict, Mapping)):
                is_first = self._size == 0  # Then Python takes the counts as they are.
                for key, count in pairs_of(more):
                    self[key] = count if is_first else count + self[key]
            elif more is not None:
                for key in moving.rolled(more):
                    self._tally(key, 1)

    def subtract(self, source: Any = None, /, **named: Any) -> None:
        for less in (source, named) if named else (source,):
            if isinstance(less, (Dict, Mapping)):
                for key, count in pairs_of(less):
                    self[key] = self[key] - count
            elif less is not None:
                for key in moving.rolled(less):
                    self._tally(key, -1)

    def _tally(self, key: Any, step: int) -> None:
        code = code_of(key)
        if (entry := self._find(key, code)) >= 0:
            put_at(self._values, entry, item_at(self._values, entry) + step)
        else:
            self._add(key, code, step)

    # Comparisons, in which a missing count is zero

    def _for_all(self, relation: Operator, other: Any) -> Any:
        if not isinstance(other, _COUNTERS):
            return NotImplemented
        return all(relation(self[key], other[key]) for key in self) and all(
            relation(self[key], count) for key, count in pairs_of(other)
        )

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, _COUNTERS):
            return Dict.__eq__(self, other)
        return self._for_all(operator.eq, other)

    def __le__(self, other: Any) -> Any:
        return self._for_all(operator.le, other)

    def __ge__(self, other: Any) -> Any:
        return self._for_all(operator.ge, other)

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other if isinstance(other, _COUNTERS) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self >= other and self != other if isinstance(other, _COUNTERS) else NotImplemented

    # Arithmetic, which keeps the positive counts

    def _combined(self, other: Any, both: Operator, alone: Callable[[Any], Any]) -> Any:
        """`alone` gives the count for a key that only `other` has."""
        if not isinstance(other, _COUNTERS):
            return NotImplemented
        result = Counter()
        for key, count in self.items():
            if (new := both(count, other[key])) > 0:
                result[key] = new
        for key, count in pairs_of(other):
            if (new := alone(count)) > 0 and key not in self:
                result[key] = new
        return result

    def __add__(self, other: Any) -> Any:
        return self._combined(other, operator.add, sorting.itself)

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, operator.sub, lambda count: 0 - count if count < 0 else 0)

    def __or__(self, other: Any) -> Any:
        if type(other) is dict:
            return Dict.__or__(self, other)
        return self._combined(other, lambda a, b: b if a < b else a, sorting.itself)

    def __and__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a if a < b else b, lambda count: 0)

    def __pos__(self) -> "Counter":
        return self.copy()._keep_positive()

    def __neg__(self) -> "Counter":
        result: Counter = Counter() - self
        return result

    def _keep_positive(self) -> Self:
        for key in growing(key for key, count in self.items() if not count > 0):
            del self[key]
        return self

    def __iadd__(self, other: Any) -> Self:
        for key, count in other.items():
            self[key] += count
        return self._keep_positive()

    def __isub__(self, other: Any) -> Self:
        for key, count in other.items():
            self[key] -= count
        return self._keep_positive()

    def __ior__(self, other: Any) -> Self:
        for key, count in other.items():
            if count > self[key]:
                self[key] = count
        return self._keep_positive()

    def __iand__(self, other: Any) -> Self:
        for key, count in self.items():
            if (limit := other[key]) < count:
                self[key] = limit
        return self._keep_positive()


_COUNTERS = (Counter, collections.Counter)


def _count_of(pair: tuple[Any, Any]) -> Any:
    return pair[1]


@implements("collections.Counter")
def counter(source: Any = None, /, **named: Any) -> Counter:
    return Counter(source, **named)

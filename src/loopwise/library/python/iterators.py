"""The parts of `itertools` that look at their items. The front end has the rest."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from loopwise.library.registry import implements


@implements("itertools.accumulate")
def accumulate(
    iterable: Iterable[Any], func: Callable[[Any, Any], Any] | None = None, *, initial: Any = None
) -> Iterator[Any]:
    total = initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


@implements("itertools.takewhile")
def takewhile(predicate: Callable[[Any], Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@implements("itertools.dropwhile")
def dropwhile(predicate: Callable[[Any], Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@implements("itertools.starmap")
def starmap(function: Callable[..., Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    for items in iterable:
        yield function(*items)


@implements("itertools.chain")
def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements("itertools.islice")
def islice(iterable: Iterable[Any], /, *bounds: Any) -> Iterator[Any]:
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, step = start or 0, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("Indices for islice() must be None or an integer: 0 <= x <= sys.maxsize.")
    if stop is None or stop > 0:
        for position, item in enumerate(iterable):
            if position >= start and (position - start) % step == 0:
                yield item
            if stop is not None and position + 1 >= stop:
                return

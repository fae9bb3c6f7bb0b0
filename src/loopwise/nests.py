"""Taking apart and rebuilding the containers in which arguments and results are nested."""

from __future__ import annotations

import dataclasses
import functools
import operator
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise.provenance import Provenance, provenance

_HEAP_TYPE = 1 << 9


class Layout(NamedTuple):
    """A container without its items: its class, and its length, keys or attribute names."""

    kind: type
    keys: Hashable
    factory: Callable[[], Any] | None = None
    """Of a `defaultdict`."""

    def build(self, items: Sequence[Any]) -> Any:
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, items)
        if self.kind is slice:
            return slice(*items)
        built = self.kind.__new__(self.kind)
        if isinstance(built, defaultdict):
            built.default_factory = self.factory
        self.fill(built, items)
        return built

    def fill(self, container: Any, items: Sequence[Any]) -> None:
        keys: Any = self.keys
        if isinstance(container, list):
            container[:] = items
        elif isinstance(container, set):
            container.clear()
            container.update(keys)
        elif isinstance(container, dict):
            base = OrderedDict if isinstance(container, OrderedDict) else dict
            base.clear(container)  # A subclass, such as `Counter`, may give these other meanings.
            for key, item in zip(keys, items, strict=True):
                base.__setitem__(container, key, item)
        else:
            for name in _attributes(container).keys() - set(keys):
                object.__delattr__(container, name)
            for name, item in zip(keys, items, strict=True):
                object.__setattr__(container, name, item)


class Contents(NamedTuple):
    layout: Layout
    items: tuple[Any, ...]


@functools.lru_cache(maxsize=1024)
def is_written_in_python(kind: type) -> bool:
    native = (types.WrapperDescriptorType, types.MethodDescriptorType)
    owners = (x.__objclass__ for x in vars(kind).values() if isinstance(x, native))
    return bool(kind.__flags__ & _HEAP_TYPE) and "__module__" in vars(kind) and kind not in owners


def is_plain_class(kind: type) -> bool:
    """Whether the class is written in Python, down to `object` or to an exception's `args`."""
    bases = [base for base in kind.__mro__[:-1] if not _is_bare_exception(base)]
    written = all(map(is_written_in_python, bases))
    return bool(bases) and written and not any("__new__" in vars(base) for base in bases)


def _is_bare_exception(kind: type) -> bool:
    is_builtin = not is_written_in_python(kind) and issubclass(kind, BaseException)
    return is_builtin and kind.__basicsize__ == BaseException.__basicsize__


def _attributes(instance: Any) -> dict[str, Any]:
    found = dict(getattr(instance, "__dict__", {}))
    for base in type(instance).__mro__:
        for name, member in vars(base).items():
            slot = isinstance(member, types.MemberDescriptorType) and name != "__dict__"
            if slot and hasattr(instance, name):
                found[name] = getattr(instance, name)
    return found


def contents(x: Any) -> Contents | None:
    """The items of a container, or the attributes of an instance of a plain class."""
    if isinstance(x, tuple):  # A subclass may show only some of its items.
        return Contents(Layout(type(x), tuple.__len__(x)), tuple(tuple.__iter__(x)))
    if isinstance(x, list):
        return Contents(Layout(type(x), len(x)), tuple(x))
    if isinstance(x, set):
        return Contents(Layout(type(x), frozenset(x)), ())
    if isinstance(x, slice):
        return Contents(Layout(slice, 3), (x.start, x.stop, x.step))
    if isinstance(x, dict):
        return Contents(_dict_layout(x), tuple(x.values()))
    if not is_instance(x):
        return None
    items = _attributes(x)
    return Contents(Layout(type(x), tuple(items)), tuple(items.values()))


def _dict_layout(x: dict[Any, Any]) -> Layout:
    return Layout(type(x), tuple(x), x.default_factory if isinstance(x, defaultdict) else None)


def is_instance(x: Any) -> bool:
    kind: type = type(x)
    return has_attributes(kind)


@functools.lru_cache(maxsize=1024)
def has_attributes(kind: type) -> bool:
    """Whether the contents of its instances are their attributes."""
    plain = is_plain_class(kind) and provenance(kind) is not Provenance.COMPILER
    return plain or kind is types.SimpleNamespace


def nest_contents(x: Any) -> Contents | None:
    """As `contents`, for what arguments and results may be nested in."""
    kind: type = type(x)
    return contents(x) if _is_nest(kind) else None


@functools.lru_cache(maxsize=1024)
def _is_nest(kind: type) -> bool:
    if hasattr(kind, "n_sequence_fields"):  # Such as `sys.version_info`: it cannot be rebuilt.
        return False
    is_container = issubclass(kind, tuple | list | dict | slice | types.SimpleNamespace)
    return is_container or dataclasses.is_dataclass(kind)


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if (parts := nest_contents(nest)) is None:
        return function(nest)
    return parts.layout.build([map_leaves(function, item) for item in parts.items])


def leaves(nest: Any) -> Iterator[Any]:
    if (parts := nest_contents(nest)) is None:
        yield nest
    else:
        for item in parts.items:
            yield from leaves(item)


def with_leaves(model: Any, items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), model)


def in_order_of(model: Any, nest: Any) -> Any:
    """`nest`, with each dict in the order and the class of its like in `model`."""
    if isinstance(model, dict) and isinstance(nest, dict):
        if model.keys() != nest.keys():
            return nest
        return _dict_layout(model).build([in_order_of(x, nest[key]) for key, x in model.items()])
    first, second = nest_contents(model), nest_contents(nest)
    if not first or not second or len(first.items) != len(second.items):
        return nest
    items = [*map(in_order_of, first.items, second.items)]
    return nest if all(map(operator.is_, items, second.items)) else second.layout.build(items)

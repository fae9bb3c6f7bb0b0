"""Pickling a wrapper around a function as the function itself would be pickled.

A decorated function has taken its original's name, so it must go by that name. But cloudpickle
sends what `__main__` defines by value, since the receiver cannot import it, and an object cannot
tell which pickler has it. So such a wrapper is pickled as two real functions, its *tags*, which
are named as its attributes. The pickler then decides. By name, the tags lead to the wrapper that
the receiver already has. By value, the first leads nowhere and the second carries the attributes.
There are two so that the attributes may refer back to the wrapper.
"""

import contextlib
import functools
import importlib
import types
from typing import Any, Self

from loopwise.interop import sources


class Portable:
    """A wrapper with a function's `__module__` and `__qualname__`. Machine code is not sent."""

    _LOCAL: tuple[str, ...] = ("_name_tag", "_state_tag")
    """The attributes that hold only in this process."""

    def _localize(self) -> None:
        """Make those anew."""

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: x for name, x in vars(self).items() if name not in self._LOCAL}
        state = {"attributes": attributes, "sources": sources.note(attributes)}
        if _named(self.__module__, getattr(self, "__qualname__", "")) is not self:
            return object.__new__, (type(self),), types.SimpleNamespace(**state)
        vars(self._state_tag).update(state)
        return _find, (type(self), self._name_tag), self._state_tag

    def __setstate__(self, state: Any) -> None:
        if not vars(self):
            sources.restore(state.sources, state.attributes)
            vars(self).update(state.attributes)
            self._localize()

    @property
    def _name_tag(self) -> Any:
        return self._tag("_name_tag")

    @property
    def _state_tag(self) -> Any:
        return self._tag("_state_tag")

    def _tag(self, name: str) -> Any:
        def tag() -> None:
            pass

        tag.__module__ = self.__module__
        tag.__qualname__ = f"{getattr(self, '__qualname__', '')}.{name}"
        return vars(self).setdefault(name, tag)


def _named(module: str, name: str) -> Any:
    with contextlib.suppress(AttributeError, ImportError, TypeError, ValueError):
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    return None


def _find(kind: type, tag: Any) -> Any:
    """The wrapper that owns `tag`, or a blank one if `tag` is a copy."""
    owner = _named(tag.__module__, tag.__qualname__.rpartition(".")[0])
    owns = isinstance(owner, Portable) and vars(owner).get("_name_tag") is tag
    return owner if owns else object.__new__(kind)

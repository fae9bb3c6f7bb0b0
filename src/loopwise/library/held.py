"""The objects of other libraries, with as much of their own meaning as compiles.

The front end refuses, by name, whatever the original class has and these lack. `tables` and `times`
have the larger families.
"""

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar

REWRITE = "Do that outside the function, or take np.asarray(...) of it for NumPy's meaning."
CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "ndim", "shape")


def imported(module: str, name: str) -> Any:
    """From a module that the user has imported, as an object of theirs shows."""
    return getattr(sys.modules[module], name)


class Original:
    """A class of an optional package, which is looked up only when it is read."""

    def __init__(self, module: str, name: str) -> None:
        self.path = module, name

    def __get__(self, instance: object, owner: type) -> Any:
        return imported(*self.path)


def refuse(what: str, x: object, rewrite: str = REWRITE) -> NoReturn:
    refuse_named(what, type(x).__name__, rewrite)


def refuse_named(what: str, name: str, rewrite: str) -> NoReturn:
    article = "an" if name[0] in "AEIOU" or name == "ndarray" else "a"
    raise UnsupportedError(f"{what} cannot be compiled for {article} {name}.", rewrite)


@dataclass(frozen=True, eq=False)
class Held:
    original: ClassVar[Any]
    _rewrite: ClassVar[str] = REWRITE
    _delegates: ClassVar[bool] = False
    """Whether `_plain()` has the operators and attributes that this class lacks."""
    _lists_its_items: ClassVar[bool] = False
    """Whether `_has` knows all the attributes that the original's class lacks."""
    _is_time: ClassVar[bool] = False

    __array_priority__ = 1000

    def __bool__(self) -> bool:
        refuse("A test of truth", self)

    def _array(self) -> Array:
        """What `np.asarray` gives."""
        raise NotImplementedError

    def _plain(self) -> Any:
        """What takes its place as an operand."""
        return self

    def _variable(self) -> Any:
        """What is differentiated in its place. If that is held, only its first field varies."""
        return plain(self)

    def _is_nat(self) -> Any:
        """Whether it is `pd.NaT`."""
        return False

    def _has(self, name: str) -> bool:
        """Whether this attribute is an item, as a table's column is."""
        return False

    def _attribute(self, name: str) -> Any:
        return self[name]  # type: ignore[index]

    def _function(self, function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        """A function of NumPy's, among whose arguments this is the first that is held."""
        if path.rpartition(".")[2] not in CONVERSIONS:
            refuse(f"This call of `{path}`", self)
        return on_arrays(function, args, kwargs)

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        refuse(f"This call of `{ufunc.__name__}`", self)


@dataclass(frozen=True, eq=False)
class Block(Held):
    """It can be measured, and made into an array."""

    _data: Array

    def __len__(self) -> int:
        return len(self._data)

    def _array(self) -> Array:
        return self._data

    @property
    def shape(self) -> Any:
        return self._data.shape

    @property
    def ndim(self) -> Any:
        return self._data.ndim

    def to_numpy(self) -> Array:
        return self._data

    numpy = to_numpy

    @property
    def values(self) -> Array:
        return self._data


@functools.cache
def block_of(original: Any, base: Any = Block) -> Any:
    """All that is known when compiling is in the class, so that the data is the only field."""
    return type(original.__name__, (base,), {"original": original, "__module__": __name__})


class Extension(Block):
    """An array of pandas whose `values` are not a NumPy array."""

    @property
    def values(self) -> NoReturn:
        refuse("`values`, with a dtype that is not NumPy's,", self)


class Buffer(Block):
    """An `array.array`, a `bytearray` or a `memoryview`, whose items are Python's numbers."""

    def __iter__(self) -> Iterator[Scalar]:
        for x in self._data:
            yield x.item()

    def __getitem__(self, key: Any) -> Scalar:
        if isinstance(key, slice) or not -len(self._data) <= key < len(self._data):
            refuse("A slice, or an index out of range,", self)
        return self._data[key].item()

    def _function(self, function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        return on_arrays(function, args, kwargs)

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            refuse(f"This call of `{ufunc.__name__}`", self)
        return ufunc(*[y._data if y is self else y for y in args])


# What a table has outside. The front end knows these by name.


def fetched(store: Any, method: str, /, *args: Any) -> Any:
    """What a method of an `interop.stores.Store` gives, as an input of the compiled code.

    Only what the function asks for is converted, at each call.
    """
    return getattr(store, method)(*args)


def known(store: Any, method: str, /, *args: Any) -> Any:
    """The same, as a guarded constant."""
    return getattr(store, method)(*args)


def is_known_equal(a: Array, b: Array) -> bool:
    """Whether two arrays are equal, as far as can be told without reading them."""
    return a is b


# NumPy's functions


def is_among(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    return any(isinstance(x, Held) for x in (*args, *kwargs.values()))


def plain(x: Any) -> Any:
    return x._plain() if isinstance(x, Held) else x


def _all_held(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return [x for x in (*args, *kwargs.values()) if isinstance(x, Held)]


def on_arrays(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """With an array in place of the first argument that is held."""
    x = _all_held(args, kwargs)[0]
    named = {key: x._array() if y is x else y for key, y in kwargs.items()}
    return function(*[x._array() if y is x else y for y in args], **named)


def array_function(function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
    x = _all_held(args, kwargs)[0]
    if x._delegates:
        return function(*[plain(y) for y in args], **{key: plain(y) for key, y in kwargs.items()})
    return x._function(function, path, *args, **kwargs)


def for_scipy(path: str, /, *args: Any, **kwargs: Any) -> Any:
    """SciPy makes arrays of its arguments, except that `curve_fit` hands `xdata` to the model."""
    kept = (1, "xdata") if path.endswith(".curve_fit") else ()

    def converted(key: Any, x: Any) -> Any:
        return x._array() if isinstance(x, Held) and key not in (*kept, "args") else x

    named = {key: converted(key, x) for key, x in kwargs.items()}
    return [converted(k, x) for k, x in enumerate(args)], named


def array_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    each = _all_held(args, kwargs)
    if any(x._delegates for x in each):
        return ufunc(*[plain(y) for y in args], **{key: plain(y) for key, y in kwargs.items()})
    x = each[-1] if each[-1].__array_priority__ > each[0].__array_priority__ else each[0]
    return x._ufunc(ufunc, *args, **kwargs)

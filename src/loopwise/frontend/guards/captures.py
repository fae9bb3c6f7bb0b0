"""What a function reads from outside itself, and how the next call finds it again.

Each outside value is reached by an access path from the call, such as
`function.__globals__["TABLE"]`. Numbers and arrays become parameters of the compiled code, and all
else is guarded.
"""

from __future__ import annotations

import enum
import functools
import io
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise import ir, nests
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.inputs import History, Inputs
from loopwise.frontend.objects import values
from loopwise.frontend.objects.values import Array, Scalar
from loopwise.frontend.trace import containers
from loopwise.frontend.trace.state import LimitError
from loopwise.interop.arrays import is_cupy, require_plain_array
from loopwise.interop.symbolic import Length, Symbolic
from loopwise.ir import INDEX, Type, Value

LONG_LIST = 64
"""A longer list of numbers is one constant, and not so many parameters."""

_PLAIN = (str, bytes, range, np.dtype, frozenset, set)
_SHARED = (type, types.ModuleType, types.BuiltinFunctionType, np.ufunc, enum.Enum)


class Captures(Inputs):
    def __init__(self, history: History, *, all_static: bool = False) -> None:
        super().__init__(history, all_static=all_static)
        self.constants.update(usable=_usable, types_in=_types_in)
        self.seen: dict[str, Any] = {}
        self.origins: dict[int, tuple[str, Any, Any]] = {}
        """For an outside object: its variable, the object, and what stands for it."""
        self.strided: set[Value] = set()
        self.symbols: list[Symbolic] = []
        self.complete = True
        """False once something has been read that cannot be guarded."""

    def is_outside(self, x: Any) -> bool:
        return id(x) in self.origins

    def read(self, owner: Any, access: str, value: Any, name: str, *, varies: bool = False) -> Any:
        """Bring in `value`, which is `access` (such as ".scale") applied to the outside `owner`."""
        return self.bring(self.variable(owner), access, value, name, varies=varies)

    def identical(self, a: Any, b: Any) -> bool:
        """Whether two outside objects, or the cells of two outside arrays, are one; guarded."""
        (first, x, _), (second, y, _) = self.origins[id(a)], self.origins[id(b)]
        self.guard(f"({first} is {second}) is {x is y}")
        return x is y

    def variable(self, owner: Any) -> str:
        if id(owner) not in self.origins:
            self.origins[id(owner)] = self.constant(owner), owner, owner
        return self.origins[id(owner)][0]

    def bring(
        self, base: str, access: str, value: Any, name: str, *, varies: bool, private: bool = False
    ) -> Any:
        """`varies`: integers here are likely to differ next time. `private`: it may be changed."""
        path = self.paths.get(base, base) + access
        if path not in self.seen:
            if len(self.paths) >= limits.CAPTURED_VALUES:
                raise LimitError(
                    f"The function reads more than {limits.CAPTURED_VALUES} separate values "
                    "from outside.",
                    f"Put the numbers of {name} in a NumPy array.",
                )
            variable = f"v{len(self.paths)}"
            self.paths[variable] = path
            self.lines.append(f"{variable} = {base}{access}")
            self.seen[path] = self._convert(variable, value, name, varies, private)
        return self.seen[path]

    def _convert(self, variable: str, x: Any, name: str, varies: bool, private: bool) -> Any:
        if isinstance(x, Symbolic):
            return self.symbol(x, None if private else name)
        if x is None or isinstance(x, _SHARED) or _is_trusted(x) or _is_executor(x):
            self.guard(f"{variable} is {self.constant(x)}")
            return x
        self.guard(f"type({variable}) is {self.constant(type(x))}")
        if values.is_number(x):
            return self._number(variable, x, name, varies)
        if isinstance(x, _PLAIN):
            self.guard(f"{variable} == {self.constant(x.copy() if isinstance(x, set) else x)}")
            return x
        if isinstance(x, np.ndarray) or is_cupy(x):
            return self._array(variable, x, name, private)
        if id(x) in self.origins and not private and not isinstance(x, tuple):
            self.guard(f"{variable} is {self.origins[id(x)][0]}")
            return self.origins[id(x)][2]
        _refuse_if_opaque(x, name)
        self.origins.setdefault(id(x), (variable, x, x))

        def part(access: str, item: Any) -> Any:
            inner = f"The argument {access[1:-1]}" if name == "The arguments" else name
            return self.bring(variable, access, item, inner, varies=varies, private=private)

        if isinstance(x, types.FunctionType):
            self.guard(f"{variable}.__code__ is {self.constant(x.__code__)}")
        elif isinstance(x, types.MethodType):
            return types.MethodType(part(".__func__", x.__func__), part(".__self__", x.__self__))
        elif isinstance(x, functools.partial):
            function, args = part(".func", x.func), part(".args", x.args)
            return functools.partial(function, *args, **part(".keywords", x.keywords))
        elif parts := nests.nest_contents(x):
            copy = parts.layout.build(self._items(variable, x, parts, part))
            if not isinstance(copy, tuple | slice):
                born = containers.container(containers.track(copy, None if private else name))
                assert born
                born.birth = -1
            if self.origins[id(x)][0] == variable:
                del self.origins[id(x)]
                if not private:
                    self.origins[id(x)] = variable, x, copy
            return copy
        elif not nests.is_plain_class(type(x)) or is_trusted_module(type(x).__module__):
            self._opaque(variable, x)
        return x

    def _opaque(self, variable: str, x: Any) -> None:
        """An object whose insides cannot be guarded, unless it is one of ours."""
        if not type(x).__module__.startswith("loopwise."):
            self.guard(f"{variable} is {self.constant(x)}")
            steady = hasattr(x, "__wrapped__") or isinstance(x, np.vectorize | io.IOBase)
            self.complete &= (
                steady or x is np.r_ or x is np.c_ or x is Ellipsis or type(x) is object
            )

    def _items(
        self, variable: str, x: Any, parts: nests.Contents, part: Callable[[str, Any], Any]
    ) -> list[Any]:
        keys: Any = parts.layout.keys
        if isinstance(x, tuple | list):
            if len(x) > LONG_LIST and all(map(values.is_number, nests.leaves(x))):
                snapshot = nests.map_leaves(lambda number: number, x)
                self.guard(f"types_in({variable}) == {self.constant(_types_in(x))}")
                self.guard(f"{variable} == {self.constant(snapshot)}")
                return list(parts.items)
            self.guard(f"len({variable}) == {len(x)}")
            accesses = [f"[{k}]" for k in range(len(x))]
        elif isinstance(x, dict):
            self.guard(f"tuple({variable}) == {self.constant(keys)}")
            accesses = [self.item_access(key) for key in keys]
        else:
            names = ("start", "stop", "step") if isinstance(x, slice) else keys
            accesses = [f".__getattribute__({name!r})" for name in names]
        return [part(access, item) for access, item in zip(accesses, parts.items, strict=True)]

    def item_access(self, key: Any) -> str:
        return f"[{key!r}]" if type(key) in (str, int) else f"[{self.constant(key)}]"

    def _number(self, variable: str, x: Any, name: str, varies: bool) -> Any:
        dtype = values.supported(x.dtype, name) if isinstance(x, np.generic) else values.dtype_of(x)
        if dtype.kind in "biu":
            flag = dtype.kind == "b"
            steady = not varies and (flag or self.history.is_steady(self.paths[variable], int(x)))
            if steady or self.all_static or not -(2**63) <= int(x) < 2**63:
                self.guard(f"{variable} == {self.constant(x)}")
                return x
            if isinstance(x, int):
                self.guard(f"{-(2**63)} <= {variable} < {2**63}")
        return Scalar(self.parameter(Type(dtype), variable, x), values.is_weak(x))

    def symbol(self, x: Symbolic, owner: str | None) -> Any:
        if not isinstance(x.dtype, np.dtype):
            raise TypeError(f"{x!r} does not hold numbers")
        dtype, sizes = values.supported(x.dtype, repr(x)), x.shape
        if sizes is None:
            raise UnsupportedError(f"The number of axes of {x!r} is not known.", "Give it a shape.")
        self.complete = False
        self.symbols.append(x)
        shape = tuple(
            self._length("", Length(x, axis)) if size is None else size
            for axis, size in enumerate(sizes)
        )
        param = self.parameter(Type(dtype, shape), "", x)
        if not shape:
            return Scalar(param)
        array = Array.of(param, owner)
        array.cell.birth = -1
        return array

    def _length(self, text: str, size: int | Length) -> Value:
        param = self.parameter(Type(INDEX), text, size)
        param.known_bounds = 0, ir.MAX_LENGTH
        return param

    def _array(self, variable: str, x: Any, name: str, private: bool) -> Array:
        if not is_cupy(x):
            require_plain_array(x, name)
        dtype = values.supported(x.dtype.newbyteorder("="), name)
        self.guard(f"{variable}.dtype == {self.constant(x.dtype)} and {variable}.ndim == {x.ndim}")
        if type(x) is np.ndarray and x.dtype.kind != "c" and _usable(x) is x:
            self.guard(f"{variable}.flags.aligned")
        else:
            self.lines.append(f"{variable} = usable({variable})")
            x = _usable(x)
        if not x.ndim:
            return Array.of(self.parameter(Type(dtype), f"{variable}[()]", x[()]), name)
        shape = [self._length(f"{variable}.shape[{k}]", size) for k, size in enumerate(x.shape)]
        self.inner_axes.update(shape if self.all_static else shape[1:])
        param = self.parameter(Type(dtype, tuple(shape)), variable, x)
        self.guard(f"{variable}.flags.c_contiguous is {x.flags.c_contiguous}")
        if not x.flags.c_contiguous:
            self.strided.add(param)
        array = Array.of(param, None if private else name)
        array.cell.birth = -1
        if not private:
            self.origins[id(array.cell)] = variable, x, array.cell
        return array


def is_trusted_module(name: object) -> bool:
    """Whether a module's contents are taken never to change."""
    return str(name).partition(".")[0] in _TRUSTED


_TRUSTED = {"builtins", "cmath", "functools", "itertools", "loopwise", "math", "numpy", "scipy"}


def _is_trusted(x: Any) -> bool:
    if isinstance(x, types.FunctionType):
        return is_trusted_module(x.__globals__.get("__name__"))
    return type(x).__name__ == "_ArrayFunctionDispatcher" or isinstance(x, np.finfo | np.iinfo)


def _is_executor(x: Any) -> bool:
    return hasattr(type(x), "submit") and hasattr(type(x), "shutdown")


def is_generator(x: Any) -> bool:
    return f"{type(x).__module__}.".startswith(("numpy.random.", "random."))


def _refuse_if_opaque(x: Any, name: str) -> None:
    if is_generator(x):
        raise shared_generator(name)
    if (hasattr(type(x), "__array__") or hasattr(type(x), "__dlpack__")) and not callable(x):
        why = "is indexed by label" if hasattr(type(x), "iloc") else "is not a NumPy array"
        raise UnsupportedError(
            f"{name} is a {type(x).__name__}, which {why}, so compiled code cannot read it.",
            "Take np.asarray(...) of it outside the function, or pass it as an argument.",
        )


def shared_generator(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is one random generator shared by all examples, so what each example draws "
        "would depend on those before it.",
        "Give each example its own, inside the function: rng = np.random.default_rng([seed, i])",
    )


def _types_in(numbers: Any) -> list[Any]:
    """Equality alone does not tell `[1]` from `[1.0]`."""
    kinds: list[Any] = list(map(type, numbers))
    if list in kinds or tuple in kinds:
        kinds += (_types_in(x) for x in numbers if isinstance(x, list | tuple))
    return kinds


def _usable(x: Any) -> Any:
    """An array that machine code can read: aligned, in native byte order, in whole strides."""
    if type(x) is not np.ndarray and is_cupy(x):
        return x if x.ndim else x.get()
    whole = x.dtype.kind != "c" or not any(stride % x.itemsize for stride in x.strides)
    if whole and x.flags.aligned and x.dtype.isnative:
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")

"""What a function reads from outside itself, and how the next call finds it again.

Each outside value is reached by an access path from the call, such as
`function.__globals__["TABLE"]`. Numbers and arrays become parameters of the compiled code, and all
else is guarded. The paths and guards are written out as one Python function, the *fetcher*, which
gives the arguments for the compiled code, or None if that code does not apply.
"""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import containers, limits, state, values
from loopwise.frontend.state import LimitError
from loopwise.frontend.values import Array, Scalar
from loopwise.ir import INDEX, Dim, Shape, Type, Value

Fetcher: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any]], list[Any] | None]

SHORT_AXIS = 32
"""An input this short, used whole inside a loop, is worth compiling for its exact length."""
LONG_LIST = 64
"""A longer list of numbers is one constant, and not so many parameters."""

_PLAIN = (str, bytes, range, np.dtype, frozenset, set)
_SHARED = (type, types.ModuleType, types.BuiltinFunctionType, np.ufunc, enum.Enum)


class History:
    """The values that earlier compilations of one function assumed, only for speed."""

    def __init__(self) -> None:
        self._assumed: dict[str, int | None] = {}

    def is_steady(self, path: str, value: int) -> bool:
        """Whether `path` has always had this value. Once it has not, it is never assumed again."""
        if self._assumed.setdefault(path, value) != value:
            self._assumed[path] = None
        return self._assumed[path] is not None


class Captures:
    def __init__(self, history: History, *, all_static: bool = False) -> None:
        """With `all_static`, every length, integer and bool from outside is a guarded constant."""
        self.history = history
        self.all_static = all_static
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {"np": np, "same_bits": _same_bits, "usable": _usable}
        self.paths: dict[str, str] = {}
        """The full access path of each variable of the fetcher."""
        self.seen: dict[str, Any] = {}
        self.origins: dict[int, tuple[str, Any, Any]] = {}
        """For an outside object: its variable, the object, and what stands for it."""
        self.inputs: dict[Value, tuple[str, Any]] = {}
        """For each parameter: the expression that gives it, and its value in this call."""
        self.fixed: dict[Value, Value] = {}
        """The parameters that guards have made constant, or equal to another."""
        self.strided: set[Value] = set()
        self.inner_axes: set[Value] = set()
        self.complete = True
        """False once code has run whose reads could not be seen."""
        self._sources: dict[Value, frozenset[Value] | None] = {}

    # Writing the fetcher

    def constant(self, value: Any) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def guard(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def fetcher(self) -> Fetcher:
        given = (text for param, (text, _) in self.inputs.items() if param not in self.fixed)
        body = "".join(
            f"        {line}\n" for line in (*self.lines, f"return [{', '.join(given)}]")
        )
        missing = (
            "    except (AttributeError, LookupError, TypeError, ValueError):\n        return None"
        )
        scope = dict(self.constants)
        exec(f"def fetch(function, args, kwargs):\n    try:\n{body}{missing}", scope)
        fetch: Fetcher = scope["fetch"]
        return fetch

    def arguments(self) -> list[Any]:
        """What the fetcher would give for the present call."""
        return [value for param, (_, value) in self.inputs.items() if param not in self.fixed]

    # Bringing values in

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
        if x is None or isinstance(x, _SHARED) or _is_trusted(x):
            self.guard(f"{variable} is {self.constant(x)}")
            return x
        self.guard(f"type({variable}) is {self.constant(type(x))}")
        if values.is_number(x):
            return self._number(variable, x, name, varies)
        if isinstance(x, _PLAIN):
            self.guard(f"{variable} == {self.constant(x.copy() if isinstance(x, set) else x)}")
            return x
        if isinstance(x, np.ndarray):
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
        elif parts := containers.nest_contents(x):
            copy = parts.layout.build(self._items(variable, x, parts, part))
            if not isinstance(copy, tuple | slice):
                born = containers.container(containers.track(copy, None if private else name))
                assert born
                born.birth = -1
            if self.origins[id(x)][0] == variable:
                self.origins[id(x)] = variable, x, copy
            return copy
        return x

    def _items(
        self, variable: str, x: Any, parts: containers.Contents, part: Callable[[str, Any], Any]
    ) -> list[Any]:
        keys: Any = parts.layout.keys
        if isinstance(x, tuple | list):
            if len(x) > LONG_LIST and all(map(values.is_number, containers.leaves(x))):
                snapshot = containers.map_leaves(lambda number: number, x)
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

    def _parameter(self, type: Type, text: str, value: Any) -> Value:
        param = state.current().builder.root.add_param(type)
        self.inputs[param] = text, value
        return param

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
        return Scalar(self._parameter(Type(dtype), variable, x), values.is_weak(x))

    def _array(self, variable: str, x: Any, name: str, private: bool) -> Array:
        if type(x) not in (np.ndarray, np.memmap):
            raise UnsupportedError(
                f"{name} is a {type(x).__name__}, whose operations differ from an ndarray's.",
                "Pass np.asarray(...) of it, and its mask, if it has one, as a second array.",
            )
        dtype = values.supported(x.dtype.newbyteorder("="), name)
        self.guard(f"{variable}.dtype == {self.constant(x.dtype)} and {variable}.ndim == {x.ndim}")
        self.lines.append(f"{variable} = usable({variable})")
        x = _usable(x)
        if not x.ndim:
            return Array.of(self._parameter(Type(dtype), f"{variable}[()]", x[()]), name)
        shape = []
        for axis, size in enumerate(x.shape):
            shape.append(self._parameter(Type(INDEX), f"{variable}.shape[{axis}]", size))
            shape[-1].known_bounds = 0, ir.MAX_LENGTH
        self.inner_axes.update(shape if self.all_static else shape[1:])
        param = self._parameter(Type(dtype, tuple(shape)), variable, x)
        self.guard(f"{variable}.flags.c_contiguous is {x.flags.c_contiguous}")
        if not x.flags.c_contiguous:
            self.strided.add(param)
        array = Array.of(param, None if private else name)
        array.cell.birth = -1
        if not private:
            self.origins[id(array.cell)] = variable, x, array.cell
        return array

    # Making run-time values constant

    def sources(self, value: Value) -> frozenset[Value] | None:
        """The parameters that `value` is a plain function of; None if it is not one."""
        if value.region is None:
            return frozenset()
        if value in self.inputs:
            return frozenset([value])
        if value not in self._sources:
            op, found = value.op, None
            if op and not op.regions and op.primitive is not ops.undefined:
                each = [self.sources(operand) for operand in op.operands]
                found = None if None in each else frozenset().union(*filter(None, each))
            self._sources[value] = found
        return self._sources[value]

    def present_value(self, value: Value, known: dict[Value, Any] | None = None) -> Any:
        """In this call, for a value that has `sources`."""
        known = {} if known is None else known
        if value.region is None:
            return value.const
        if value in self.inputs:
            return np.asarray(self.inputs[value][1], value.dtype)[()]
        if value not in known:
            op = value.op
            assert op
            with np.errstate(all="ignore"):
                results = op.primitive.evaluate(
                    op, *(self.present_value(x, known) for x in op.operands)
                )
            for result, computed in zip(op.results, results, strict=True):
                known[result] = np.asarray(computed, result.dtype)[()]
        return known[value]

    def fix(self, value: Value) -> Any:
        """The value in this call, guarded so that it holds in the others; or None."""
        if (sources := self.sources(value)) is None:
            return None
        try:
            present = self.present_value(value)
        except (IndexError, NotImplementedError, ValueError):
            return None
        self._fix_parameters(sources)
        return present

    def _fix_parameters(self, params: Iterable[Value]) -> None:
        for param in sorted(params, key=lambda param: self.inputs[param][0]):
            while param in self.fixed and self.fixed[param].region:
                param = self.fixed[param]
            if param not in self.fixed:
                text, present = self.inputs[param]
                if param.dtype.kind in "biu" and not param.shape:
                    self.guard(f"{text} == {int(present)}")
                else:
                    self.guard(f"same_bits({text}, {self.constant(np.array(present))})")
                self.fixed[param] = ir.constant(np.array(present), param.dtype)
                self._fix_parameters(size for size in param.shape if isinstance(size, Value))

    def settle(self, size: Dim) -> Dim:
        """An integer, as a Python int if guards or earlier checks have made it one."""
        if isinstance(size, int):
            return size
        while size in self.fixed:
            size = self.fixed[size]
        if size.const is not None:
            return int(size.const)
        if (fact := state.current().path.fact(size)) is not None:
            return fact
        sources = self.sources(size)
        if sources and all(self._is_settled(source) for source in sources):
            return size if (present := self.fix(size)) is None else int(present)
        return size

    def pin(self, size: Dim) -> Dim:
        """An integer as a constant, if it depends only on the call's lengths and shared values."""
        size = self.settle(size)
        return (
            size if isinstance(size, int) or (present := self.fix(size)) is None else int(present)
        )

    def _is_settled(self, param: Value) -> bool:
        while param in self.fixed:
            param = self.fixed[param]
        return param.region is None or param in self.inner_axes

    def fix_if_short(self, shape: Shape) -> None:
        for size in shape:
            if isinstance(size, Value) and state.current().in_loop():
                for source in self.sources(size) or ():
                    text, present = self.inputs[source]
                    variable, _, access = text.replace("[()]", "").partition(".")
                    short = source.type == Type(INDEX) and present <= SHORT_AXIS
                    if short and self.history.is_steady(self.paths[variable] + access, present):
                        self._fix_parameters([source])

    def has_free_integers(self) -> bool:
        free = (param for param in self.inputs if param not in self.fixed and not param.shape)
        return any(param.dtype.kind in "biu" for param in free)

    def equate(self, a: Value, b: Value) -> bool:
        """If two lengths are parameters and equal in this call, guard that they stay so."""
        if a not in self.inputs or b not in self.inputs or self.inputs[a][1] != self.inputs[b][1]:
            return False
        order = list(self.inputs)
        first, second = sorted((a, b), key=order.index)
        self.guard(f"{self.inputs[first][0]} == {self.inputs[second][0]}")
        self.fixed[second] = first
        return True


def is_trusted_module(name: object) -> bool:
    """Whether a module's contents are taken never to change."""
    return str(name).partition(".")[0] in _TRUSTED


_TRUSTED = {"builtins", "cmath", "functools", "itertools", "loopwise", "math", "numpy", "scipy"}


def _is_trusted(x: Any) -> bool:
    if isinstance(x, types.FunctionType):
        return is_trusted_module(x.__globals__.get("__name__"))
    return type(x).__name__ == "_ArrayFunctionDispatcher" or isinstance(x, np.finfo | np.iinfo)


def is_generator(x: Any) -> bool:
    return type(x).__module__.startswith(("numpy.random", "random"))


def _refuse_if_opaque(x: Any, name: str) -> None:
    if is_generator(x):
        raise shared_generator(name)
    if hasattr(type(x), "__array__") and not callable(x):
        raise UnsupportedError(
            f"{name} is a {type(x).__name__}, which cannot be used inside a compiled function.",
            "Take np.asarray(...) of it outside the function, or pass it as an argument.",
        )


def shared_generator(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is one random generator shared by all examples, so what each example draws "
        "would depend on those before it.",
        "Give each example its own, inside the function: rng = np.random.default_rng([seed, i])",
    )


def _usable(x: Any) -> Any:
    """An array that machine code can read: aligned, in native byte order, in whole strides."""
    whole = x.dtype.kind != "c" or not any(stride % x.itemsize for stride in x.strides)
    if whole and x.flags.aligned and x.dtype.isnative:
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def _same_bits(x: Any, expected: Any) -> bool:
    x = np.asarray(x)
    return bool(x.shape == expected.shape and x.tobytes() == expected.tobytes())

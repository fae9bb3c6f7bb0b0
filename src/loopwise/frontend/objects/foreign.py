"""Objects that are not interpreted: real Python works on them while compiling, or nothing does."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import constants, iterators, protocol, purity, special_errors, table
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.objects.protocol import Args, Keywords, Real
from loopwise.frontend.trace import containers, control, failures, scratch, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import Readiness
from loopwise.frontend.trace.model import StandIn, models
from loopwise.frontend.trace.state import Reduction
from loopwise.interop.arrays import require_untracked
from loopwise.interop.held import is_tabular_class
from loopwise.ir import Dim
from loopwise.library import held
from loopwise.provenance import Provenance, provenance

EAGER_SIZE = 256
"""A library function of constants is simply called, unless an integer above this may be a size."""

FOR_TABLES = "loopwise.for_tables"
"""The native that calls one of pandas' functions, or makes a date or a duration."""

_PARTLY_REPLACED = "scipy.", "numpy.fft."
"""The library has only the common options of these. On constants, the originals have them all."""


class Opaque(Real):
    """Its data attributes can be read, and it can be called if it is a known function."""

    def getattr(self, name: str) -> object:
        x = self.subject
        return member(x, name, failures.attempt(getattr, x, name))

    def hasattr(self, name: str) -> Test:
        x, captures = self.subject, state.current().captures
        present = hasattr(x, name)
        if captures.is_outside(x) or provenance(x) is Provenance.USER:
            captures.guard(f"hasattr({captures.variable(x)}, {name!r}) is {present}")
        return present

    def call(self, args: Args, kwargs: Keywords) -> object:
        if not self.defines("__call__"):
            return super().call(args, kwargs)
        return call_known(self.subject, args, kwargs, lambda: no_compiled_form(self.subject))

    def reduce(self) -> Reduction | None:
        return None if callable(self.subject) else super().reduce()

    def capture(self, access: Access) -> object:
        x = self.subject
        require_readable(x, access.name)
        if not callable(x):
            access.by_reference(x)
        return access.by_identity(x)


def member(owner: object, name: str, value: object, access: str | None = None) -> object:
    """An attribute's value, with a guard if its owner is from outside."""
    captures = state.current().captures
    is_method = isinstance(value, types.BuiltinMethodType | types.MethodWrapperType)
    if not captures.is_outside(owner) or (is_method and value.__self__ is owner):  # type: ignore[attr-defined]
        return constants.shared(value)
    return captures.read(owner, access or f".__getattribute__({name!r})", value, f"`{name}`")


def outside_item(owner: object, table: str, key: object) -> object:
    """`owner.table[key]`, guarded, and without bringing in the table's other items."""
    captures = state.current().captures
    access = f".{table}[{captures.constant(key)}]"
    return captures.read(owner, access, getattr(owner, table)[key], "A constant")


def read_outside(owner: object, attribute: str, name: str) -> object:
    """An attribute as each call finds it, or as the program has assigned it since."""
    access, captures = f".{attribute}", state.current().captures
    original = functools.partial(captures.read, owner, access, getattr(owner, attribute), name)
    return scratch.read(owner, attribute, original)


@models(types.ModuleType)
class Module(Opaque):
    is_concrete = True

    def getattr(self, name: str) -> object:
        x = self.subject
        value = failures.attempt(getattr, x, name)
        if provenance(x) is not Provenance.USER:
            return constants.shared(value)
        return state.current().captures.read(x, f".__getattribute__({name!r})", value, f"`{name}`")

    def reduce(self) -> None:
        return None

    def capture(self, access: Access) -> object:
        return access.by_identity(self.subject)


class _Direct(Opaque):
    """Each operation is done by real Python, now."""

    def run(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        raise NotImplementedError

    def accepts(self, other: object) -> bool:
        return True

    def getitem(self, key: object) -> object:
        return self.run(operator.getitem, self.subject, key)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if not self.accepts(other) or not self.defines(protocol.special_name(name, reflected)):
            return NotImplemented
        operands = (other, self.subject) if reflected else (self.subject, other)
        return self.run(protocol.real_operator(name), *operands)

    def unary(self, name: str) -> object:
        return self.run(protocol.real_operator(name), self.subject)

    def truth(self) -> Test:
        return bool(self.run(bool, self.subject))

    def length(self) -> Dim:
        return int(self.run(len, self.subject))


class Own(_Direct):
    """One of the compiler's objects, which are written to work on stand-ins."""

    def run(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        return function(*args, **kwargs)

    def call(self, args: Args, kwargs: Keywords) -> object:
        return self.subject(*args, **kwargs)

    def bind(self, instance: object) -> object:
        return self.subject.__get__(instance) if self.defines("__get__") else self.subject

    def reduce(self) -> Reduction | None:
        return Real.reduce(self)

    def capture(self, access: Access) -> object:
        return access.by_reference(self.subject)


@models(bytes, frozenset, types.GenericAlias, types.UnionType)
class Immutable(_Direct):
    """A constant. Its operations need constants for their other operands."""

    is_concrete = True

    def __init__(self, subject: object) -> None:
        super().__init__(subject)
        if isinstance(subject, set | frozenset) and state.tracing():
            state.current().captures.is_portable = False

    def fingerprint(self) -> Hashable:
        return self.kind, self.subject, repr(self.subject)  # {1} == {1.0}

    def reduce(self) -> Reduction | None:
        return None

    def run(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        return call_on_constants(function, args, kwargs)

    def accepts(self, other: object) -> bool:
        return protocol.is_concrete(other)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name == "mul" and isinstance(other, StandIn) and self.defines("__len__"):
            other = protocol.specialize(other, "This count")
        return super().binary(name, other, reflected)

    def getattr(self, name: str) -> object:
        value = failures.attempt(getattr, self.subject, name)
        if callable(value) and not isinstance(value, type):
            return functools.partial(self.run, value)
        return constants.shared(value)

    def known_length(self) -> Dim | None:
        return len(self.subject) if self.defines("__len__") else None

    def iterate(self) -> object:
        return taken(failures.attempt(iter, self.subject))

    def contains(self, item: object) -> Test:
        if not protocol.is_concrete(item):
            return super().contains(item)
        return bool(self.run(operator.contains, self.subject, item))

    def as_index(self) -> Dim:
        return int(self.run(operator.index, self.subject))

    def convert(self, kind: type) -> object:
        return self.run(kind, self.subject)

    def shallow_copy(self) -> object:
        return self.subject

    def capture(self, access: Access) -> object:
        access.by_type(self.subject)
        access.guard("{x} == {}", self.subject)
        return self.subject


@models(types.NoneType, types.EllipsisType, types.NotImplementedType, object, np.finfo, np.iinfo)
class Singleton(Immutable):
    def fingerprint(self) -> Hashable:
        return id(self.subject)

    def capture(self, access: Access) -> object:
        return access.by_identity(self.subject)


class PureObject(Singleton):
    """An instance of a class that `purity` lists, such as a polynomial or a distribution."""

    def accepts(self, other: object) -> bool:
        return True

    def getattr(self, name: str) -> object:
        value = failures.attempt(getattr, self.subject, name)
        if callable(value) and not purity.is_pure_method(self.kind, name):
            no_compiled_form(value)
        return super().getattr(name)

    def call(self, args: Args, kwargs: Keywords) -> object:
        return protocol.call(self.getattr("__call__"), *args, **kwargs)

    def capture(self, access: Access) -> object:
        access.captures.complete = False  # Its insides may change, and cannot be guarded.
        return self.subject


class RealIterator(Opaque):
    """One that a pure function gave, or that code without source made."""

    def iterate(self) -> object:
        if state.current().captures.is_outside(self.subject):
            return super().iterate()
        return taken(self.subject)


def taken(items: Iterable[object]) -> object:
    """A real iterator as the program's."""
    listed = tuple(itertools.islice(items, limits.UNROLLED_TRIPS + 1))
    if len(listed) > limits.UNROLLED_TRIPS:
        raise limits.too_many_items()
    return iterators.iterate(listed)


# Calls


def call_known(
    function: Any, args: Args, kwargs: Keywords, otherwise: Callable[[], object]
) -> object:
    """Call a function that the table or the list of pure ones has, or else `otherwise()`."""
    special_errors.require_quiet_for(_module_of(function))
    if name := table.name_of(function):
        if name.startswith("numpy.") and held.is_among(args, kwargs):
            return protocol.call(held.array_function, function, name, *args, **kwargs)
        if name.startswith("scipy.") and held.is_among(args, kwargs):
            args, kwargs = protocol.call(held.for_scipy, name, *args, **kwargs)
        if name in table.NATIVES:
            return table.call(name, *args, **kwargs)
        return call_replaced(function, name, args, kwargs)
    if _is_for_tables(function):
        return table.call(FOR_TABLES, function, *args, **kwargs)
    return call_on_constants(function, args, kwargs) if purity.is_pure(function) else otherwise()


def _is_for_tables(function: object) -> bool:
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    is_class = isinstance(function, type) and is_tabular_class(function)
    return is_class or f"{_module_of(function)}.".startswith("pandas.")


def call_replaced(function: Any, name: str, args: Args, kwargs: Keywords) -> object:
    """Its replacement shows that a function is pure, so the original can serve for constants."""
    trace = state.current()
    if name.startswith(_PARTLY_REPLACED) and purity.is_pure(function) and at_hand((args, kwargs)):
        if trace.demands.readiness is not Readiness.EAGER:
            return call_on_constants(function, args, kwargs)
        trace.went_general = True  # If this ends in a refusal, the original is tried.
    holds_state = table.replacement(name).__module__.startswith("loopwise.library.collections")
    if not holds_state and all(map(_is_small_constant, nests.leaves((args, kwargs)))):
        found = failures.attempt(function, *args, **kwargs)
        if all(isinstance(x, np.ndarray) or _is_constant(x) for x in nests.leaves(found)):
            return constants.adopt(found)
    return table.call_replacement(name, *args, **kwargs)


def at_hand(nest: object) -> bool:
    """Whether all of it could be made constant."""
    sources = state.current().captures.sources
    return all(
        sources(x.read()) is not None if isinstance(x, Traced) else protocol.is_concrete(x)
        for x in nests.leaves(nest)
    )


def _is_constant(x: object) -> bool:
    return isinstance(x, int | float | complex | str | np.generic | np.dtype | type | None)


def _is_small_constant(x: object) -> bool:
    return abs(int(x)) <= EAGER_SIZE if isinstance(x, int | np.integer) else _is_constant(x)


def call_on_constants(function: Callable[..., object], args: Args, kwargs: Keywords) -> object:
    return _call_on_constants(function, *args, **kwargs)


@control.forks
def _call_on_constants(
    function: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    try:
        args, kwargs = protocol.specialize((tuple(args), dict(kwargs)))
    except UnsupportedError:
        no_compiled_form(function)
    for x in nests.leaves((args, kwargs)):
        if not protocol.is_concrete(x) or isinstance(x, types.FunctionType):
            no_compiled_form(function)
    if any(name.startswith("overwrite") and wanted for name, wanted in kwargs.items()):
        no_compiled_form(function)
    special_errors.require_quiet_for(_module_of(function))
    try:
        with np.errstate(all="ignore"):
            found = function(*args, **kwargs)
    except Exception as error:
        if "read-only" in str(error):
            no_compiled_form(function)
        failures.fail(error)
    given = [x for x in nests.leaves((args, kwargs)) if isinstance(x, np.ndarray)]
    if isinstance(found, np.ndarray) and any(np.may_share_memory(found, x) for x in given):
        return constants.array(found, f"The argument of which `{_name_of(function)}` gives a view")
    if isinstance(found, Iterator):
        return taken(found)
    return containers.track(found) if type(found) is set else constants.adopt(found)


def no_compiled_form(function: object) -> NoReturn:
    raise (UnsupportedError if purity.is_pure(function) else limits.Obstacle)(
        f"`{_public_name(function)}` has no compiled form.",
        "Call it outside the compiled function, write it in Python with loops and NumPy, or have "
        "Python call it for each example with lw.callback(fn, like).",
    )


# What cannot be captured


def _name_of(x: object) -> str:
    return getattr(x, "__name__", type(x).__name__)


def _module_of(x: object) -> str:
    return getattr(x, "__module__", None) or type(getattr(x, "__self__", x)).__module__


def _public_name(x: object) -> str:
    """With the class of a method, and without the private modules that users never name."""
    package, *modules = _module_of(x).split(".")
    name = getattr(x, "__qualname__", _name_of(x))
    path = [package, *(part for part in modules if not part.startswith("_")), name]
    return ".".join(path).removeprefix("builtins.")


def draws(x: object) -> bool:
    """Whether `x` is a generator or a function of NumPy's or Python's random numbers."""
    return f"{_module_of(x)}.".startswith(("numpy.random.", "random."))


def shared_generator(name: str) -> UnsupportedError:
    return limits.Obstacle(
        f"{name} is one random generator shared by all examples, so what each example draws "
        "would depend on those before it.",
        "Give each example its own, inside the function: rng = np.random.default_rng([seed, i]). "
        'randomness="different" serves only the classes of NumPy and Python themselves, in '
        "functions that have their source.",
    )


def require_readable(x: object, name: str) -> None:
    if draws(type(x)):
        raise shared_generator(name)
    require_untracked(x, name, is_captured=True)
    if (hasattr(type(x), "__array__") or hasattr(type(x), "__dlpack__")) and not callable(x):
        why = "is indexed by label" if hasattr(type(x), "iloc") else "is not a NumPy array"
        raise UnsupportedError(
            f"{name} is a {type(x).__name__}, which {why}, so compiled code cannot read it.",
            "Take np.asarray(...) of it outside the function, or pass it as an argument.",
        )

"""Python's operations on any value of the program, and the one protocol behind them.

Each kind of object has a model, a subclass of `Object` that overrides what it supports. Every
other operation is refused, unless Python's class lacks it too: that is then the example's own
`TypeError`. Nothing falls through to an approximation.

The functions here apply Python's rules between objects, such as reflected operators, and run once
for each option of a `Choice`.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.trace import aliases, containers, control, failures, state
from loopwise.frontend.trace.control import Test, forks
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Model, StandIn, Wrapper, model, type_of
from loopwise.ir import Dim, Value
from loopwise.library.collections import comparing

Args: TypeAlias = Sequence[object]
Keywords: TypeAlias = Mapping[str, object]

MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "** or pow()", "matmul": "@", "lshift": "<<", "rshift": ">>"},
    **{"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"neg": "unary -", "pos": "unary +", "invert": "unary ~", "abs": "abs()"},
}
"""As in Python's errors. An operator is named as in its special method."""


class Object(Model):
    """What can be done with one kind of object."""

    rewrite = "Do that outside the compiled function, or use arrays, tuples, lists and dicts."
    """What to write instead of an operation that is refused."""
    is_numeric = False
    """Whether it is a number or an array of one of Python's or NumPy's own classes."""

    def defines(self, *methods: str) -> bool:
        return any(name in vars(base) for base in self.kind.__mro__ for name in methods)

    def refuse(self, what: str) -> NoReturn:
        cause = f"{what} cannot be compiled for {a_type_name(self.subject)}."
        raise UnsupportedError(cause, self.rewrite)

    def lack(self, what: str, methods: str, error: str) -> NoReturn:
        """Refuse `what`; or fail as Python does, if the class has none of the special methods."""
        if self.defines(*(f"__{name}__" for name in methods.split())):
            self.refuse(what)
        failures.fail(TypeError(error.format(type_name(self.subject))))

    # Attributes and calls

    def getattr(self, name: str) -> object:
        if name == "__getitem__" and self.defines(name):  # As in `key=values.__getitem__`.
            return lambda key: _for_each_key(lambda _, key: self.getitem(key), None, key)
        if self.defines(name, "__getattr__"):
            self.refuse(f"The attribute `{name}`")
        self.miss(name)

    def miss(self, name: str) -> NoReturn:
        failures.fail(
            AttributeError(f"'{type_name(self.subject)}' object has no attribute '{name}'")
        )

    def hasattr(self, name: str) -> Test:
        return self.defines(name)

    def setattr(self, name: str, value: object) -> None:
        if self.kind in (types.NoneType, bool, int, float, str) and not self.defines(name):
            self.miss(name)
        self.refuse(f"Assigning the attribute `{name}`")

    def bind(self, instance: object) -> object:
        """What a class's member is when it is read from an instance."""
        return self.refuse("Use as a descriptor") if self.defines("__get__") else self.subject

    def call(self, args: Args, kwargs: Keywords) -> object:
        self.lack("A call", "call", "'{}' object is not callable")

    def interpret(self, args: Args, kwargs: Keywords) -> object:
        """A call of a Python function that follows its source, whatever else is known of it."""
        return self.call(args, kwargs)

    # Containers

    def getitem(self, key: object) -> object:
        self.lack("Indexing", "getitem", "'{}' object is not subscriptable")

    def before_fork(self, options: Sequence[object], key: object) -> None:
        """Runs on the first option of a choice, before each of them is indexed."""

    def setitem(self, key: object, value: object) -> None:
        self.lack("Assigning an item", "setitem", "'{}' object does not support item assignment")

    def delitem(self, key: object) -> None:
        self.lack("Deleting an item", "delitem", "'{}' object doesn't support item deletion")

    def known_length(self) -> Dim | None:
        """How many items iteration gives, if that can be told without running it."""
        return None

    def length(self) -> Dim:
        if self.defines("__len__") and (count := self.known_length()) is not None:
            return count
        self.lack("`len`", "len", "object of type '{}' has no len()")

    def iterate(self) -> object:
        """An `Iterator`."""
        self.lack("Iteration", "iter getitem", "'{}' object is not iterable")

    def contains(self, item: object) -> Test:
        if not self.defines("__contains__") or self.known_length() is not None:
            search = comparing.has if is_string(item) else Sequence.__contains__
            return truth(call(search, self.subject, item))
        self.refuse("`in`")

    # Operators

    def truth(self) -> Test:
        if self.defines("__bool__", "__len__"):
            count = self.known_length()
            if count is None:
                self.refuse("A test of truth")
            return count > 0 if isinstance(count, int) else control.decided(ops.less(0, count))
        return True

    def unary(self, name: str) -> object:
        self.lack(f"`{SYMBOLS[name]}`", name, f"bad operand type for {SYMBOLS[name]}: '{{}}'")

    def binary(self, name: str, other: object, reflected: bool) -> object:
        """`self <name> other`, or if `reflected`, `other <name> self`. May be `NotImplemented`."""
        method = special_name(name, reflected)
        if self.defines(method) and getattr(self.kind, method) is not getattr(object, method, None):
            kinds = " and ".join(map(a_type_name, (self.subject, other)))
            raise UnsupportedError(f"This operator cannot be compiled for {kinds}.", self.rewrite)
        return NotImplemented

    def in_place(self, name: str, other: object) -> object:
        return self.refuse("This operator") if self.defines(f"__i{name}__") else NotImplemented

    def identical(self, other: object) -> Test | None:
        """`self is other`, or None if that is for the general rule to say."""
        return None

    # Conversions

    @property
    def is_concrete(self) -> bool:
        """Whether real Python can work on it, without running the user's code."""
        return False

    def specialize(self, what: str) -> object:
        """The real object, guarded. `what` names it in a refusal."""
        raise UnsupportedError(
            f"{what} depends on the data.", "Compute it outside the function, or from shapes alone."
        )

    def sample(self) -> object:
        """A real object of the same type, from which to learn what error Python gives."""
        return self.subject if self.is_concrete else self.refuse("This operation")

    def as_index(self) -> Dim:
        self.lack("Use as an integer", "index", "'{}' object cannot be interpreted as an integer")

    def convert(self, kind: type) -> object:
        """To `int`, `float` or `complex`."""
        name = kind.__name__
        error = f"{name}() argument must be a string or a real number, not '{{}}'"
        self.lack(f"`{name}`", f"{name} float index", error)

    def spelled(self) -> object:
        """For a string, one whose characters compiled code can read."""
        self.refuse("Reading the characters")

    def array_like(self) -> object:
        """An array, a number or a list of such, which `np.asarray` takes in the same way."""
        if not self.is_concrete:
            raise UnsupportedError(f"A {self.kind.__name__} cannot be made into an array.")
        return self.subject

    def shallow_copy(self) -> object:
        self.refuse("Copying")

    def capture(self, access: Access) -> object:
        """What the program has in place of this outside object, with the guards that it needs."""
        access.captures.complete = False  # Only code without source can have left it there.
        return self.subject


class Real(Wrapper, Object):
    """The model of a real object. By default the program can only pass it around."""

    def specialize(self, what: str) -> object:
        return self.subject

    def reduce(self) -> state.Reduction | None:
        return None if state.current().captures.is_outside(self.subject) else super().reduce()

    def capture(self, access: Access) -> object:
        return access.by_identity(self.subject)


class _Undecided(Wrapper, Object):
    """A `Choice`, where an operation does not fork."""

    def lack(self, what: str, methods: str, error: str) -> NoReturn:
        self.refuse(what)

    def refuse(self, what: str) -> NoReturn:
        raise UnsupportedError(f"{what} cannot be compiled for a value whose kind varies.")

    def specialize(self, what: str) -> object:
        (_, first), *others = self.subject.possible()
        return super().specialize(what) if others else specialize(first, what)


def of(x: object) -> Object:
    found = model(x)
    return found if isinstance(found, Object) else _Undecided(x)


def type_name(x: object) -> str:
    kind = type_of(x)
    return f"numpy.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__


def a_type_name(x: object) -> str:
    return f"{'an' if type_name(x)[0] in 'aeiou' else 'a'} {type_name(x)}"


def special_name(name: str, reflected: bool) -> str:
    return f"__{MIRRORED.get(name, f'r{name}') if reflected else name}__"


def real_operator(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def capture(x: object, access: Access) -> object:
    return of(x).capture(access)


def is_concrete(x: object) -> bool:
    return of(x).is_concrete


def is_string(x: object) -> bool:
    return not of(x).is_numeric and issubclass(type_of(x), str)


def specialize(x: object, what: str = "A value that must be known when compiling") -> Any:
    """The real value of a nest, guarded; or a refusal if it depends on an example's data."""
    return nests.map_leaves(lambda leaf: of(leaf).specialize(what), x)


def call(function: object, /, *args: object, **kwargs: object) -> Any:
    """`function(*args, **kwargs)`, in the program being compiled."""
    return _call(function, args, kwargs)


@forks
def _call(function: object, args: Args, kwargs: Keywords) -> object:
    return of(function).call(args, kwargs)


@forks
def attribute(x: object, name: str) -> Any:
    return containers.usable(of(x).getattr(name))


@forks
def set_attribute(x: object, name: str, value: object) -> None:
    of(x).setattr(name, value)


def item(x: object, key: object) -> Any:
    if type(x) is Choice and (options := [option for _, option in x.possible()]):
        of(options[0]).before_fork(options, key)
    return containers.usable(_for_each_key(lambda x, key: of(x).getitem(key), x, key))


def set_item(x: object, key: object, value: object) -> None:
    _for_each_key(lambda x, key, value: of(x).setitem(key, value), x, key, value)


@forks
def _for_each_key(action: Callable[..., object], x: object, key: object, *rest: object) -> object:
    """Also forks on the choices inside a key, as in `x[None if whole else 3 :]`."""
    parts = [*nests.leaves(key)] if type(key) in (tuple, slice) else []
    if Choice not in map(type, parts):
        return action(x, key, *rest)
    return forks(lambda *chosen: _for_each_key(action, x, nests.with_leaves(key, chosen), *rest))(
        *parts
    )


@forks
def delete_item(x: object, key: object) -> None:
    of(x).delitem(key)


def _joined(operation: Callable[..., Test | Dim], *operands: object) -> Value:
    """An operation that gives a test or an integer, for operands that are choices."""
    found = forks(lambda *x: _as_value(operation(*x)))(*operands)
    assert isinstance(found, Value)
    return found


def _as_value(x: Test | Dim) -> Value:
    return control.as_flag(x) if isinstance(x, bool) else ops.as_value(x)


def truth(x: object) -> Test:
    if type(x) is bool:
        return x
    return control.decided(_joined(truth, x)) if type(x) is Choice else of(x).truth()


def as_dim(x: object) -> Dim:
    """`operator.index(x)`."""
    if type(x) is int:
        return x
    return state.current().known(_joined(as_dim, x) if type(x) is Choice else of(x).as_index())


def contains(collection: object, x: object) -> Test:
    if Choice in (type(collection), type(x)):
        return control.decided(_joined(contains, collection, x))
    return of(collection).contains(x)


@forks
def unary(name: str, x: object) -> Any:
    return of(x).unary(name)


@forks
def binary(name: str, a: object, b: object) -> Any:
    left, right = of(a), of(b)
    if left.is_numeric and right.is_numeric and (isinstance(a, StandIn) or isinstance(b, StandIn)):
        return left.binary(name, b, False)
    attempts = [lambda: left.binary(name, b, False), lambda: right.binary(name, a, True)]
    if left.kind is right.kind:
        attempts = attempts if name in MIRRORED or type(a) is not type(b) else attempts[:1]
    elif issubclass(right.kind, left.kind):
        method = special_name(name, True)
        overrides = getattr(right.kind, method, None) is not getattr(left.kind, method, None)
        attempts = attempts[::-1] if overrides or name in MIRRORED else attempts
    return _first_answer([*attempts, lambda: _unanswered(name, a, b)])


@forks
def in_place(name: str, a: object, b: object) -> Any:
    return _first_answer([lambda: of(a).in_place(name, b), lambda: binary(name, a, b)])


def _first_answer(attempts: Sequence[Callable[[], object]]) -> object:
    def check(answer: object) -> object:
        return _first_answer(attempts[1:]) if answer is NotImplemented else answer

    answer = attempts[0]()
    sometimes = type(answer) is Choice and any(x is NotImplemented for _, x in answer.options)
    return forks(check)(answer) if sometimes else check(answer)


def _unanswered(name: str, a: object, b: object) -> object:
    if name in ("eq", "ne"):
        return call(operator.is_ if name == "eq" else operator.is_not, a, b)
    symbol, kinds = SYMBOLS[name], f"'{type_name(a)}' and '{type_name(b)}'"
    if name in MIRRORED:
        failures.fail(TypeError(f"'{symbol}' not supported between instances of {kinds}"))
    failures.fail(TypeError(f"unsupported operand type(s) for {symbol}: {kinds}"))


def equal(a: object, b: object) -> Test:
    """As containers compare their items."""
    return a is b or truth(binary("eq", a, b))


def identical(a: object, b: object) -> Test:
    """`a is b`."""
    if a is b:
        return True
    for x, other in ((a, b), (b, a)):
        if type(x) is Choice:
            tests = ((flag, identical(option, other)) for flag, option in x.possible())
            return control.any_of(ops.bitwise_and(flag, control.as_flag(y)) for flag, y in tests)
    left, right = of(a), of(b)
    for x, other in ((left, b), (right, a)):
        if (answer := x.identical(other)) is not None:
            return answer
    captures = state.current().captures
    if captures.origin(a) and captures.origin(b):
        return captures.identical(a, b)
    first, second = left.slot(), right.slot()
    if first and second and left.kind is right.kind and (first.is_rebuilt or second.is_rebuilt):
        state.current().wish(General.CHOSEN, [None])
        left.refuse("`is`, on an item of a large table,")
    if (
        first
        and second
        and (first.marks.is_stored or second.marks.is_stored)
        and left.kind is right.kind
    ):
        state.current().wish(General.POOLED, first.marks.sites | second.marks.sites)
        first.refuse_as_stored("compared by identity")
    if first and second and (link := first.live_links().get(second)):
        if not link.whole:
            raise aliases.stale(link.joins).refusal("This")
        both_whole = (left.identity(), right.identity()) == (id(first), id(second))
        return both_whole and control.decided(link.flag)
    return False

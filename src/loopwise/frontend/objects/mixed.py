"""Numbers whose type depends on the path that an example took, such as `max(pixel, 50)`.

A `Mixed` has an option, with a flag, for each type. Whatever asks for its type raises `Undecided`,
and is then traced once for each answer, so nothing is approximated. That is rarely needed: most
operations compute the same for all options, and do so once. The flags are then dead code, or are
read only by a check, as when a Python float is divided by zero.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.objects import arithmetic, numbers, protocol
from loopwise.frontend.objects.numbers import COMPLEX, Kind, Number, Scalar, kind_of
from loopwise.frontend.trace import control, failures
from loopwise.frontend.trace.control import Test, Undecided
from loopwise.frontend.trace.forms import Choice, Option, Same
from loopwise.frontend.trace.model import Copies, Form, Parting, Place, Recipe, is_same, type_of
from loopwise.frontend.trace.state import DEAD, Reduction
from loopwise.ir import BOOL, FLOAT, INDEX, Dim, DType, Type, Value

T = TypeVar("T")


class Mixed(Scalar):
    def __init__(self, options: Sequence[Option], whole: Value | None) -> None:
        """`whole`, if there is one, is the number cast to that dtype, whichever option it is."""
        self.all_options = options
        self.whole = whole

    def options(self) -> list[Option]:
        return control.possible(self.all_options)

    def variants(self) -> list[object]:
        return [x for _, x in self.all_options]

    def agreed(self, ask: Callable[[Any], T]) -> T:
        """The answer, if it is the same for all options."""
        (flag, first), *others = self.options()
        if any(ask(x) != ask(first) for _, x in others):
            raise Undecided(flag)
        return ask(first)

    dtype = property(lambda self: self.agreed(numbers.dtype_of))
    weak = property(lambda self: self.agreed(numbers.is_weak))
    kind = property(lambda self: self.agreed(type_of))
    value = property(lambda self: self.cast(self.dtype))

    def cast(self, dtype: DType, among: Sequence[Option] | None = None) -> Value:
        """The result is right for the options `among`."""
        options = self.options() if among is None else among
        if self.whole and len(options) > 1:
            exact = all(_is_exact(x, self.whole.dtype) for _, x in options if not _is_traced(x))
            if exact or dtype == self.whole.dtype:
                return ops.cast(self.whole, dtype)
        *values, chosen = (ops.cast(numbers.as_value(x), dtype) for _, x in options)
        for (flag, _), value in zip(options, values, strict=False):
            chosen = ops.select(flag, value, chosen)
        return chosen

    def as_dtype(self, dtype: DType) -> Value:
        if all(_casts_plainly(x, dtype) for _, x in self.options()):
            return self.cast(dtype)
        return super().as_dtype(dtype)

    # Operations that need not know the type

    def defines(self, *methods: str) -> bool:
        return self.agreed(lambda x: protocol.of(x).defines(*methods))

    def unary(self, name: str) -> object:
        options, whole = self.options(), self.whole
        dtypes = {kind_of(x).dtype for _, x in options if name != "abs" or type(x) is not int}
        if not whole or dtypes != {whole.dtype} or whole.dtype.kind != "f" or name == "invert":
            return super().unary(name)
        value = numbers.as_value(arithmetic.by_numpy(name, Scalar(whole)))

        def result(x: object) -> object:
            return Scalar(value, x.weak) if isinstance(x, Scalar) else protocol.unary(name, x)

        return mix([(flag, result(x)) for flag, x in options], value)

    def as_index(self) -> Dim:
        if all(kind_of(x).dtype.kind in "iu" or type_of(x) is bool for _, x in self.options()):
            return self.cast(INDEX)
        return protocol.as_dim(Choice(self.options()))

    def convert(self, kind: type) -> object:
        dtype = numbers.WEAK_DTYPES[kind]
        if all(np.can_cast(kind_of(x).dtype, dtype) for _, x in self.options()):
            return numbers.number(self.cast(dtype), weak=True)
        return super().convert(kind)

    def identical(self, other: object) -> Test | None:
        return protocol.identical(Choice(self.options()), other)

    def specialize(self, what: str) -> object:
        *others, (_, last) = self.options()
        flagged = (x for flag, x in others if Scalar(flag).specialize(what))
        return protocol.specialize(next(flagged, last), what)

    # Tracing

    def fingerprint(self) -> Hashable:
        return tuple((flag, protocol.of(x).fingerprint()) for flag, x in self.all_options)

    def predates(self, parting: Parting) -> bool:
        parts = (
            x.value if isinstance(x, Scalar) else x for option in self.all_options for x in option
        )
        return parting.sees([self.whole, *parts])

    def reduce(self) -> Reduction:
        return Reduction(mix, (tuple(self.options()), self.whole))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        return Choice(self.options()).recipe(sent, bounded=bounded)


def mix(options: Iterable[Option], whole: Value | None = None) -> object:
    """The number that has these options, of which exactly one is flagged."""
    options = [(flag, x) for flag, x in options if flag.const is None or flag.const]
    certain = [x for flag, x in options if flag.const or len(options) == 1]
    return certain[0] if certain else Mixed(options, whole)


def _is_traced(x: object) -> bool:
    return isinstance(x, Scalar)


def _is_exact(x: object, dtype: DType) -> bool:
    """Whether `dtype` is sure to hold the number."""
    value = numbers.as_value(x)
    if value.dtype.kind in "iu" and dtype.kind in "iu":
        return all(numbers.fits(end, dtype) for end in value.bounds)
    if value.const is not None:
        back = ops.cast(ops.cast(value, dtype), value.dtype)
        return bool(back.const.tobytes() == value.const.tobytes())
    if value.dtype.kind in "iu" and dtype.kind in "fc":
        return max(map(abs, value.bounds)) <= 2 << np.finfo(dtype).nmant
    return bool(np.can_cast(value.dtype, dtype))


def _casts_plainly(x: object, dtype: DType) -> bool:
    """A Python number may have to be checked first."""
    own, weak = kind_of(x)
    if not weak or dtype.kind in "bc" or (dtype.kind == "f" and own.kind != "c"):
        return True
    return own.kind in "bi" and _is_exact(x, dtype)


# Joins


def form_of(alike: Sequence[object]) -> Form:
    """For numbers of any types."""
    by_kind: dict[Kind, list[object]] = {}
    for number in alike:
        for x in number.variants() if isinstance(number, Mixed) else [number]:
            by_kind.setdefault(kind_of(x), []).append(x)
    if len(by_kind) == 1:
        return Number(*next(iter(by_kind)))
    kinds: dict[Kind, Same | None] = {}
    for kind in sorted(by_kind, key=lambda kind: (kind.dtype.num, kind.weak)):
        first, *others = by_kind[kind]
        is_constant = protocol.is_concrete(first) and all(is_same(first, x) for x in others)
        kinds[kind] = Same(first) if is_constant else None
    return Numbers(kinds)


@dataclass
class Numbers(Form):
    """A flag for each kind but the last, and a value for each dtype that is not a constant."""

    kinds: dict[Kind, Same | None]

    @property
    def dtypes(self) -> list[DType]:
        return [*dict.fromkeys(kind.dtype for kind, same in self.kinds.items() if not same)]

    def types(self) -> list[Type]:
        return [Type(BOOL)] * (len(self.kinds) - 1) + [*map(Type, self.dtypes)]

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        options = numbers.options_of(x)
        flags = [_any(flag for flag, y in options if kind_of(y) == kind) for kind in self.kinds]
        values = []
        for dtype in self.dtypes:
            held = [y for y in options if (k := kind_of(y[1])).dtype == dtype or self.kinds[k]]
            values.append(_cast(x, dtype, held) if held else ops.undefined(Type(dtype)))
        return flags[:-1] + values

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        flags = [next(parts) for _ in range(len(self.kinds) - 1)]
        values = {dtype: next(parts) for dtype in self.dtypes}
        options = (
            same.value if same else numbers.number(values[dtype], weak)
            for (dtype, weak), same in self.kinds.items()
        )
        whole = next(iter(values.values())) if len(values) == 1 else None
        return mix(zip([*flags, ops.invert(_any(flags))], options, strict=True), whole)

    def is_choice(self) -> bool:
        """Unless one of Python's own dtypes holds it all, each use has to ask which it is."""
        constants = (same.value for same in self.kinds.values() if same)
        dtype = np.result_type(*(kind.dtype for kind in self.kinds))
        return self.dtypes not in ([], [dtype]) or not all(_is_exact(x, dtype) for x in constants)

    def adapted(self, entry: object) -> Form | None:
        return self if entry is DEAD or protocol.of(entry).variety() is Number else None


def _any(flags: Iterable[Value]) -> Value:
    return ops.any_of(flags)


def _cast(x: object, dtype: DType, among: Sequence[Option] | None) -> Value:
    return x.cast(dtype, among) if isinstance(x, Mixed) else ops.cast(numbers.as_value(x), dtype)


# Operators


class _Case(NamedTuple):
    flag: Value
    left: Option
    right: Option

    @property
    def is_pythons(self) -> bool:
        return numbers.is_weak(self.left[1]) and numbers.is_weak(self.right[1])


def binary(name: str, a: object, b: object) -> object:
    """Compute once for the most pairs of options that one dtype serves, and fork for the rest."""
    pairs = itertools.product(numbers.options_of(a), numbers.options_of(b))
    cases = [_Case(ops.bitwise_and(x[0], y[0]), x, y) for x, y in pairs if a is not b or x == y]
    served: dict[DType, list[_Case]] = {}
    for case in cases:
        for dtype in _working_dtypes(name, case.left[1], case.right[1]):
            served.setdefault(dtype, []).append(case)

    def apart() -> object:
        each = (Choice(numbers.options_of(x)) for x in (a, b))
        return control.forks(arithmetic.binary)(name, *each)

    if len(cases) == 1 or not served:
        return apart()
    dtype = max(served, key=lambda x: (sum(map(_is_computed, served[x])), len(served[x])))
    chosen = served[dtype]
    x = _cast(a, dtype, [*{id(case.left): case.left for case in chosen}.values()])
    y = _cast(b, dtype, [*{id(case.right): case.right for case in chosen}.values()])
    rest = _any(case.flag for case in cases if case not in chosen)
    pythons = [case.flag for case in chosen if case.is_pythons]
    is_pythons = ops.invert(rest) if len(pythons) == len(chosen) else _any(pythons)
    if pythons:
        value = arithmetic.as_python(name, x, y, a, b, only_if=is_pythons)
    else:
        value = numbers.as_value(arithmetic.by_numpy(name, *map(numbers.number, (x, y))))
    flag = ir.constant(True) if len(pythons) == len(chosen) else is_pythons
    options = (flag, numbers.number(value, weak=True)), (ops.invert(flag), numbers.number(value))
    if len(chosen) == len(cases):
        return mix(options, value)

    def for_the_rest(cases: Sequence[_Case]) -> object:
        if not cases:
            return mix(options, value)
        flag, (_, left), (_, right) = cases[0]
        alone = functools.partial(protocol.binary, name, left, right)
        return control.branch(flag, alone, lambda: for_the_rest(cases[1:]))

    return for_the_rest([case for case in cases if case not in chosen])


def _is_computed(case: _Case) -> bool:
    return _is_traced(case.left[1]) or _is_traced(case.right[1])


def _working_dtypes(name: str, x: object, y: object) -> list[DType]:
    """Those to which the operands can be cast, unchecked, without changing the result."""
    if not (numbers.is_builtin(x) and numbers.is_builtin(y)):
        return []
    dtype, are_pythons = numbers.result_type([x, y]), numbers.is_weak(x) and numbers.is_weak(y)
    are_whole = kind_of(x).dtype.kind in "biu" and kind_of(y).dtype.kind in "biu"
    exact = [wide for wide in (INDEX, FLOAT) if _is_exact(x, wide) and _is_exact(y, wide)]
    if name in protocol.MIRRORED and (are_whole or (are_pythons and dtype != COMPLEX)):
        return exact
    if dtype == COMPLEX and are_pythons:
        return [dtype] if name in arithmetic.COMPLEX_AS_IN_NUMPY else []
    if not are_whole:
        return [dtype] if name in _ON_FLOATS and (dtype.kind == "f" or name in _ON_ALL) else []
    if name == "truediv":
        return [FLOAT] if FLOAT in exact or not are_pythons else []
    is_plain = dtype.kind in "iu" and name not in ("pow", "matmul")
    return [dtype] if is_plain and _is_exact(x, dtype) and _is_exact(y, dtype) else []


_ON_ALL = {"add", "sub", "mul", "eq", "ne"}
_ON_FLOATS = {*_ON_ALL, *protocol.MIRRORED, "truediv", "floordiv", "mod", "pow"}


# Where one dtype is needed


def common_dtype(each: Iterable[Sequence[tuple[Value, DType]]]) -> DType:
    """NumPy's promotion of several things, each of which has one of some flagged dtypes."""
    flags = {BOOL: ir.constant(True)}
    for options in each:
        pairs, flags = itertools.product(flags.items(), options), {}
        for (so_far, flag), (other, dtype) in pairs:
            both, dtype = ops.bitwise_and(flag, other), np.result_type(so_far, dtype)
            flags[dtype] = ops.bitwise_or(flags.get(dtype, ir.constant(False)), both)
    (flag, found), *others = control.possible([(flag, dtype) for dtype, flag in flags.items()])
    if others:
        raise Undecided(flag)
    return found


def widened(x: object, dtype: DType) -> Value:
    """A number or an array in a wider dtype. An integer that this would round fails its example."""
    for flag, option in numbers.options_of(x):
        value = numbers.as_value(option)
        if value.dtype.kind in "iu" and dtype.kind in "fc" and not _is_exact(option, dtype):
            rounded = ops.cast(value, FLOAT)
            inside = ops.less(rounded, float(ir.core.integer_range(value.dtype)[1]))
            exact = ops.bitwise_and(inside, ops.equal(ops.cast(rounded, value.dtype), value))
            holds = ops.bitwise_or(ops.invert(flag), ops.all_true(exact))
            failures.require(holds, failures.Declared(None, functools.partial(_rounded, dtype)))
    return _cast(x, dtype, None)


def _rounded(dtype: DType) -> OverflowError:
    return OverflowError(f"an integer is kept among floats, and {dtype} cannot hold it exactly")

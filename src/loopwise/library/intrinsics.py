"""What library code needs and NumPy lacks. The front end knows each of these by name.

The bodies here define them, and serve when library code runs as plain Python.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, ClassVar, NoReturn, TypeAlias, TypeVar, cast

import numpy as np

from loopwise import signatures
from loopwise.errors import UnsupportedError
from loopwise.ops.routines import Routine

T = TypeVar("T")

Scalar: TypeAlias = Any
"""A NumPy or Python number. Its type is settled when the calling code is compiled."""

Array: TypeAlias = Any
"""An array, or whatever NumPy would accept as one."""

Axes: TypeAlias = Any
"""An axis, a sequence of axes, or None for all of them."""

Shape: TypeAlias = Any
"""A length or a sequence of lengths."""

DType: TypeAlias = Any
"""Whatever `np.dtype` accepts, or None for the function's default."""


def as_float(x: Any) -> float:
    """`float(x)`, as a function in C takes its argument: a string will not do."""
    return math.ldexp(x, 0)


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """`a * b + c`, rounded once."""
    kind = np.result_type(a, b, c).type
    a, b, c = kind(a), kind(b), kind(c)
    if not (np.isfinite(a) and np.isfinite(b)):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if exact == 0:
        return a * b + c
    try:
        return kind(float(exact))
    except OverflowError:
        return kind(np.inf if exact > 0 else -np.inf)


def to_bits(x: Scalar) -> Scalar:
    """The bits of a float64 as an int64, or those of a float32 as an int32."""
    return x.view(f"i{x.itemsize}")


def from_bits(bits: Scalar) -> Scalar:
    """The inverse of `to_bits`."""
    return bits.view(f"f{bits.itemsize}")


def make_complex(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` with no arithmetic, so infinities and signed zeros survive."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    result.real, result.imag = real, imag
    return result[()]


def writable(view: Array) -> Array:
    """A view that NumPy makes read-only out of caution, such as a diagonal, to write through."""
    return np.lib.stride_tricks.as_strided(view)


def static(value: T) -> T:
    """`value` as a compile-time constant. One that depends on an example's data is refused."""
    return value


def is_static(value: object) -> bool:
    """Whether `value`, such as the length of an array, is already a compile-time constant."""
    return True


def leading(a: Array, count: int, cause: str, rewrite: str) -> Array:
    """`a[:count]`, which is usually all of it. Where its length must be fixed, it has to be."""
    return a[:count]


def positional_count(function: Callable[..., Any]) -> int:
    """How many parameters with names a call can give by position."""
    return len(positional_names(function))


def positional_names(function: Any) -> list[str]:
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [x.name for x in signatures.signature(function).parameters.values() if x.kind in kinds]


def is_in_memory_order(a: Array) -> bool:
    """Whether going through `a` in row-major order is known to go forward in memory."""
    strides = [stride for stride in a.strides if stride]
    return strides == sorted(map(abs, strides), reverse=True)


def folded(function: Callable[..., T], /, *args: Any) -> T:
    """`function(*args)`, which is pure. If the arguments are constants, real Python runs it."""
    return function(*args)


def prepared(function: Callable[..., T], a: Array, /, *constants: Any) -> T | None:
    """`function(a, *constants)`, which is pure, run by real Python at the start of each call.

    None unless `a` is a constant, or the whole of an array from outside.
    """
    return function(a, *constants)


def in_one_dtype(arrays: Any) -> Any:
    """Arrays that are about to be joined. Where their dtypes vary, they are promoted together."""
    return arrays


def promoted(operands: Any) -> tuple[Array, ...]:
    """Arrays in the dtype that a ufunc would take them in, cast without checks."""
    operands = [x if np.isscalar(x) else np.asarray(x) for x in operands]
    return tuple(np.asarray(x).astype(np.result_type(*operands)) for x in operands)


def refuse_example(cause: str, rewrite: str) -> NoReturn:
    """Fail the examples that get here. To `raise` a refusal would refuse the whole function."""
    raise UnsupportedError(cause, rewrite)


def stepwise(iterator: T) -> T:
    """An iterator whose items will be taken one at a time."""
    return iterator


def is_hosted() -> bool:
    """Whether `routine` may be called. It may not on a GPU or in a graph."""
    return True


def routine(
    family: str, name: str, options: str, written: tuple[int, ...], /, *operands: Array
) -> tuple[Array, ...]:
    """The results of a `Routine`. `library/routines.py` has a handier way to call one."""
    ranks = tuple(map(np.ndim, operands))
    return tuple(Routine(family, name, options, ranks, written).run(*operands))


def derivative_order() -> int:
    """How many differentiations surround this point. Code that only serves them asks first."""
    return 0


def stop_gradient(x: T) -> T:
    """`x`, as a constant for every derivative."""
    return x


def held_constant(function: Callable[..., T], /, *args: Any) -> T:
    """`stop_gradient(function(*args))`, which skips all code in it that only serves derivatives."""
    return function(*args)


def sample_slope(x: Scalar, depth: int) -> Scalar:
    """The slope of `x` in a fixed, generic direction of the inputs of one differentiation.

    That is the innermost if `depth` is 0. It is for choosing steps by, and has slopes of its
    own, which a second derivative can sample in turn.
    """
    raise NotImplementedError("plain Python has no derivatives")


def thresholds(function: Callable[[Scalar], Any]) -> Scalar:
    """A sum of the numbers that `function` tests its argument against. It is not called.

    If the sum has no slope, then nothing that is differentiated moves the function's jumps.
    """
    raise NotImplementedError("plain Python has no derivatives")


def with_slopes_of(x: T, carrier: Array, where: Array) -> T:
    """`x`, with the derivatives of `carrier` at the places `where`, if both are finite floats."""
    return x


def without_slopes(x: T, what: str) -> T:
    """`x`, a nest. A derivative that depends on its floats is refused. `what` names it, as code."""
    return x


def as_root(residual: Callable[[Any], Any], x: T) -> T:
    """`x`, with the derivatives that `residual(x) == 0` implies, as for `lw.as_root`."""
    return x


def jacobian(function: Callable[[Any], Any], x: Array) -> Array:
    """With the result's axes and then those of `x`. Only for code that serves derivatives."""
    raise NotImplementedError("plain Python has no derivatives")


def record(kind: type[T], /, **fields: Any) -> T:
    """One of SciPy's results that is a dict, such as `OptimizeResult`, with these entries."""
    made: Any = kind.__new__(kind)
    dict.update(made, fields)
    return cast(T, made)


def is_real(x: object) -> bool:
    """Whether `x` is one real number, of Python's or NumPy's."""
    return isinstance(x, int | float | np.integer | np.floating | np.bool_)


def with_rule(function: Callable[..., T], rule: Callable[..., Any], /, *args: Any) -> T:
    """`function(*args)`, differentiated by `rule` as for `custom_jvp`, and not as it is written."""
    return function(*args)


def refuse_unless(condition: Any, cause: str, rewrite: str) -> None:
    """Fail the example with an `UnsupportedError`, at run time, if `condition` is false."""
    if not condition:
        refuse_example(cause, rewrite)


def commit(choice: str, option: object, cause: str, rewrite: str) -> None:
    """Refuse a program whose library calls take more than one `option` for this `choice`."""


def growing(items: Iterable[T] = ()) -> list[T]:
    """A new list, whose length is known only at run time."""
    return list(items)


def filled(value: T, count: int) -> list[T]:
    """A growing list of `count` times `value`."""
    return [value] * count


def item_at(items: Sequence[T], k: int) -> T:
    """`items[k]`, unchecked: the caller knows that `0 <= k < len(items)`."""
    assert 0 <= k < len(items)
    return items[k]


def put_at(items: list[T], k: int, value: T) -> None:
    """`items[k] = value`, unchecked: the caller knows that `0 <= k < len(items)`."""
    assert 0 <= k < len(items)
    items[k] = value


def truncate(items: list[Any], length: int) -> None:
    """Keep the first `length` items, where `0 <= length <= len(items)`."""
    assert 0 <= length <= len(items)
    del items[length:]


def wide_factorial(n: int) -> int:
    """For `n >= 0`. It may pass 64 bits, as a product may."""
    return math.factorial(n)


def wide_binomial(n: int, k: int) -> int:
    """`math.comb(n, k)`, for `n, k >= 0`. It too may pass 64 bits."""
    return math.comb(n, k)


def codes_of(text: str) -> Array:
    """The code points of a string, as int32."""
    return np.array([*map(ord, text)], np.int32)


def text_of(codes: Array) -> str:
    """The string that has these code points."""
    return "".join(map(chr, codes))


class Imitation:
    """A container that stands for an instance of `original`, as `type` and `isinstance` report.

    The front end follows its special and public methods, and refuses those that only `original`
    has. Its state is in underscore attributes, all set by `__init__`.
    """

    original: ClassVar[type]

    def _parts(self) -> tuple[Any, ...]:
        """Its contents, as growing lists and constants."""
        raise UnsupportedError(
            f"The {self.original.__name__} that compiled code has made cannot leave it.",
            "Return its values, or the arrays that it was made from.",
        )

    @staticmethod
    def _real(*parts: Any) -> Any:
        """The real container, to return or print. Real Python runs this, on real lists."""
        raise NotImplementedError


class Adapter(Imitation):
    """Stands for one of SciPy's classes, and also lends its methods to real instances of it.

    So `self` may be a captured spline or distribution, whose attributes are then read afresh for
    each call. A method may use only those that both it and this class's own instances have. A
    subclass of `original` needs an adapter of its own.
    """

    classes: ClassVar[dict[type, type]] = {}

    def __init_subclass__(cls) -> None:
        if "original" in vars(cls):
            Adapter.classes[cls.original] = cls

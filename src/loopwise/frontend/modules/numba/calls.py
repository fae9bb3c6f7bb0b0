"""Calls of Numba's functions, and the calls that those make."""

import cmath
import functools
import math
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import source
from loopwise.frontend.interpreter.functions import Closure
from loopwise.frontend.modules.numba import arithmetic, rewriting, ufuncs
from loopwise.frontend.modules.numba.arithmetic import cast, typed
from loopwise.frontend.modules.numba.ufuncs import dtype_of, is_a
from loopwise.frontend.objects import foreign, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.trace import control
from loopwise.ir import FLOAT, DType
from loopwise.library.python.typed_lists import TypedList
from loopwise.library.special import gamma
from loopwise.provenance import Provenance, provenance

_BOTH = "acos acosh asin asinh atan atanh cos cosh exp log log10 sin sinh sqrt tan tanh"
_REAL = f"{_BOTH} atan2 copysign degrees exp2 expm1 fabs hypot log1p log2 pow radians"
_QUIET: dict[object, Any] = {
    **{getattr(math, name): getattr(np, name) for name in _REAL.split()},
    **{getattr(cmath, name): getattr(np, name) for name in _BOTH.split()},
    **{math.gamma: gamma.gamma, math.lgamma: gamma.gammaln},
    **{function: function for function in (math.erf, math.erfc)},
}
"""Numba's `math` and `cmath` are C's, which give NaN or infinity where Python's raise."""

_TYPED_LIST = "numba.typed.typedlist.List"
_WIDE = {np.dtype(kind) for kind in (bool, int, float, complex)}
_TYPED_ALIKE = """abs all any append argmax argmin argsort array asarray ascontiguousarray astype
    bool ceil concatenate copy count_nonzero cumprod cumsum dot empty empty_like enumerate fill
    flatten floor full full_like insert isfinite isinf isnan item len list max mean min ndenumerate
    ndindex nonzero norm ones ones_like pop prange print prod range ravel reshape reversed round
    searchsorted shape sort sum transpose trunc view where zeros zeros_like zip"""
"""The functions known to give NumPy's dtypes for narrow operands too."""


def _refuse(what: str) -> NoReturn:
    raise UnsupportedError(
        f"{what} cannot be compiled with the meaning that Numba gives it.",
        "Compile the undecorated function, `f.py_func`, which has Python's meaning.",
    )


def from_python(function: Any, args: Args, kwargs: Keywords) -> object:
    if is_a(function, "Dispatcher") and function.targetoptions.get("forceobj"):
        return protocol.call(_python_function(function), *args, **kwargs)
    found = _of_numba(function, args, kwargs)
    return arithmetic.returned(found, to_python=is_a(function, "Dispatcher"))


def _of_numba(function: Any, args: Args, kwargs: Keywords) -> object:
    if is_a(function, "Dispatcher"):
        return _dispatch(function, args, kwargs)
    if is_a(function, "DUFunc", "GUFunc") and not kwargs:
        return ufuncs.call(function, args, _kernel)
    if dtype := dtype_of(function):
        return protocol.call(dtype.type, *map(typed, args), **kwargs)
    foreign.no_compiled_form(function)


def _python_function(dispatcher: Any) -> types.FunctionType:
    function = foreign.member(dispatcher, "py_func", dispatcher.py_func)
    if dispatcher.locals or not isinstance(function, types.FunctionType):
        _refuse("A function with `locals`")
    return function


def _closure(function: types.FunctionType, options: Mapping[str, Any]) -> Closure:
    if not (definition := source.definition(function)):
        _refuse(f"`{function.__name__}`, which has no source,")
    checks, is_parallel = options.get("error_model") != "numpy", bool(options.get("parallel"))
    syntax = rewriting.rewritten(definition, _call, checks=checks, is_parallel=is_parallel)
    return Closure(syntax, function)


def _kernel(dispatcher: Any) -> Closure:
    return _closure(_python_function(dispatcher), {"error_model": "numpy"})


def _dispatch(dispatcher: Any, args: Args, kwargs: Keywords) -> object:
    closure = _closure(_python_function(dispatcher), dispatcher.targetoptions)
    if dispatcher._can_compile:
        return closure.call(args, kwargs)
    given = [*map(typed, map(control.decide, closure.arguments(args, kwargs).values()))]
    signature = _signature(dispatcher.nopython_signatures, given)
    found = closure.call([*map(_as_declared, signature.args, given)], {})
    return _as_declared(signature.return_type, found)


def _signature(declared: Sequence[Any], given: Sequence[Any]) -> Any:
    """The one that fits exactly; or else the only one that fits with safe casts, or with any."""
    for casting in ("no", "safe", "unsafe"):
        fits = functools.partial(_fits, casting)
        found = [x for x in declared if len(x.args) == len(given) and all(map(fits, x.args, given))]
        if len(found) == 1:
            return found[0]
        if found:
            break
    _refuse("A call that does not plainly fit one of the function's signatures")


def _fits(casting: Any, declared: Any, x: Any) -> bool:
    if is_a(declared, "Array"):
        return isinstance(x, Array) and (x.dtype, x.ndim) == (
            dtype_of(declared.dtype),
            declared.ndim,
        )
    if is_a(declared, "BaseTuple"):
        fits = functools.partial(_fits, casting)
        return (
            type(x) is tuple and len(x) == len(declared) and all(map(fits, declared, map(typed, x)))
        )
    dtype = dtype_of(declared)
    if not dtype or not numbers.is_builtin(x):
        return x is None and is_a(declared, "NoneType")
    return np.can_cast(x.dtype, dtype, casting) and (dtype.kind == "c" or x.dtype.kind != "c")


@control.forks
def _as_declared(declared: Any, x: Any) -> object:
    if is_a(declared, "BaseTuple") and type(x) is tuple:
        return tuple(map(_as_declared, declared, x))
    return cast(x, dtype) if (dtype := dtype_of(declared)) and numbers.is_builtin(x) else x


# From Numba's code


@control.forks
def _call(checks: bool, name: str, function: Any, /, *args: Any, **kwargs: Any) -> object:
    if type(function).__module__.startswith("numba."):
        return _of_numba(function, args, kwargs)
    if isinstance(function, types.FunctionType) and provenance(function) is Provenance.USER:
        return _closure(function, _jitable_options(function)).call(args, kwargs)
    if isinstance(function, Closure):
        return function.call(args, kwargs)
    if foreign.draws(function):
        _refuse(f"`{name}`, which uses a random generator of Numba's own,")
    if made := _typed_list(function, args):
        return made[0]
    args = tuple(dtype_of(x) or typed(x) for x in args)
    kwargs = {key: dtype_of(x) or x for key, x in kwargs.items()}
    if isinstance(function, np.ufunc):
        inputs = arithmetic.for_ufunc(function, *args[: function.nin])
        return protocol.call(function, *inputs, *args[function.nin :], **kwargs)
    is_builtin = isinstance(function, types.BuiltinFunctionType | type)
    if is_builtin and args and all(map(numbers.is_builtin, args)) and not kwargs:
        if function in _QUIET:
            return _elementary(function, args)
        if rule := _OF_SCALARS.get(function):
            return rule(checks, *args)
    is_cast = isinstance(function, type) and issubclass(function, np.generic)
    if (name not in _TYPED_ALIKE.split() or function is sum) and not is_cast:
        for x in nests.leaves((args, kwargs, getattr(function, "args", ()))):
            if numbers.is_numeric(x) and (dtype := typed(x).dtype) not in _WIDE:
                _refuse(f"`{name}` of {dtype}")
    return protocol.call(function, *args, **kwargs)


def _jitable_options(function: types.FunctionType) -> Mapping[str, Any]:
    """`register_jitable` gives the function back as it was, and notes it among Numba's own."""
    registry = sys.modules["numba.core.typing.templates"].builtin_registry
    templates = [y for x, kind in registry.globals if x is function for y in kind.templates]
    makers = [getattr(x, "_overload_func", function).__qualname__ for x in templates]
    if len(makers) != 1 or not makers[0].startswith("register_jitable."):
        _refuse(f"`{function.__name__}`, which is under neither `njit` nor `register_jitable`,")
    options: Mapping[str, Any] = templates[0]._jit_options
    return options


def _typed_list(function: Any, args: Args) -> tuple[object] | None:
    """Without a declared type, its items are unified, as a variable's are."""
    owner = getattr(function, "__self__", function)
    if not (isinstance(owner, type) and f"{owner.__module__}.{owner.__name__}" == _TYPED_LIST):
        return None
    if owner is function:
        return (protocol.call(list, *args),)
    if function.__name__ != "empty_list" or not args or not (dtype := dtype_of(args[0])):
        _refuse("This typed list")
    return (protocol.call(TypedList, functools.partial(_cast_item, dtype)),)


def _cast_item(dtype: DType, x: object) -> object:
    return cast(x, dtype)


def _elementary(function: Any, args: Sequence[Any]) -> object:
    dtype = np.result_type(*(x.dtype for x in args))
    if dtype.kind not in "fc" or (function is math.pow and args[-1].dtype.kind != "f"):
        dtype = FLOAT
    dtype = np.result_type(dtype, 1j) if function.__module__ == "cmath" else dtype
    quiet = _QUIET[function]
    if not isinstance(quiet, np.ufunc):
        return cast(protocol.call(quiet, *(cast(x, FLOAT) for x in args)), dtype)
    if len(args) != quiet.nin:
        _refuse(f"This call of `{function.__name__}`")
    return protocol.call(quiet, *(cast(x, dtype) for x in args))


def _extreme(function: object, checks: bool, *args: Any) -> object:
    dtype = np.result_type(*(x.dtype for x in args))
    return protocol.call(function, *(cast(x, dtype) for x in args))


def _divmod(checks: bool, a: Any, b: Any) -> object:
    if checks:
        arithmetic.require_divisor("divmod", cast(b, arithmetic.scalar_dtype(a.dtype, b.dtype)))
    return tuple(arithmetic.binary(name, False, a, b) for name in ("floordiv", "mod"))


def _converted(kind: type, kinds: str, checks: bool, x: Any) -> object:
    """One that is of that kind already keeps its width."""
    return x if x.dtype.kind in kinds else cast(x, np.dtype(kind))


_OF_SCALARS: dict[object, Callable[..., object]] = {
    max: functools.partial(_extreme, max),
    min: functools.partial(_extreme, min),
    abs: lambda checks, x: protocol.unary("abs", cast(x, np.dtype("i1")) if x.dtype == bool else x),
    divmod: _divmod,
    pow: functools.partial(arithmetic.binary, "pow"),
    int: functools.partial(_converted, int, "iu"),
    float: functools.partial(_converted, float, "f"),
    math.ldexp: lambda checks, x, power: protocol.call(np.ldexp, x, power),
}

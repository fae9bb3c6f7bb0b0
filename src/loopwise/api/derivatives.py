"""`grad` and its family."""

import operator
from collections.abc import Sequence
from functools import partial, update_wrapper
from typing import Any, Literal, Unpack, get_args

import numpy as np

from loopwise import frontend
from loopwise.api.options import DEFAULTS, Function, known, parse, transformation
from loopwise.driver import pullback
from loopwise.driver.compiled import Compiled
from loopwise.driver.options import CallOptions
from loopwise.frontend.staging import custom_rules, differentiation, parameters
from loopwise.interop.pickling import Portable

ArgNums = int | Sequence[int]
Mode = Literal["auto", "forward", "reverse"]


def _argnums(argnums: Any) -> int | tuple[int, ...]:
    argnums = known(argnums)
    try:
        if isinstance(argnums, tuple | list | range):
            return tuple(map(operator.index, argnums))
        return operator.index(argnums)
    except TypeError:
        raise TypeError(f"argnums must be an integer or a tuple of them, not {argnums!r}") from None


def _checkpoints(count: Any) -> int | None:
    if (count := known(count)) is None:
        return None
    if not isinstance(count, int | np.integer):
        raise TypeError(f"checkpoints must be an integer or None, not {count!r}")
    if count < 1:
        raise ValueError(f"checkpoints must be at least 1, not {count}")
    return int(count)


def _gradient(
    maker: Any, fn: Any, argnums: ArgNums, has_aux: bool, checkpoints: Any, options: CallOptions
) -> Compiled:
    checkpoints, argnums, has_aux = _checkpoints(checkpoints), _argnums(argnums), bool(has_aux)
    settings = has_aux, checkpoints, maker is value_and_grad
    traced = partial(parameters.derivative, differentiation.value_and_grad, fn, argnums, settings)
    given = {"argnums": argnums, "has_aux": has_aux, "checkpoints": checkpoints}
    return Compiled(fn, traced, parse(options), maker, **given)


@transformation
def grad(
    fn: Function,
    argnums: ArgNums = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Unpack[CallOptions],
) -> Function:
    """The gradient of a scalar function, nested like the argument or arguments at `argnums`.

    With `has_aux`, `fn` returns `(scalar, anything)` and the result is `(gradient, anything)`. With
    `checkpoints=c`, each loop keeps at most `c` states and recomputes the others.
    """
    return _gradient(grad, fn, argnums, has_aux, checkpoints, options)


@transformation
def value_and_grad(
    fn: Function,
    argnums: ArgNums = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Unpack[CallOptions],
) -> Function:
    """As `grad`, but the result is `(what fn returns, gradient)`."""
    return _gradient(value_and_grad, fn, argnums, has_aux, checkpoints, options)


@transformation
def jacobian(
    fn: Function, argnums: ArgNums = 0, mode: Mode = "auto", **options: Unpack[CallOptions]
) -> Function:
    """The derivatives of every result. Each block has the result's axes, then the argument's.

    `mode` is "forward" (a pass for each input), "reverse" (for each output), or the cheaper.
    """
    if mode not in get_args(Mode):
        raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
    argnums = _argnums(argnums)
    traced = partial(parameters.derivative, differentiation.jacobian, fn, argnums, (mode,))
    return Compiled(fn, traced, parse(options), jacobian, argnums=argnums, mode=mode)


@transformation
def hessian(fn: Function, argnums: ArgNums = 0, **options: Unpack[CallOptions]) -> Function:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(fn, argnums), argnums, "forward", **options)


def jvp(
    fn: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fn(*primals)`, and its derivative in the direction `tangents`."""
    traced = partial(differentiation.jvp, fn, has_aux=bool(has_aux))
    return Compiled(fn, traced, DEFAULTS)(primals, tangents)


def vjp(fn: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fn(*primals)`, and a function from its cotangents to a tuple of those of `primals`."""
    if frontend.tracing():
        return differentiation.vjp(fn, bool(has_aux), *frontend.adopt(primals))
    return pullback.vjp(fn, bool(has_aux), primals, DEFAULTS)


def stop_gradient(x: Any) -> Any:
    """`x`, as a constant for every derivative."""
    return custom_rules.stop_gradient(x) if frontend.tracing() else x


def as_root(residual: Function, x: Any) -> Any:
    """`x`, with the derivative that `residual(x) == 0` implies, in all that `residual` closes over.

    `x` is a float or an array of them, and `residual` gives as many. However `x` was found is not
    differentiated.
    """
    return custom_rules.as_root(*frontend.adopt((residual, x))) if frontend.tracing() else x


class custom_jvp(Portable):
    """A function with a derivative rule of its own, which serves both modes and every order.

    The arguments at `nondiff_argnums` get no tangents, and are passed to the rule first.
    """

    def __init__(self, fn: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        if not frontend.tracing():
            update_wrapper(self, fn, updated=())
        self._function = fn
        self._rule: Function | None = None
        self._fixed = tuple(sorted(nondiff_argnums))

    def __repr__(self) -> str:
        return f"<loopwise custom_jvp({getattr(self, '__qualname__', self._function)})>"

    def defjvp(self, rule: Function) -> Function:
        """Set `rule(primals, tangents)`, which gives the result and its tangent."""
        self._rule = rule
        return rule

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not frontend.tracing():
            return self._function(*args, **kwargs)
        parts = (frontend.attribute(self, name) for name in ("_function", "_rule", "_fixed"))
        function, rule, fixed = parts
        args = frontend.positional(function, frontend.adopt(args), frontend.adopt(kwargs))
        fixed = frontend.specialize(fixed)
        for k in (k for k in fixed if not 0 <= k < len(args)):
            raise TypeError(f"nondiff_argnums has {k}, but the call has {len(args)} arguments")
        free = [k for k in range(len(args)) if k not in fixed]

        def of_free(*chosen: Any) -> Any:
            given = dict(zip(free, chosen, strict=True))
            return frontend.call(function, *(given.get(k, x) for k, x in enumerate(args)))

        bound = rule and partial(frontend.call, rule, *(args[k] for k in fixed))
        return custom_rules.with_rule(of_free, bound, *(args[k] for k in free))

"""`root_scalar`, which chooses among the scalar root finders, and `fixed_point`.

A fixed point is found by plain iteration, or by Steffensen's, which applies Aitken's acceleration.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, as_root, held_constant, static, stop_gradient
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import as_arguments, require_finite
from loopwise.library.scipy.optimize import bracketing, scalar_newton, toms748
from loopwise.library.scipy.optimize.scalar_results import Function, report
from loopwise.library.scipy.optimize.steps import FORWARD_STEP


def _default_method(bracket: Any, x0: Scalar, x1: Scalar, fprime: Any, fprime2: Any) -> str:
    if bracket is not None:
        return "brentq"
    if x0 is None:
        raise ValueError(
            "Unable to select a solver as neither bracket nor starting point provided."
        )
    if fprime is not None:
        return "newton" if fprime2 is None else "halley"
    return "newton" if x1 is None else "secant"


def _separated(f: Function, fprime: Any, fprime2: Any) -> tuple[Any, Any, Any]:
    """The function and its derivatives, each a function or None. True means that `f` gives it."""

    def part(k: int) -> Function:
        return lambda x, *args: f(x, *args)[k]

    if not callable(fprime2) and static(fprime2):
        return part(0), part(1), part(2)
    second = fprime2 if callable(fprime2) else None
    if not callable(fprime) and static(fprime):
        return part(0), part(1), second
    return f, fprime if callable(fprime) else None, second


def _forward_difference(f: Function) -> Function:
    def slope(x: Scalar, *args: Any) -> Scalar:
        beyond = x + (FORWARD_STEP if x >= 0 else -FORWARD_STEP) * max(1.0, abs(x))
        return (f(beyond, *args) - f(x, *args)) / (beyond - x)

    return slope


def _for_method(method: str, f: Function, fprime: Any, fprime2: Any) -> tuple[Any, Any, Any]:
    if method == "secant":
        return f, None, None
    if method == "newton":
        return f, _forward_difference(f) if fprime is None else fprime, None
    if fprime is None:
        raise ValueError("fprime must be specified for halley")
    if fprime2 is None:
        raise ValueError("fprime2 must be specified for halley")
    return f, fprime, fprime2


@implements("scipy.optimize.root_scalar")
def root_scalar(
    f: Function,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Scalar = None,
    x1: Scalar = None,
    xtol: Scalar = None,
    rtol: Scalar = None,
    maxiter: int | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    args, (height, fprime, fprime2) = as_arguments(args), _separated(f, fprime, fprime2)
    given = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}
    chosen = {key: given[key] for key in tuple(given) if given[key] is not None}
    chosen.update({} if options is None else options)
    for overridden in ("disp", "full_output"):
        chosen.pop(overridden, None)
    method = static(method) or _default_method(bracket, x0, x1, fprime, fprime2)
    name = method.lower()
    if name in ("secant", "newton", "halley"):
        if x0 is None:
            raise ValueError(f"x0 must not be None for {method}")
        require_defaults("root_scalar", x0=np.ndim(x0) == 0 or np.size(x0) == 1)
        if "xtol" in chosen:
            chosen["tol"] = chosen.pop("xtol")
        functions = _for_method(name, height, fprime, fprime2)
        found = scalar_newton.solve(
            functions, x0, args, x1=x1, is_one_call=height is not f, **chosen
        )
    elif name not in ("toms748", "brentq", "brenth", "ridder", "bisect"):
        raise ValueError(f"Unknown solver {name}")
    elif not isinstance(bracket, list | tuple | np.ndarray):
        raise ValueError(f"Bracket needed for {method}")
    elif name == "toms748":
        found = toms748.solve(height, bracket[0], bracket[1], args, **chosen)
    else:
        found = bracketing.solve(name, height, bracket[0], bracket[1], args, **chosen)
    return report(found, name)


@implements("scipy.optimize.fixed_point")
def fixed_point(
    func: Function,
    x0: Array,
    args: Any = (),
    xtol: Scalar = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Array:
    def image(x: Array) -> Array:
        return held_constant(lambda: np.asarray(func(x, *args))[()])

    if static(method) not in ("del2", "iteration"):
        raise KeyError(method)
    x = stop_gradient(np.asarray(x0)[()] * 1.0)
    require_finite(x)
    x = x + np.zeros(np.shape(image(x)), x.dtype)[()]  # One number may start several.
    steps, is_close = 0, False
    while steps < maxiter and not is_close:
        new = image(x)
        if method == "del2":
            twice = image(new)
            bend = twice - 2.0 * new + x
            new = np.where(bend != 0, x - (new - x) * (new - x) / bend, twice)[()]
        is_close = bool(np.all(abs(np.where(x != 0, (new - x) / x, new)) < xtol))
        x = new
        steps += 1
    if not is_close:
        raise RuntimeError(f"Failed to converge after {maxiter} iterations, value is {x}")
    return as_root(lambda point: func(point, *args) - point, x)

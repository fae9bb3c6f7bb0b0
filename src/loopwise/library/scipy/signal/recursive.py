"""Recursive filters, in the transposed direct form II (Oppenheim and Schafer, "Discrete-Time Signal
Processing", section 6.4).

Time is moved to the first axis, so one loop over the samples filters all the other axes at once.
"""

from typing import Any

import numpy as np
import scipy.signal
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import along, is_long, one_axis, replaced
from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import Array, DType, folded, refuse_example, static
from loopwise.library.linalg.matrices import span
from loopwise.library.registry import implements, require_defaults

MOST_UNROLLED_SECTIONS = 8
"""The state of so many fits in registers."""


def _working_dtype(arrays: list[Array]) -> DType:
    dtype = np.result_type(*arrays)
    if dtype.kind not in "fc":
        raise NotImplementedError(f"input type '{dtype}' not supported")
    return dtype


def _normalized(b: Array, a: Array, dtype: DType) -> tuple[Array, Array]:
    """Both polynomials at one length, and scaled so that `a` starts with 1."""
    size = max(len(b), len(a))
    forward, back = np.zeros(size, dtype), np.zeros(size, dtype)
    forward[: len(b)], back[: len(a)] = b, a
    return forward / back[0], back / back[0]


def _coefficients(p: Array, name: str) -> Array:
    p = np.atleast_1d(p)
    if p.ndim != 1 or len(p) == 0:
        raise ValueError(f"Parameter {name} is not a non-empty 1d array")
    return p


def _filtered(b: Array, a: Array, x: Array, zi: Array, dtype: DType) -> tuple[Array, Array]:
    """The output and the last state. Both `x` and `zi` have time as their first axis."""
    has_feedback = len(a) > 1
    if has_feedback and a[0] == 0:
        raise ValueError("BUG: filter coefficient a[0] == 0 not supported yet")
    b, a = _normalized(b, a, dtype)
    if x.ndim == 1 and is_long(len(x)) and not has_feedback and zi is None:
        full = np.convolve(x, b)
        return full[: len(x)], full[len(x) :]
    forward, back = along(0, x.ndim, b[1:]), along(0, x.ndim, a[1:])
    y, state = np.empty(x.shape, dtype), np.zeros((len(b), *x.shape[1:]), dtype)
    if zi is not None:
        state[:-1] = zi
    for t in range(len(x)):
        output = state[0] + b[0] * x[t]
        fed = state[1:] + forward * x[t]
        state[:-1] = fed - back * output if has_feedback else fed
        y[t] = output
    return y, state[:-1]


@implements("scipy.signal.lfilter")
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    b, a, x, axis = _coefficients(b, "b"), _coefficients(a, "a"), np.asarray(x), static(axis)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError("selected axis is out of range")
    if len(a) == 1 and x.size == 0:
        raise ValueError("v cannot be empty")
    samples = np.swapaxes(x, 0, axis)
    if zi is None:
        return np.swapaxes(_filtered(b, a, samples, None, _working_dtype([b, a, x]))[0], 0, axis)
    zi, order = np.asarray(zi), max(len(b), len(a)) - 1
    if zi.ndim != x.ndim or zi.shape[axis] != order:
        expected = replaced(x.shape, axis % x.ndim, order)
        raise ValueError(f"Unexpected shape for zi: expected {expected}, found {zi.shape}.")
    y, last = _filtered(b, a, samples, np.swapaxes(zi, 0, axis), _working_dtype([b, a, x, zi]))
    return np.swapaxes(y, 0, axis), np.swapaxes(last, 0, axis)


def _steady_state(b: Array, a: Array) -> Array:
    """Under a constant input of 1, each delay holds the sum of what all later taps feed it."""
    b, a = _normalized(b, a, np.result_type(b, a, 1.0))
    if np.sum(a) == 0:
        raise LinAlgError("Singular matrix")
    fed = b - np.sum(b) / np.sum(a) * a
    return np.cumsum(fed[1:][::-1])[::-1]


@implements("scipy.signal.lfilter_zi")
def lfilter_zi(b: Array, a: Array) -> Array:
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if b.ndim != 1 or a.ndim != 1:
        raise ValueError("Numerator b must be 1-D." if b.ndim > 1 else "Denominator a must be 1-D.")
    if max(len(b), len(a)) < 2:
        raise ValueError("The length of `a` along the last axis must be at least 2.")
    if len(a) > 1 and a[0] == 0:
        refuse_example("The denominator of this filter starts with 0.", "Drop its leading zeros.")
    return _steady_state(b, a)


@implements("scipy.signal.lfiltic")
def lfiltic(b: Array, a: Array, y: Array, x: Array = None) -> Array:
    b, a, y = np.atleast_1d(b), np.atleast_1d(a), np.asarray(y)
    x = np.zeros(0, y.dtype) if x is None else np.asarray(x)
    if a[0] == 0:
        raise ValueError("First `a` filter coefficient must be non-zero.")
    b, a = _normalized(b, a, np.result_type(b, a, y, x, 1.0))
    state = np.zeros(len(b) - 1, b.dtype)
    for past, taps in (x, b), (y, -a):
        for k in range(min(len(past), len(state))):
            state[: len(state) - k] += taps[k + 1 :] * past[k]
    return state


def _sections(sos: Array) -> Array:
    sos = np.atleast_2d(sos)
    if sos.ndim != 2:
        raise ValueError("sos array must be 2D")
    if sos.shape[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    if not np.all(sos[:, 3] == 1):
        raise ValueError("sos[:, 3] should be all ones")
    return sos


def _cascaded(sos: Array, x: Array, state: Array) -> Array:
    """The output. `state` has the axes (section, delay, ...), and is brought up to date."""
    y = np.empty(x.shape, state.dtype)
    for t in range(len(x)):
        sample = x[t].astype(state.dtype)
        for k in span(0, len(sos), len(sos), MOST_UNROLLED_SECTIONS):
            output = sos[k, 0] * sample + state[k, 0]
            state[k, 0] = sos[k, 1] * sample - sos[k, 4] * output + state[k, 1]
            state[k, 1] = sos[k, 2] * sample - sos[k, 5] * output
            sample = output
        y[t] = sample
    return y


@implements("scipy.signal.sosfilt")
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    sos, x = _sections(sos), np.asarray(x)
    axis = one_axis(axis, x.ndim)
    if x.shape[axis] == 0:
        raise ValueError("cannot reshape array of size 0 into shape (0)")
    shape = (len(sos), *replaced(x.shape, axis, 2))
    state = np.zeros(shape, _working_dtype([sos, x] if zi is None else [sos, x, np.asarray(zi)]))
    if zi is not None:
        if np.shape(zi) != shape:
            raise ValueError(f"Invalid zi shape. zi must have shape {shape}, got {np.shape(zi)}.")
        state[:] = zi
    y = _cascaded(sos, np.swapaxes(x, 0, axis), np.swapaxes(state, 1, axis + 1))
    return np.swapaxes(y, 0, axis) if zi is None else (np.swapaxes(y, 0, axis), state)


@implements("scipy.signal.sosfilt_zi")
def sosfilt_zi(sos: Array) -> Array:
    sos = inexact(sos)
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError("sos must be shape (n_sections, 6)")
    states, level = np.empty((len(sos), 2), sos.dtype), sos.dtype.type(1)
    for k in range(len(sos)):
        states[k] = level * _steady_state(sos[k, :3], sos[k, 3:])
        level *= np.sum(sos[k, :3]) / np.sum(sos[k, 3:])
    return states


def _extended(x: Array, padtype: Any, edge: int, dtype: DType) -> tuple[Array, int]:
    """A copy of `x` that is continued at both ends of its first axis, and by how much."""
    if static(padtype) not in ("even", "odd", "constant", None):
        raise ValueError(
            f"Unknown value '{padtype}' given to padtype. "
            "padtype must be 'even', 'odd', 'constant', or None."
        )
    n, edge = len(x), 0 if padtype is None else max(edge, 0)
    if n <= edge:
        raise ValueError(
            f"The length of the input vector x must be greater than padlen, which is {edge}."
        )
    y = np.empty((n + 2 * edge, *x.shape[1:]), dtype)
    y[edge : edge + n] = x
    for k in range(1, edge + 1):
        for place, end, mirror in (edge - k, x[0], x[k]), (edge + n - 1 + k, x[-1], x[-1 - k]):
            y[place] = (
                2 * end - mirror if padtype == "odd" else mirror if padtype == "even" else end
            )
    return y, edge


@implements("scipy.signal.filtfilt")
def filtfilt(
    b: Array,
    a: Array,
    x: Array,
    axis: int = -1,
    padtype: Any = "odd",
    padlen: Any = None,
    method: str = "pad",
    irlen: Any = None,
) -> Array:
    if static(method) not in ("pad", "gust"):
        raise ValueError("method must be 'pad' or 'gust'.")
    require_defaults("scipy.signal.filtfilt", method=static(method) == "pad")
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.swapaxes(x, 0, static(axis))
    steady = along(0, x.ndim, lfilter_zi(b, a))
    edge = 3 * max(len(b), len(a)) if padlen is None else padlen
    y, edge = _extended(x, padtype, edge, np.result_type(steady, x))
    for _ in range(2):
        y[::-1] = _filtered(b, a, y, steady * y[0], y.dtype)[0]
    return np.swapaxes(y[edge : edge + len(x)], 0, static(axis))


@implements("scipy.signal.sosfiltfilt")
def sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    sos, x = _sections(sos), np.swapaxes(x, 0, static(axis))
    steady = sosfilt_zi(sos)[(...,) + (None,) * (x.ndim - 1)]
    unused = int(min(np.count_nonzero(sos[:, 2] == 0), np.count_nonzero(sos[:, 5] == 0)))
    edge = 3 * (2 * len(sos) + 1 - unused) if padlen is None else padlen
    y, edge = _extended(x, padtype, edge, np.result_type(steady, x))
    for _ in range(2):
        y[::-1] = _cascaded(sos, y, steady * y[0])
    result = np.empty(x.shape, y.dtype)
    result[:] = y[edge : edge + len(x)]
    return np.swapaxes(result, 0, static(axis))


def _low_pass_sections(order: int, q: int) -> Array:
    return scipy.signal.cheby1(order, 0.05, 0.8 / q, output="sos")


def _low_pass_taps(order: int, q: int) -> Array:
    return scipy.signal.firwin(order + 1, 1 / q, window="hamming")


@implements("scipy.signal.decimate")
def decimate(
    x: Array, q: int, n: Any = None, ftype: Any = "iir", axis: int = -1, zero_phase: bool = True
) -> Array:
    require_defaults("scipy.signal.decimate", ftype=isinstance(ftype, str))
    x, q, n = np.swapaxes(inexact(x), 0, static(axis)), static(q), static(n)
    if static(ftype) == "iir":
        sos = folded(_low_pass_sections, 8 if n is None else n, q).astype(x.dtype)
        y = sosfiltfilt(sos, x, 0) if zero_phase else sosfilt(sos, x, 0)
    elif static(ftype) == "fir":
        taps = folded(_low_pass_taps, 20 * q if n is None else n, q).astype(x.dtype)
        delay = (len(taps) - 1) // 2 if static(zero_phase) else 0
        padded = np.concatenate((x, np.zeros((delay, *x.shape[1:]), x.dtype)))
        y = _filtered(taps, np.ones(1), padded, None, x.dtype)[0][delay:]
    else:
        raise ValueError("invalid ftype")
    return np.swapaxes(y[::q], 0, static(axis))

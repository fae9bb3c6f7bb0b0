"""The functions of `np.fft`, with NumPy's signatures and checks."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import as_tuple
from loopwise.library.arrays.operands import deliver_as_ufunc
from loopwise.library.fourier.transforms import (
    NORMS,
    along_axes,
    in_precision_of,
    with_negative_zeros,
)
from loopwise.library.intrinsics import Array, Axes, Scalar, Shape, static
from loopwise.library.registry import implements, require_defaults


def _checked(
    a: Array, sizes: list[int], axes: tuple[int, ...], norm: Any, inverse: bool, half: str
) -> Array:
    for n in sizes:
        if not isinstance(n, (int, np.integer)):
            raise TypeError("the number of FFT data points must be an integer")
        if n < 1:
            raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if static(norm) not in NORMS:
        raise ValueError(f'Invalid norm value {norm}; should be "backward","ortho" or "forward".')
    if half == "out" and a.dtype.kind == "c":
        raise TypeError("a real transform is not supported for complex input")
    y = along_axes(a, [int(n) for n in sizes], axes, static(norm), inverse, half)
    if inverse and half == "out":
        y = with_negative_zeros(y, sizes, axes)
    return in_precision_of(a, y)


def _over_one_axis(inverse: bool, half: str) -> Callable[..., Array]:
    def function(
        a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Array = None
    ) -> Array:
        a, axis = np.asarray(a), static(axis)
        if n is None:
            n = 2 * (a.shape[axis] - 1) if half == "in" else a.shape[axis]
        return deliver_as_ufunc(_checked(a, [n], (axis,), norm, inverse, half), out)

    return function


def _over_many_axes(inverse: bool, half: str, default: Axes) -> Callable[..., Array]:
    def function(
        a: Array, s: Shape = None, axes: Axes = default, norm: Any = None, out: Array = None
    ) -> Array:
        a = np.asarray(a)
        if axes is None and s is not None:
            warnings.warn(
                "`axes` should not be `None` if `s` is not `None` (Deprecated in NumPy 2.0).",
                DeprecationWarning,
                stacklevel=2,
            )
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        axes = tuple([static(axis) for axis in as_tuple(axes)])
        sizes = [a.shape[axis] for axis in axes]
        if s is not None:
            require_defaults("np.fft.fftn", s=all(n is not None for n in as_tuple(s)))
            if len(s) != len(axes):
                raise ValueError("Shape and axes have different lengths.")
            sizes = [whole if n == -1 else n for n, whole in zip(as_tuple(s), sizes, strict=True)]
        elif half == "in":
            sizes[-1] = 2 * (sizes[-1] - 1)
        return deliver_as_ufunc(_checked(a, sizes, axes, norm, inverse, half), out)

    return function


for _name, _inverse, _half in (
    ("fft", False, ""),
    ("ifft", True, ""),
    ("rfft", False, "out"),
    ("irfft", True, "in"),
):
    implements(f"numpy.fft.{_name}")(_over_one_axis(_inverse, _half))
    implements(f"numpy.fft.{_name}2")(_over_many_axes(_inverse, _half, (-2, -1)))
    implements(f"numpy.fft.{_name}n")(_over_many_axes(_inverse, _half, None))

implements("numpy.fft.hfft")(_over_one_axis(False, "in"))
implements("numpy.fft.ihfft")(_over_one_axis(True, "out"))


def _frequency_step(n: int, d: Scalar, device: Any) -> Scalar:
    require_defaults("np.fft.fftfreq", device=device in (None, "cpu"))
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


@implements("numpy.fft.fftfreq")
def fftfreq(n: int, d: Scalar = 1.0, device: Any = None) -> Array:
    step = _frequency_step(n, d, device)
    cycles = np.empty(n, int)
    cycles[:] = np.arange(n)
    cycles[(n + 1) // 2 :] -= n
    return cycles * step


@implements("numpy.fft.rfftfreq")
def rfftfreq(n: int, d: Scalar = 1.0, device: Any = None) -> Array:
    step = _frequency_step(n, d, device)
    return np.arange(n // 2 + 1) * step


def _shifted(x: Array, axes: Axes, direction: int) -> Array:
    x = np.asarray(x)
    for axis in tuple(range(x.ndim)) if axes is None else as_tuple(axes):
        x = np.roll(x, direction * (x.shape[static(axis)] // 2), axis)
    return x


implements("numpy.fft.fftshift")(lambda x, axes=None: _shifted(x, axes, 1))
implements("numpy.fft.ifftshift")(lambda x, axes=None: _shifted(x, axes, -1))

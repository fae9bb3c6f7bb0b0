"""The Fourier transforms of `scipy.fft`. They compute as those of `np.fft` do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.fourier.transforms import along_axes, in_precision_of, with_negative_zeros
from loopwise.library.intrinsics import Array, Axes, Scalar, Shape, folded, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.fft.arguments import checked_length, checked_norm, sizes_and_axes


def _transformed(
    x: Array, sizes: list[int], axes: tuple[int, ...], norm: Any, inverse: bool, half: str
) -> Array:
    if half == "out" and x.dtype.kind == "c":
        raise TypeError("x must be a real sequence")
    y = along_axes(x, sizes, axes, norm, inverse, half)
    if not half and x.dtype.kind != "c":
        y = with_negative_zeros(y, sizes, axes)
    return in_precision_of(x, y)


def _over_one_axis(inverse: bool, half: str) -> Callable[..., Array]:
    def function(
        x: Array,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Array:
        require_defaults("scipy.fft", plan=plan is None)
        x, axis = np.asarray(x), static(axis)
        whole = 2 * (x.shape[axis] - 1) if half == "in" else x.shape[axis]
        sizes = [checked_length(whole if n is None else n)]
        return _transformed(x, sizes, (axis,), checked_norm(norm, workers), inverse, half)

    return function


def _over_many_axes(inverse: bool, half: str, default: Axes) -> Callable[..., Array]:
    def function(
        x: Array,
        s: Shape = None,
        axes: Axes = default,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Array:
        require_defaults("scipy.fft", plan=plan is None)
        x = np.asarray(x)
        sizes, axes = sizes_and_axes(x, s, axes)
        if len(axes) == 0:
            if half:
                raise ValueError("at least 1 axis must be transformed")
            return x
        if half == "in" and s is None:
            sizes[-1] = max(2 * (sizes[-1] - 1), 1)
        return _transformed(x, sizes, axes, checked_norm(norm, workers), inverse, half)

    return function


for _name, _inverse, _half in (
    ("fft", False, ""),
    ("ifft", True, ""),
    ("rfft", False, "out"),
    ("irfft", True, "in"),
    ("hfft", False, "in"),
    ("ihfft", True, "out"),
):
    implements(f"scipy.fft.{_name}")(_over_one_axis(_inverse, _half))
    implements(f"scipy.fft.{_name}2")(_over_many_axes(_inverse, _half, (-2, -1)))
    implements(f"scipy.fft.{_name}n")(_over_many_axes(_inverse, _half, None))


@implements("scipy.fft.fftfreq")
def fftfreq(n: int, d: Scalar = 1.0, *, xp: Any = None, device: Any = None) -> Array:
    require_defaults("scipy.fft.fftfreq", xp=xp is None, device=device is None)
    return np.fft.fftfreq(n, d)


@implements("scipy.fft.rfftfreq")
def rfftfreq(n: int, d: Scalar = 1.0, *, xp: Any = None, device: Any = None) -> Array:
    require_defaults("scipy.fft.rfftfreq", xp=xp is None, device=device is None)
    return np.fft.rfftfreq(n, d)


implements("scipy.fft.fftshift")(lambda x, axes=None: np.fft.fftshift(x, axes))
implements("scipy.fft.ifftshift")(lambda x, axes=None: np.fft.ifftshift(x, axes))


def _next_smooth(target: int, largest_prime: int) -> int:
    """The first number from `target` on with no larger prime factor."""
    left, divisor = target, 2
    while left > 1:
        if divisor > largest_prime:
            target += 1
            left, divisor = target, 2
        elif left % divisor == 0:
            left //= divisor
        else:
            divisor += 1
    return target


@implements("scipy.fft.next_fast_len")
def next_fast_len(target: int, real: bool = False) -> int:
    if not isinstance(target, (int, np.integer)):
        raise TypeError("the target length must be an integer")
    if target < 0:
        raise ValueError("Target length must be positive")
    return folded(_next_smooth, int(target), 5 if real else 11)

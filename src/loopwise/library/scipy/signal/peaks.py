"""Local maxima, with their prominences and widths, as SciPy's manual defines them.

The number of peaks depends on the data, so the results are arrays of run-time length. Heights,
prominences and widths have the derivatives that they have while the same samples define them.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal._peak_finding_utils import PeakPropertyWarning

from loopwise.library.intrinsics import Array, Scalar, static, stop_gradient
from loopwise.library.registry import implements

PROMINENCES = "prominences", "left_bases", "right_bases"
WIDTHS = "widths", "width_heights", "left_ips", "right_ips"


def _samples(x: Array) -> Array:
    if np.ndim(x) != 1:
        raise ValueError("`x` must be a 1-D array")
    return np.asarray(x, np.float64)


def _indices(peaks: Array) -> Array:
    peaks = np.asarray(peaks)
    if not np.can_cast(peaks.dtype, np.intp) and peaks.size > 0:
        raise TypeError("cannot safely cast `peaks` to dtype('intp')")
    if peaks.ndim != 1:
        raise ValueError("`peaks` must be a 1-D array")
    return peaks.astype(np.intp)


def _plateaus(x: Array) -> tuple[Array, Array]:
    """The first and last index of each run of equal samples that is above both its neighbours."""
    firsts, lasts = np.zeros(len(x) // 2 + 1, np.intp), np.zeros(len(x) // 2 + 1, np.intp)
    count, first = 0, 0
    for k in range(1, len(x)):
        # Stored whether or not it counts, since noisy data would mispredict a branch.
        firsts[count], lasts[count] = first, k - 1
        count += int((first > 0) & (x[k] < x[k - 1]))
        first = k if x[k] > x[k - 1] else first if x[k] == x[k - 1] else 0
    return firsts[:count], lasts[:count]


def _far_apart(peaks: Array, heights: Array, distance: Scalar) -> Array:
    """Which peaks remain when, from the highest down, each removes those that are too near."""
    keep, order = np.ones(len(peaks), bool), np.argsort(heights, kind="stable")
    for rank in range(len(peaks)):
        own = order[len(peaks) - 1 - rank]
        for step in -1, 1:
            k = own + step
            while keep[own] and 0 <= k < len(peaks) and abs(peaks[k] - peaks[own]) < distance:
                keep[k] = False
                k += step
    return keep


def _base(x: Array, peak: int, step: int, reach: int) -> int:
    """The nearest of the lowest samples, up to `reach` steps away and before any higher one."""
    base, k = peak, peak
    while 0 <= k < len(x) and abs(k - peak) <= reach and x[k] <= x[peak]:
        base = k if x[k] < x[base] else base
        k += step
    return base


def _prominences(x: Array, peaks: Array, wlen: Scalar) -> tuple[Array, Array, Array]:
    if wlen is not None and not wlen > 1:
        raise ValueError(f"`wlen` must be larger than 1, was {wlen}")
    reach = len(x) if wlen is None else int(np.ceil(wlen)) // 2
    left, right = np.zeros(len(peaks), np.intp), np.zeros(len(peaks), np.intp)
    for k in range(len(peaks)):
        peak = int(peaks[k])
        if not 0 <= peak < len(x):
            raise ValueError(f"peak {peak} is not a valid index for `x`")
        left[k] = _base(stop_gradient(x), peak, -1, reach)
        right[k] = _base(stop_gradient(x), peak, 1, reach)
    prominences = x[peaks] - np.maximum(x[left], x[right])
    if np.any(prominences == 0):
        warnings.warn("some peaks have a prominence of 0", PeakPropertyWarning, stacklevel=2)
    return prominences, left, right


@implements("scipy.signal.peak_prominences")
def peak_prominences(x: Array, peaks: Array, wlen: Scalar = None) -> tuple[Array, Array, Array]:
    return _prominences(_samples(x), _indices(peaks), wlen)


def _crossing(x: Array, peak: int, step: int, base: int, height: Scalar) -> Scalar:
    """Where the line through the samples first falls to `height`, on the way to `base`."""
    k = peak
    while k != base and x[k] > height:
        k += step
    if x[k] < height:
        return k - step * (height - x[k]) / (x[k - step] - x[k])
    return np.float64(k)


@implements("scipy.signal.peak_widths")
def peak_widths(
    x: Array,
    peaks: Array,
    rel_height: Scalar = 0.5,
    prominence_data: Any = None,
    wlen: Scalar = None,
) -> tuple[Array, Array, Array, Array]:
    x, peaks = _samples(x), _indices(peaks)
    data = _prominences(x, peaks, wlen) if prominence_data is None else prominence_data
    prominences, left_bases, right_bases = data
    if rel_height < 0:
        raise ValueError("`rel_height` must be greater or equal to 0.0")
    if not len(peaks) == len(prominences) == len(left_bases) == len(right_bases):
        raise ValueError("arrays in `prominence_data` must have the same shape as `peaks`")
    heights, left, right = np.zeros(len(peaks)), np.zeros(len(peaks)), np.zeros(len(peaks))
    for k in range(len(peaks)):
        peak = int(peaks[k])
        if not 0 <= left_bases[k] <= peak <= right_bases[k] < len(x):
            raise ValueError(f"prominence data is invalid for peak {peak}")
        heights[k] = x[peak] - prominences[k] * rel_height
        left[k] = _crossing(x, peak, -1, left_bases[k], heights[k])
        right[k] = _crossing(x, peak, 1, right_bases[k], heights[k])
    if np.any(left == right):
        warnings.warn("some peaks have a width of 0", PeakPropertyWarning, stacklevel=2)
    return right - left, heights, left, right


def _border(border: Any, side: str, x: Array, peaks: Array) -> Any:
    if not isinstance(border, np.ndarray):
        return border
    if border.size != x.size:
        raise ValueError(f"array size of {side} interval border must match x")
    return border[peaks]


def _within(interval: Any, least: Array, most: Array, x: Array, peaks: Array) -> Array:
    """For a lower bound or a pair of bounds, each None, a number or an array like `x`."""
    is_sequence = isinstance(interval, (tuple, list)) or np.ndim(interval) > 0
    is_pair = is_sequence and static(len(interval)) == 2
    low, high = (interval[0], interval[1]) if is_pair else (interval, None)
    keep = np.ones(len(peaks), bool)
    if low is not None:
        keep &= _border(low, "lower", x, peaks) <= least
    if high is not None:
        keep &= most <= _border(high, "upper", x, peaks)
    return keep


def _kept(keep: Array, peaks: Array, found: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    chosen = np.flatnonzero(keep)
    return peaks[chosen], {name: values[chosen] for name, values in found.items()}


@implements("scipy.signal.find_peaks")
def find_peaks(
    x: Array,
    height: Any = None,
    threshold: Any = None,
    distance: Scalar = None,
    prominence: Any = None,
    width: Any = None,
    wlen: Scalar = None,
    rel_height: Scalar = 0.5,
    plateau_size: Any = None,
) -> tuple[Array, dict[str, Array]]:
    x = _samples(x)
    if distance is not None and distance < 1:
        raise ValueError("`distance` must be greater or equal to 1")
    firsts, lasts = _plateaus(stop_gradient(x))
    peaks = (firsts + lasts) // 2
    found: dict[str, Array] = {}
    if plateau_size is not None:
        sizes = lasts - firsts + 1
        found = {"plateau_sizes": sizes, "left_edges": firsts, "right_edges": lasts}
        peaks, found = _kept(_within(plateau_size, sizes, sizes, x, peaks), peaks, found)
    if height is not None:
        found["peak_heights"] = tops = x[peaks]
        peaks, found = _kept(_within(height, tops, tops, x, peaks), peaks, found)
    if threshold is not None:
        found["left_thresholds"] = left = x[peaks] - x[peaks - 1]
        found["right_thresholds"] = right = x[peaks] - x[peaks + 1]
        keep = _within(threshold, np.minimum(left, right), np.maximum(left, right), x, peaks)
        peaks, found = _kept(keep, peaks, found)
    if distance is not None:
        peaks, found = _kept(_far_apart(peaks, stop_gradient(x[peaks]), distance), peaks, found)
    if prominence is not None or width is not None:
        for name, values in zip(PROMINENCES, _prominences(x, peaks, wlen), strict=True):
            found[name] = values
    if prominence is not None:
        rises = found["prominences"]
        peaks, found = _kept(_within(prominence, rises, rises, x, peaks), peaks, found)
    if width is not None:
        measured = peak_widths(x, peaks, rel_height, [found[name] for name in PROMINENCES])
        for name, values in zip(WIDTHS, measured, strict=True):
            found[name] = values
        peaks, found = _kept(_within(width, measured[0], measured[0], x, peaks), peaks, found)
    return peaks, found


@implements("scipy.signal.argrelextrema")
def argrelextrema(
    data: Array, comparator: Callable[..., Array], axis: int = 0, order: int = 1, mode: Any = "clip"
) -> tuple[Array, ...]:
    if int(order) != order or order < 1:
        raise ValueError("Order must be an int >= 1")
    places, is_extreme = np.arange(data.shape[static(axis)]), np.ones(data.shape, bool)
    for shift in range(1, order + 1):
        for neighbours in places + shift, places - shift:
            is_extreme &= comparator(data, np.take(data, neighbours, axis, mode=mode))
    return np.nonzero(is_extreme)


@implements("scipy.signal.argrelmax")
def argrelmax(data: Array, axis: int = 0, order: int = 1, mode: str = "clip") -> tuple[Array, ...]:
    return argrelextrema(data, np.greater, axis, order, mode)


@implements("scipy.signal.argrelmin")
def argrelmin(data: Array, axis: int = 0, order: int = 1, mode: str = "clip") -> tuple[Array, ...]:
    return argrelextrema(data, np.less, axis, order, mode)

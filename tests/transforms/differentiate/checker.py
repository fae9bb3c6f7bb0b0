"""The gradient checker: compiled derivatives against central differences of the plain function.

Each example moves along a random line. Differences at two step sizes tell which elements of the
result are smooth on that line, and only those are judged. Forward mode is compared element by
element. The other modes differentiate a random combination of the smooth elements, in which the
rest have weight zero, so they also show that a discarded NaN or infinite slope does no harm.
"""

import warnings
from typing import NamedTuple

import numpy as np

import loopwise as lw

STEP = 2.0**-10
COARSE = 1.618033988749895
"""The second step, in units of the first. A fast wave cannot look slow at both."""
OFFSETS = (0, -1, 1, -2, 2, -COARSE, COARSE, -2 * COARSE, 2 * COARSE)

TOLERANCE = {"first": 1e-6, "second": 2e-5}
SINGLE_TOLERANCE = 5e-4


class Differences(NamedTuple):
    """For one part of the result, arrays with a row for each example."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray
    """Brings an element's derivatives to about 1. It is zero where the element is not smooth."""


def real_parts(nest):
    """The floats in a result, as a list of real arrays. This runs both plain and compiled."""
    if isinstance(nest, dict):
        return real_parts([nest[key] for key in sorted(nest)])
    if isinstance(nest, (tuple, list)):
        return [part for item in nest for part in real_parts(item)]
    if nest is None:
        return []
    x = np.asarray(nest)
    if x.dtype.kind == "c":  # One array, since rounding in either part scales with the larger.
        return [np.stack([x.real, x.imag])]
    return [x] if x.dtype.kind == "f" else []


def on_line(fn, point, direction, t):
    moved = [
        x + (t * v).astype(x.dtype) if x.dtype.kind in "fc" else x.copy()
        for x, v in zip(point, direction)
    ]
    return real_parts(fn(*moved))


def random_factors(rng, shape):
    return rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape)


def random_directions(rng, args, split_ties):
    """In proportion to each element, except that zeros move too.

    Elements of equal size in one example stay put, unless `split_ties`: the median of three equal
    numbers has no derivative, yet is smooth along every line.
    """
    floats = [x for x in args if x.dtype.kind in "fc"]
    sizes = np.hstack([abs(widened(x)).reshape(len(x), -1) for x in floats])

    def direction(x):
        size = abs(widened(x))
        equals = (size.reshape(len(x), -1, 1) == sizes[:, None]).sum(axis=-1).reshape(x.shape)
        moves = np.isfinite(size) & (split_ties | (equals == 1))
        real, imag = random_factors(rng, (2, *x.shape))
        step = np.where(moves, np.where(size == 0, 1, size), 0)
        return step * (real + 1j * imag if x.dtype.kind == "c" else real)

    return [direction(x) if x.dtype.kind in "fc" else np.zeros(len(x)) for x in args]


def has_extremes(parts, power):
    """Whether some number is so large or so small that this power of it is out of range."""
    limits = [float(np.finfo(x.dtype).max) ** (1 / power) for x in parts]
    return any(
        np.any(np.isfinite(x) & (x != 0) & ((abs(x) > limit) | (abs(x) < 1 / limit)))
        for x, limit in zip(parts, limits)
    )


def widened(x):
    return x.astype(np.result_type(x, float)) if x.dtype.kind in "fc" else x


def sample_lines(fn, args, directions):
    """The usable examples, and for each part of the result its values, by offset and example.

    An example is left out if it raises, or if a second derivative might overflow on the way.
    """
    wide, lines = [widened(x) for x in args], {}
    for k in range(len(args[0])):
        if has_extremes(real_parts([x[k] for x in args]), 5):
            continue
        point, direction = [x[k] for x in wide], [v[k] for v in directions]
        try:
            line = [on_line(fn, point, direction, n * STEP) for n in OFFSETS]
        except (ArithmeticError, ValueError):
            continue
        if not has_extremes(line[0], 2):
            lines[k] = line
    parts = zip(*(zip(*line, strict=True) for line in lines.values()), strict=True)
    return list(lines), [np.array(part, float).swapaxes(0, 1) for part in parts]


def differences(values, dtype):
    at = dict(zip(OFFSETS, values - values[0]))

    def five_point(n):
        first = (8 * (at[n] - at[-n]) - (at[2 * n] - at[-2 * n])) / (12 * n * STEP)
        return first, (16 * (at[n] + at[-n]) - (at[2 * n] + at[-2 * n])) / (12 * (n * STEP) ** 2)

    (first, second), (coarse_first, coarse_second) = five_point(1), five_point(COARSE)
    sizes = np.where(np.isfinite(values[0]), abs(values[0]), 0)
    rounding = 0.01 * sizes.max(tuple(range(1, sizes.ndim)), keepdims=True, initial=0)
    unit = abs(first) + abs(second) + rounding
    unit = np.where(unit == 0, 1, unit)
    smooth = (
        (abs(np.log(unit)) < np.log(np.finfo(dtype).max) / 5)
        & (abs(first - coarse_first) <= 0.02 * TOLERANCE["first"] * unit)
        & (abs(second - coarse_second) <= 0.05 * TOLERANCE["second"] * unit)
    )
    return Differences(*(np.where(smooth, x, 0) for x in (first, second, 1 / unit)))


def compiled_modes(fn, order):
    def first_order(slope, t):
        return [slope(t)]

    def second_order(slope, t):
        return [*lw.jvp(slope, (t,), (np.float64(1),)), lw.jacobian(slope, mode="reverse")(t)]

    from_slope = first_order if order == 1 else second_order

    def modes(point, direction, weights):
        def parts(t):
            return on_line(fn, point, direction, t)

        def combination(t):
            return sum(np.sum(w * part) for w, part in zip(weights, parts(t), strict=True))

        t = np.float64(0)
        forward = lw.jvp(parts, (t,), (np.float64(1),))[1]
        return forward, *from_slope(lw.jacobian(combination, mode="reverse"), t)

    return modes


def check_gradients(fn, *args, order=2, split_ties=False, **options):
    """Check `fn` on each row of `args`, and return how many elements of its results were judged."""
    rng, args = np.random.default_rng(0), [np.asarray(x) for x in args]
    is_single = any(x.dtype in (np.float32, np.complex64) for x in args)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        directions = random_directions(rng, args, split_ties)
        kept, lines = sample_lines(fn, args, directions)
        expected = [differences(values, np.float32 if is_single else float) for values in lines]
    judged = sum(np.count_nonzero(part.weight) for part in expected)
    if not judged:
        return 0
    args, directions = (tuple(x[kept] for x in group) for group in (args, directions))
    weights = tuple(part.weight * random_factors(rng, part.weight.shape) for part in expected)

    def compare(mode, which, actual, wanted, unit):
        tolerance = SINGLE_TOLERANCE if is_single else TOLERANCE[which]
        wrong = ~(abs(actual - wanted) <= tolerance * unit)
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0])
            raise AssertionError(
                f"{mode} gives {actual[place]} for {wanted[place]} at {[x[place[0]] for x in args]}"
                f" ({wrong.sum()} wrong, in examples {np.unique(np.nonzero(wrong)[0])[:9]})"
            )

    def by_example(arrays):
        return sum(x.reshape(len(kept), -1).sum(axis=1) for x in arrays)

    terms = by_example(w != 0 for w in weights)
    scalar_modes = [
        ("reverse", "first"),
        ("forward over reverse", "second"),
        ("reverse over reverse", "second"),
    ]
    forward, *rest = lw.vmap(compiled_modes(fn, order), **options)(args, directions, weights)
    for k, (actual, part) in enumerate(zip(forward, expected, strict=True)):
        smooth = part.weight != 0
        actual, unit = np.where(smooth, actual, 0), 1 / np.where(smooth, part.weight, 1)
        compare(f"forward, in part {k},", "first", actual, part.first, unit)
    for actual, (mode, which) in zip(rest, scalar_modes):
        wanted = by_example(w * getattr(part, which) for w, part in zip(weights, expected))
        compare(mode, which, actual, wanted, np.sqrt(terms))
    return judged

"""One draw from each continuous distribution, by the method that NumPy uses.

Normal and exponential numbers come from ziggurats of 256 layers (Marsaglia and Tsang, J. Stat.
Softw. 5, 2000), gamma from the same authors' squeeze (ACM TOMS 26, 2000), and von Mises from Best
and Fisher's wrapped Cauchy (Appl. Stat. 28, 1979). Values agree with NumPy's to rounding, so about
one draw in 10**14 is accepted by only one of the two, and their streams part.
"""

import decimal
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.random.bits import Stream


def _widths(power: int, tail: str, area: str) -> Array:
    """Of 256 layers of equal `area` under `exp(-x**power / power)`: the base, then from the top.

    Only one place for the base's `tail` to start lets the layers close at the top. Each width
    follows from the one below it, so they are found with digits to spare, and rounded once.
    """
    with decimal.localcontext(decimal.Context(prec=24)):
        widths, each = [Decimal(tail)], Decimal(area)
        height = (-(widths[0] ** power) / power).exp()
        base = each / height
        while len(widths) < 255:
            height += each / widths[-1]
            widths.append((-2 * height.ln()).sqrt() if power == 2 else -height.ln())
    return np.array([base, *reversed(widths)], np.float64)


def _ziggurat(
    widths: Array, bits: int, density: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """For each layer: the step between its positions, how many are surely inside, its floor."""
    inner = np.array([widths[-1], 0.0, *widths[1:-1]])
    floors = density(np.array([0.0, *widths[1:]]))
    return widths / 2**bits, (inner / widths * 2**bits).astype(np.int64), floors


_NORMAL = _widths(2, "3.6541528853610087963519472518", "0.004928673233974654931590913432")
_EXPONENTIAL = _widths(1, "7.6971174701310497140446280481", "0.003949659822581557219977571957")
NORMAL_STEP, NORMAL_INSIDE, NORMAL_FLOOR = _ziggurat(_NORMAL, 52, lambda x: np.exp(-0.5 * x * x))
EXPONENTIAL_STEP, EXPONENTIAL_INSIDE, EXPONENTIAL_FLOOR = _ziggurat(
    _EXPONENTIAL, 53, lambda x: np.exp(-x)
)
NORMAL_TAIL, EXPONENTIAL_TAIL = float(_NORMAL[-1]), float(_EXPONENTIAL[-1])


def _height(stream: Stream, floors: Array, layer: Scalar) -> Scalar:
    return (floors[layer - 1] - floors[layer]) * stream.uniform() + floors[layer]


def exponential_by_inversion(stream: Stream) -> Scalar:
    return -np.log1p(-stream.uniform())


def exponential(stream: Stream) -> Scalar:
    if stream.is_legacy:
        return -np.log(1 - stream.uniform())
    while True:
        bits = stream.next64()
        layer, position = np.int64((bits >> 3) & 0xFF), np.int64(bits >> 11)
        x = position * EXPONENTIAL_STEP[layer]
        if position < EXPONENTIAL_INSIDE[layer]:
            return x
        if layer == 0:
            return EXPONENTIAL_TAIL + exponential_by_inversion(stream)
        if _height(stream, EXPONENTIAL_FLOOR, layer) < np.exp(-x):
            return x


def _normal_tail(stream: Stream) -> Scalar:
    while True:
        excess = exponential_by_inversion(stream) * (1 / NORMAL_TAIL)
        if 2 * exponential_by_inversion(stream) > excess * excess:
            return NORMAL_TAIL + excess


def _polar_normal(stream: Any) -> Scalar:
    """Marsaglia's polar method gives two numbers, and the stream keeps one for the next draw."""
    stream.has_spare = not stream.has_spare
    if not stream.has_spare:
        return stream.spare
    while True:
        x, y = 2 * stream.uniform() - 1, 2 * stream.uniform() - 1
        square = x * x + y * y
        if 0 < square < 1:
            factor = np.sqrt(-2 * np.log(square) / square)
            stream.spare = factor * x
            return factor * y


def normal(stream: Stream) -> Scalar:
    if stream.is_legacy:
        return _polar_normal(stream)
    while True:
        bits = stream.next64()
        layer, position = np.int64(bits & 0xFF), np.int64((bits >> 9) & (2**52 - 1))
        x = (-position if bits & 0x100 else position) * NORMAL_STEP[layer]
        if position < NORMAL_INSIDE[layer]:
            return x
        if layer == 0:
            return _normal_tail(stream) * (-1.0 if position & 0x100 else 1.0)
        if _height(stream, NORMAL_FLOOR, layer) < np.exp(-0.5 * x * x):
            return x


def _gamma_below_one(stream: Stream, shape: Scalar) -> Scalar:
    while True:
        u, slack = stream.uniform(), exponential(stream)
        y = 0.0 if u <= 1 - shape else -np.log((1 - u) / shape)
        x = np.power(u if u <= 1 - shape else 1 - shape + shape * y, 1 / shape)
        if x <= slack + y:
            return x


def gamma(stream: Stream, shape: Scalar) -> Scalar:
    if shape == 0:
        return np.float64(0)
    if shape == 1:
        return exponential(stream)
    if shape < 1:
        return _gamma_below_one(stream, shape)
    mode = shape - 1 / 3
    slope = 1 / np.sqrt(9 * mode)
    while True:
        x = normal(stream)
        root = 1 + slope * x
        if root <= 0:
            continue
        cube, u = root * root * root, stream.uniform()
        if u < 1 - 0.0331 * (x * x) * (x * x):
            return mode * cube
        if np.log(u) < 0.5 * x * x + mode * (1 - cube + np.log(cube)):
            return mode * cube


def beta(stream: Stream, a: Scalar, b: Scalar) -> Scalar:
    """A ratio of gammas, or Jöhnk's method if neither parameter is above one."""
    if not (a <= 1 and b <= 1):
        first = gamma(stream, a)
        return first / (first + gamma(stream, b))
    if not stream.is_legacy and a < 3e-103 and b < 3e-103:
        return np.float64((a + b) * stream.uniform() < a)
    while True:
        u, v = stream.uniform(), stream.uniform()
        x, y = np.power(u, 1 / a), np.power(v, 1 / b)
        if x + y <= 1 and u + v > 0:
            if x > 0 and y > 0:
                return x / (x + y)
            gap = np.log(u) / a - np.log(v) / b
            return np.exp(np.minimum(gap, 0.0) - np.log1p(np.exp(-abs(gap))))


def student_t(stream: Stream, df: Scalar) -> Scalar:
    return np.sqrt(df / 2) * normal(stream) / np.sqrt(gamma(stream, df / 2))


def _positive_uniform(stream: Stream) -> Scalar:
    while True:
        u = stream.uniform()
        if u > 0:
            return u


def laplace(stream: Stream) -> Scalar:
    u = _positive_uniform(stream)
    magnitude = np.log(2 - u - u if u >= 0.5 else u + u)
    return -magnitude if u >= 0.5 else magnitude


def logistic(stream: Stream) -> Scalar:
    u = _positive_uniform(stream)
    return np.log(u / (1 - u))


def gumbel(stream: Stream) -> Scalar:
    return -np.log(-np.log(1 - _positive_uniform(stream)))


def snedecor_f(stream: Stream, above: Scalar, below: Scalar) -> Scalar:
    return (2 * gamma(stream, above / 2) * below) / (2 * gamma(stream, below / 2) * above)


def triangular(stream: Stream, left: Scalar, mode: Scalar, right: Scalar) -> Scalar:
    u, base = stream.uniform(), right - left
    if u <= (mode - left) / base:
        return left + np.sqrt(u * ((mode - left) * base))
    return right - np.sqrt((1 - u) * ((right - mode) * base))


def wald(stream: Stream, mean: Scalar, scale: Scalar) -> Scalar:
    """One of the two roots of Michael, Schucany and Haas (Am. Stat. 30, 1976)."""
    z = normal(stream)
    y = mean * z * z
    root = mean * (1 - 2 / (1 + np.sqrt(1 + 4 * scale / y)))
    return root if stream.uniform() <= mean / (mean + root) else mean * mean / root


def von_mises(stream: Stream, mu: Scalar, kappa: Scalar) -> Scalar:
    if np.isnan(kappa):
        return kappa
    if kappa < 1e-8:
        return np.pi * (2 * stream.uniform() - 1)
    if not stream.is_legacy and kappa > 1e6:
        angle = mu + np.sqrt(1 / kappa) * normal(stream)
        return angle + 2 * np.pi * (1 if angle < -np.pi else -1 if angle > np.pi else 0)
    r = 1 + np.sqrt(1 + 4 * kappa * kappa)
    rho = (r - np.sqrt(2 * r)) / (2 * kappa)
    s = 1 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        z = np.cos(np.pi * stream.uniform())
        cosine, v = (1 + s * z) / (s + z), stream.uniform()
        y = kappa * (s - cosine)
        if y * (2 - y) - v >= 0 or np.log(y / v) + 1 - y >= 0:
            break
    angle = mu + np.arccos(cosine) * (-1 if stream.uniform() < 0.5 else 1)
    wrapped = np.fmod(abs(angle) + np.pi, 2 * np.pi) - np.pi
    return -wrapped if angle < 0 else wrapped

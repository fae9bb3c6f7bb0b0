"""The Gauss-Kronrod rules of QUADPACK (Piessens, de Doncker, Überhuber and Kahaner 1983).

A finite range takes the rule of 21 points. An infinite one is mapped onto (0, 1], and takes that of
15. The integrand is called in one place, whichever it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, EPSILON
from loopwise.library.intrinsics import Array, Scalar

HUGE = float(np.finfo(float).max)


class Rule(NamedTuple):
    """On [-1, 1]. Each row is a node that has a mirror image, and its two weights."""

    pairs: tuple[tuple[float, float, float], ...]
    kronrod_at_centre: float
    gauss_at_centre: float


RULE_21 = Rule(
    (
        (0.97390652851717172008, 0.03255816230796472748, 0.06667134430868813759),
        (0.86506336668898451073, 0.07503967481091995277, 0.14945134915058059315),
        (0.67940956829902440623, 0.10938715880229764190, 0.21908636251598204400),
        (0.43339539412924719080, 0.13470921731147332593, 0.26926671930999635509),
        (0.14887433898163121088, 0.14773910490133849137, 0.29552422471475287017),
        (0.99565716302580808074, 0.01169463886737187428, 0.0),
        (0.93015749135570822600, 0.05475589657435199603, 0.0),
        (0.78081772658641689706, 0.09312545458369760554, 0.0),
        (0.56275713466860468334, 0.12349197626206585108, 0.0),
        (0.29439286270146019813, 0.14277593857706008080, 0.0),
    ),
    0.14944555400291690566,
    0.0,
)
RULE_15 = Rule(
    (
        (0.99145537112081263921, 0.02293532201052922496, 0.0),
        (0.94910791234275852453, 0.06309209262997855329, 0.12948496616886969327),
        (0.86486442335976907279, 0.10479001032225018384, 0.0),
        (0.74153118559939443986, 0.14065325971552591875, 0.27970539148927666790),
        (0.58608723546769113029, 0.16900472663926790283, 0.0),
        (0.40584515137739716691, 0.19035057806478540991, 0.38183005050511894495),
        (0.20778495500789846760, 0.20443294007529889241, 0.0),
    ),
    0.20948214108472782801,
    0.41795918367346938776,
)


def spread_out(rule: Rule) -> tuple[Array, Array, Array]:
    """The nodes and the two rules' weights: first the centre's, and then each pair's."""
    rows = [(0.0, rule.kronrod_at_centre, rule.gauss_at_centre)]
    rows += [(sign * x, fine, coarse) for x, fine, coarse in rule.pairs for sign in (-1, 1)]
    nodes, kronrod, gauss = np.array(rows).T.copy()
    return nodes, kronrod, gauss


_NODES_21, _KRONROD_21, _GAUSS_21 = spread_out(RULE_21)
_NODES_15, _KRONROD_15, _GAUSS_15 = spread_out(RULE_15)


class Estimate(NamedTuple):
    area: Scalar
    error: Scalar
    magnitude: Scalar
    """The integral of the absolute value."""
    is_guess: Scalar
    """Whether the two rules are so far apart that `error` is only the integrand's spread."""


def _estimate(values: Array, half: Scalar, kronrod: Array, gauss: Array) -> Estimate:
    fine, coarse = kronrod[0] * values[0], gauss[0] * values[0] if gauss[0] else np.float64(0)
    magnitude = abs(fine)
    for k in range(1, len(kronrod), 2):
        left, right = values[k], values[k + 1]
        fine += kronrod[k] * (left + right)
        coarse += gauss[k] * (left + right) if gauss[k] else 0.0
        magnitude += kronrod[k] * (abs(left) + abs(right))
    mean, spread = fine * 0.5, np.float64(0)
    for k in range(len(kronrod)):
        spread += kronrod[k] * abs(values[k] - mean)
    error, magnitude, spread = abs((fine - coarse) * half), magnitude * half, spread * half
    if (spread != 0) & (error != 0):
        ratio = 200 * error / spread
        error = spread * (ratio * np.sqrt(ratio) if ratio < 1 else 1.0)
    if magnitude > DOUBLE.tiny / (50 * EPSILON):
        error = error if error > 50 * EPSILON * magnitude else 50 * EPSILON * magnitude
    return Estimate(fine * half, error, magnitude, error == spread)


def points_per_interval(a: Scalar, b: Scalar) -> int:
    return 30 if (a == -np.inf) & (b == np.inf) else 15 if (a == -np.inf) | (b == np.inf) else 21


def apply_rule(
    f: Callable[[Scalar], Scalar], a: Scalar, b: Scalar, low: Scalar, high: Scalar
) -> Estimate:
    """Over the part from `low` to `high` of the range from `a` to `b`, or of its image."""
    count, centre, half = points_per_interval(a, b), 0.5 * (low + high), 0.5 * (high - low)
    values = np.empty(30)
    if count == 21:
        for k in range(21):
            values[k] = centre + half * _NODES_21[k]
    else:
        for k in range(15):
            t = centre + half * _NODES_15[k]
            distance = (1 - t) / t
            values[k] = distance if count == 30 else a + distance if b == np.inf else b - distance
            values[k + 15] = -distance
    for k in range(count):
        values[k] = f(values[k])
    if count == 21:
        return _estimate(values, half, _KRONROD_21, _GAUSS_21)
    for k in range(15):
        t = centre + half * _NODES_15[k]
        values[k] = (values[k] + values[k + 15] if count == 30 else values[k]) / t / t
    return _estimate(values, half, _KRONROD_15, _GAUSS_15)

"""The limit of a sequence, by Wynn's epsilon algorithm (1956) with QUADPACK's safeguards.

His cross rule (1966) gives the even columns of the table from each other, so only those are kept,
and of them only the last two diagonals.
"""

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.integrate.kronrod import HUGE

_MOST_TERMS = 50


def _are_level(x: Scalar, y: Scalar) -> Scalar:
    return abs(x - y) <= np.maximum(abs(x), abs(y)) * EPSILON


class Extrapolation:
    def __init__(self) -> None:
        self.last, self.before = np.empty(_MOST_TERMS // 2 + 1), np.empty(_MOST_TERMS // 2 + 1)
        self.terms = -1
        """How many of the latest terms the table depends on."""
        self.limits, self.limits_found = (np.float64(np.nan),) * 3, -1

    def take_first(self, term: Scalar) -> None:
        self.before[0], self.last[0], self.terms = term, term, 1
        self.limits, self.limits_found = (term, term, term), 0

    def take_second(self, term: Scalar) -> None:
        self.before[0], self.last[0], self.terms = self.last[0], term, 2

    def extend(self, term: Scalar) -> tuple[Scalar, Scalar]:
        """The best limit that this term gives, and its error."""
        self.terms += 1
        limit, least, is_exact = term, np.float64(HUGE), False
        south, west, column = term, np.float64(HUGE), 0
        while 2 * column + 3 <= self.terms:
            north, centre = self.before[column], self.last[column]
            rise = abs(south - centre) + abs(centre - north)
            is_level, was_level = _are_level(south, centre), _are_level(centre, north)
            bend = 1 / (centre - west) + 1 / (south - centre) - 1 / (centre - north)
            if is_level | was_level | _are_level(centre, west) | (not abs(bend * centre) > 1e-4):
                if is_level & was_level:
                    limit, least, is_exact = south, rise, True
                self.terms = 2 * column + 1  # The columns beyond would be noise.
            else:
                east = centre + 1 / bend
                if rise + abs(east - south) <= least:
                    limit, least = east, rise + abs(east - south)
                self.before[column], self.last[column] = centre, south
                south, west, column = east, north, column + 1
        self.before[column], self.last[column] = self.last[column], south
        self.terms = min(self.terms, _MOST_TERMS - 1)
        first, second, third = self.limits
        drift = abs(limit - third) + abs(limit - second) + abs(limit - first)
        error = least if is_exact else drift if self.limits_found >= 3 else np.float64(HUGE)
        self.limits, self.limits_found = (second, third, limit), self.limits_found + 1
        return limit, np.maximum(error, 5 * EPSILON * abs(limit))

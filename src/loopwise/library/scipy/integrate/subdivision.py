"""Adaptive quadrature, as QUADPACK's book describes it for QAGS, QAGI and QAGP (section 3.3).

The interval with the largest error is halved until the errors sum to little enough. Near a
singularity that is slow. So whenever the worst interval is one of the deepest, the others are first
made good, and the sum becomes the next term of a sequence whose limit is extrapolated.

A trip of the one loop applies the rule once: to a piece between break points, or to either half of
the worst interval. There is no sorted list, since a scan suits lanes better.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.scipy.integrate.extrapolation import Extrapolation
from loopwise.library.scipy.integrate.kronrod import HUGE, Estimate, apply_rule

CONVERGED, AT_LIMIT, ROUNDOFF, BAD_POINT, NOT_SETTLING, DIVERGENT = range(6)


class Goal(NamedTuple):
    epsabs: Scalar
    epsrel: Scalar
    limit: int

    def bound(self, area: Scalar) -> Scalar:
        relative = self.epsrel * abs(area)
        return relative if relative > self.epsabs else np.float64(self.epsabs)


class Intervals:
    """The first `count` elements of each array are in use."""

    def __init__(self, limit: int) -> None:
        self.lows, self.highs = np.empty(limit), np.empty(limit)
        self.areas, self.errors = np.empty(limit), np.empty(limit)
        self.depths = np.empty(limit, np.int64)
        self.count = 0

    def put(self, k: int, low: Scalar, high: Scalar, found: Estimate, depth: int) -> None:
        self.lows[k], self.highs[k], self.depths[k] = low, high, depth
        self.areas[k], self.errors[k] = found.area, found.error

    def worst(self, depth: int) -> tuple[int, int]:
        """The interval with the largest error, and that among those short of `depth`, or -1."""
        of_all, largest, of_shallow, largest_shallow = 0, -np.inf, -1, -np.inf
        for k in range(self.count):
            error = self.errors[k] if self.errors[k] == self.errors[k] else np.inf
            if error > largest:
                of_all, largest = k, error
            if (error > largest_shallow) & (self.depths[k] < depth):
                of_shallow, largest_shallow = k, error
        return of_all, of_shallow

    def rank(self, chosen: int) -> int:
        """How many intervals have a larger error."""
        larger = 0
        for k in range(self.count):
            larger += int(self.errors[k] > self.errors[chosen])
        return larger

    def total(self) -> Scalar:
        area = np.float64(0)
        for k in range(self.count):
            area += self.areas[k]
        return area


class Subdivision:
    """The state of one integration. It has ended once `has_ended`, with `status`."""

    def __init__(self, goal: Goal, has_points: bool) -> None:
        self.goal, self.has_points = goal, has_points
        self.intervals, self.sequence = Intervals(goal.limit), Extrapolation()
        self.status, self.has_ended, self.is_summed = CONVERGED, False, True
        self.area = self.error = self.magnitude = np.float64(0)
        # `begin` gives all the rest other values, so the compiler sees at once that they vary.
        self.has_one_sign = False
        self.chosen = self.depth = -1
        """The interval to halve next, and the depth from which intervals count as deep."""
        self.shallow_error = self.shallow_bound = np.float64(np.nan)
        self.is_mending, self.extrapolates = True, False
        """Whether the shallow intervals are being made good, and whether that is still of use."""
        self.stalls = self.mending_stalls = self.setbacks = self.idle_terms = -1
        """The halvings that changed nothing or did harm, and the terms since the limit improved."""
        self.limit = self.limit_error = self.unmended = np.float64(np.nan)

    def add_piece(self, low: Scalar, high: Scalar, found: Estimate) -> None:
        """Until `begin`, an error that is a guess is marked by a depth of 1."""
        self.intervals.put(self.intervals.count, low, high, found, int(found.is_guess))
        self.intervals.count += 1
        self.area += found.area
        self.error += found.error
        self.magnitude += found.magnitude

    def begin(self, last: Estimate) -> None:
        """Once all the pieces are in."""
        parts, error, bound = self.intervals, self.error, self.goal.bound(self.area)
        if (error <= 100 * EPSILON * self.magnitude) & (error > bound):
            self.status = ROUNDOFF
        if parts.count == self.goal.limit:
            self.status = AT_LIMIT
        is_met = ((error <= bound) & (self.has_points | ~last.is_guess)) | (error == 0)
        self.has_ended = bool(is_met | (self.status != CONVERGED))
        self.has_one_sign = bool(abs(self.area) >= (1 - 50 * EPSILON) * self.magnitude)
        self.chosen, self.depth, self.is_mending, self.extrapolates = 0, 1, False, True
        self.stalls = self.mending_stalls = self.setbacks = self.idle_terms = 0
        self.limit, self.limit_error, self.unmended = self.area, np.float64(HUGE), error
        if not self.has_points:
            parts.depths[0] = 0
        elif not self.has_ended:
            self.error = np.float64(0)
            for k in range(parts.count):
                parts.errors[k], parts.depths[k] = error if parts.depths[k] else parts.errors[k], 0
                self.error += parts.errors[k]
            self.chosen = parts.worst(0)[0]
        self.shallow_error, self.shallow_bound = self.error, bound
        self.sequence.take_first(self.area)

    def halve(self, low: Scalar, high: Scalar, left: Estimate, right: Estimate) -> None:
        """Replace the chosen interval by its halves, and choose the next."""
        parts, k, middle = self.intervals, self.chosen, 0.5 * (low + high)
        old_area, old_error, depth = parts.areas[k], parts.errors[k], parts.depths[k] + 1
        area, error = left.area + right.area, left.error + right.error
        self.area, self.error = self.area + area - old_area, self.error + error - old_error
        self.shallow_error -= old_error
        self.shallow_error += error if depth < self.depth else 0.0
        is_swapped = right.error > left.error
        parts.put(parts.count if is_swapped else k, low, middle, left, depth)
        parts.put(k if is_swapped else parts.count, middle, high, right, depth)
        parts.count += 1
        is_judged = ~(left.is_guess | right.is_guess)
        has_gained = (abs(old_area - area) > 1e-5 * abs(area)) | (error < 0.99 * old_error)
        self.stalls += int(is_judged & ~has_gained)
        self.mending_stalls += int(is_judged & ~has_gained & self.is_mending)
        self.setbacks += int(is_judged & (parts.count > 10) & (error > old_error))
        if (self.stalls >= 10) | (self.setbacks >= 20):
            self.status = ROUNDOFF
        if parts.count == self.goal.limit:
            self.status = AT_LIMIT
        if np.maximum(abs(low), abs(high)) <= (1 + 100 * EPSILON) * (
            abs(middle) + 1000 * DOUBLE.tiny
        ):
            self.status = BAD_POINT
        self.is_summed = bool(self.error <= self.goal.bound(self.area))
        self.has_ended = self.is_summed or self.status != CONVERGED
        if not self.has_ended:
            self._choose()

    def _choose(self) -> None:
        worst, shallow = self.intervals.worst(self.depth)
        self.is_mending = self.extrapolates and (self.is_mending or worst != shallow)
        is_mendable = (self.mending_stalls < 5) & (not self.shallow_error <= self.shallow_bound)
        self.chosen = worst
        # One that is too far down to be reached within the limit is not worth mending.
        reach = self.goal.limit + 3 - self.intervals.count
        if self.is_mending & is_mendable & (shallow >= 0) and self.intervals.rank(shallow) < reach:
            self.chosen = shallow
        elif self.is_mending:
            if self.depth > 1:
                self._extrapolate()
            else:
                self.sequence.take_second(self.area)
                if not self.has_points:
                    self.shallow_bound = self.goal.bound(self.area)
            self.is_mending, self.depth, self.shallow_error = False, self.depth + 1, self.error

    def _extrapolate(self) -> None:
        limit, error = self.sequence.extend(self.area)
        self.idle_terms += 1
        if (self.idle_terms > 5) & (self.limit_error < 1e-3 * self.error):
            self.status, self.has_ended = NOT_SETTLING, True
        if error < self.limit_error:
            self.limit, self.limit_error, self.unmended = limit, error, self.shallow_error
            self.idle_terms, self.shallow_bound = 0, self.goal.bound(limit)
            self.has_ended |= bool(error <= self.shallow_bound)
        self.extrapolates = self.sequence.terms > 1

    def conclude(self) -> tuple[Scalar, Scalar, int]:
        """The sum or the extrapolated limit, whichever is better, with its error and the status."""
        area, limit, error, status = self.area, self.limit, self.limit_error, self.status
        is_summed = self.is_summed or error == HUGE
        if not is_summed and self.mending_stalls >= 5:
            error, status = error + self.unmended, status or ROUNDOFF
        if not is_summed and status != CONVERGED:
            is_relative = (limit != 0) & (area != 0)
            is_summed = bool(
                error / abs(limit) > self.error / abs(area) if is_relative else error > self.error
            )
        if is_summed:
            return self.intervals.total() if area == area else area, self.error, status
        cancels = np.maximum(abs(limit), abs(area)) <= 0.01 * self.magnitude
        is_far = (limit / area < 0.01) | (limit / area > 100) | (self.error > abs(area))
        is_excused = (cancels & (not self.has_one_sign)) | ((status != CONVERGED) & (area == 0))
        return limit, error, DIVERGENT if is_far & ~is_excused else status


def subdivide(
    f: Callable[[Scalar], Scalar], edges: Array, goal: Goal, has_points: bool
) -> Subdivision:
    """`edges` are the limits and the break points, in increasing order."""
    a, b, pieces = edges[0], edges[-1], len(edges) - 1
    run = Subdivision(goal, has_points)
    run.has_ended = bool(a == b)
    low, high = (0.0, 1.0) if (a == -np.inf) | (b == np.inf) else (a, edges[1])
    start, end = low, high
    left = Estimate(np.float64(0), np.float64(0), np.float64(0), np.False_)
    for trips in itertools.count(1):
        if run.has_ended:
            break
        found = apply_rule(f, a, b, start, end)
        if has_points and trips < pieces:
            run.add_piece(start, end, found)
            start, end = end, edges[trips + 1]
        elif (trips - pieces) % 2:
            left, start, end = found, end, high
        else:
            if trips == pieces:
                run.add_piece(start, end, found)
                run.begin(found)
            else:
                run.halve(low, high, left, found)
            low, high = run.intervals.lows[run.chosen], run.intervals.highs[run.chosen]
            start, end = low, 0.5 * (low + high)
    return run

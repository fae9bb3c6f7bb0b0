"""Directional derivatives against finite differences, without false alarms.

Most agree with one central difference. For the rest, each step size gives an estimate and its
error, from a second and shorter step: a kink, a jump or noise makes that error as large as the
disagreement that it causes. A derivative is wrong if it is well outside the best estimate, in one
of two ways:

- The estimate stays on one path through the function, no other step comes much closer, and all this
  is also true close by. The shortest steps tell the slope of a fine staircase such as
  `round(x, 6)`. They excuse nothing under a `custom_jvp` rule, which may stand for a solver of any
  precision.
- The estimate is steady, and either spans other branches or trips, as in a search, or is right at
  every step but at this very point, as at a knot. Exactly on the boundary of a test, though, the
  slope is that of the branch taken, and `stop_gradient` asks for a slope that differences lack.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwise.diagnostics.checking import paths
from loopwise.diagnostics.checking.report import Difference, Report
from loopwise.errors import UnsupportedError

TOLERANCE = 1e-5
"""Relative to the largest slope in one array of the result."""
STEPS = (1e-3, 1e-5, 1e-7, 1e-10, 1e-13)
"""Relative to the size of each input."""
SHIFT = 1e-4 * np.pi
"""To a point close by. It is not round, so that it leads from one special point to no other."""
STEADY = 1e-3
"""An estimate is steady if its error is at most this part of its distance from the claim."""
DIRECTIONS = 8
"""The most for one example: along each input number if there are this few, or else at random."""

Vector = NDArray[np.float64]
Leaves = Sequence[Any]


def is_float(x: Any) -> bool:
    return isinstance(x, float) or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f")


class _Estimate(NamedTuple):
    slope: Vector
    error: Vector
    closest: Vector
    """How close any step comes to the compiled slope."""


@dataclass
class Claim:
    """A function of floats, and what compiled code says are its slopes."""

    point: Leaves
    values: Callable[[Leaves], Leaves]
    """The floats of the plain function's result."""
    slopes: Callable[[Leaves, Leaves], Leaves]
    """Their compiled derivatives, at a point and in a direction."""

    def verify(self, report: Report, results: Leaves) -> None:
        """`results` are the `values` at the `point`."""
        if not any(map(np.size, results)):
            return
        budget = paths.budget_near(lambda: self.values(self.point))
        for name, direction in _directions(self.point):
            line = _Line(self, self.point, direction, results, budget)
            if line.is_plainly_right():
                report.derivatives += 1
            elif estimate := line.contradiction():
                found = (line.shaped(x) for x in (line.claimed, estimate.slope))
                raise Difference(f"its derivative {name} (against finite differences)", *found)
            elif line.is_right():
                report.derivatives += 1
            else:
                report.undecided += 1


def _directions(point: Leaves) -> Iterator[tuple[str, Leaves]]:
    """Unit steps in single numbers, or random ones of the numbers' own sizes in whole arrays."""
    zeros = [np.zeros(np.shape(x)) for x in point]
    if sum(x.size for x in zeros) <= DIRECTIONS:
        for k, zero in enumerate(zeros):
            for index in np.ndindex(zero.shape):
                unit = zero.copy()
                unit[index] = 1
                yield f"by float input {k}{list(index) or ''}", [*zeros[:k], unit, *zeros[k + 1 :]]
        return
    random = np.random.default_rng(0)
    filled = [k for k, zero in enumerate(zeros) if zero.size]
    for group in np.array_split(filled, min(len(filled), DIRECTIONS)):
        direction = list(zeros)
        for k in group:
            shape = zeros[k].shape
            weights = random.uniform(0.5, 1, shape) * random.choice([-1, 1], shape)
            direction[k] = np.asarray(weights * _size(point[k]))
        yield f"in a random direction of float input {', '.join(map(str, group))}", direction


def _size(x: Any) -> Vector:
    return np.where(np.isfinite(x) & (x != 0), np.abs(x, dtype=float), 1.0)


def _flat(leaves: Leaves) -> Vector:
    return np.concatenate([np.ravel(x) for x in leaves], dtype=float)


def _epsilon(leaves: Leaves) -> float:
    return max(float(np.finfo(np.result_type(x)).eps) for x in leaves)


def like(model: Any, x: Any) -> Any:
    """`x` in the type of `model`."""
    return np.asarray(x, model.dtype) if isinstance(model, np.ndarray) else type(model)(x)


class _Line:
    """A claim along one direction. The plain function gets float64, whatever the inputs are."""

    def __init__(
        self, claim: Claim, point: Leaves, direction: Leaves, results: Leaves, budget: int
    ) -> None:
        self.claim, self.point, self.direction = claim, point, direction
        self.results, self.budget = results, budget
        self.raises = False
        """Whether compiled code fails here, which makes no claim about the slope."""
        try:
            self.claimed = _flat(claim.slopes(point, direction))
        except Exception as error:
            if isinstance(error, UnsupportedError) or not hasattr(error, "example"):
                raise
            self.claimed, self.raises = _flat(results) * np.nan, True
        self.unit = 1 / max(
            np.max(np.abs(v) / _size(x), initial=0) for x, v in zip(point, direction, strict=True)
        )
        self.precision = _epsilon([*point, *results])
        self.rounding = _epsilon(results)
        self.estimate = functools.cache(self._estimate)

    def _moved(self, t: float) -> list[Any]:
        pairs = zip(self.point, self.direction, strict=True)
        return [
            like(x.astype(float) if hasattr(x, "astype") else x, x + t * self.unit * v)
            for x, v in pairs
        ]

    def shifted(self, t: float) -> "_Line":
        point = list(map(like, self.point, self._moved(t)))
        return _Line(self.claim, point, self.direction, self.results, self.budget)

    def shaped(self, flat: Vector) -> Any:
        parts = zip(self._split(flat), self.results, strict=True)
        arrays = [part.reshape(np.shape(model))[()] for part, model in parts]
        return arrays[0] if len(arrays) == 1 else arrays

    def _split(self, flat: Vector) -> list[Vector]:
        return np.split(flat, np.cumsum([np.size(x) for x in self.results[:-1]], dtype=int))

    def _at(self, t: float, on_one_path: bool = False) -> tuple[Vector, paths.Watch]:
        """The values, which are NaNs outside the function's domain, and how they were reached."""
        watch, point = paths.Watch(self.budget, on_one_path), self._moved(t)
        try:
            found = watch.run(lambda: self.claim.values(point))
            flat = _flat(found).reshape(self.claimed.shape)
        except Exception:
            return np.full_like(self.claimed, np.nan), watch
        self.rounding = _epsilon(found)
        return flat, watch

    def _allowance(self, slope: Vector) -> Vector:
        sizes = np.abs(np.where(np.isfinite(slope), slope, 0))
        largest = [np.full(part.size, part.max(initial=0)) for part in self._split(sizes)]
        return max(TOLERANCE, 4000 * self.precision) * _flat(largest)

    def is_plainly_right(self) -> bool:
        step = STEPS[1]
        slope = (self._at(step)[0] - self._at(-step)[0]) / (2 * step * self.unit)
        return bool(np.all(np.abs(slope - self.claimed) <= self._allowance(slope)))

    def is_right(self) -> bool:
        slope, error, _ = self.estimate(False)
        allowance = self._allowance(slope)
        return bool(np.all(np.abs(slope - self.claimed) <= allowance + np.fmin(error, allowance)))

    def contradiction(self) -> _Estimate | None:
        """The estimate that shows the claim to be wrong, if there is one."""
        if self.is_wrong() and any(self.shifted(t).is_wrong() for t in (SHIFT, -SHIFT)):
            return self.estimate(True)
        return self.estimate(False) if self._is_steadily_wrong() else None

    def _is_steadily_wrong(self) -> bool:
        slope, error, closest = self.estimate(False)
        gap = np.abs(slope - self.claimed)
        is_off = np.isfinite(gap) & (gap > self._allowance(slope)) & (error <= STEADY * gap)
        if not is_off.any():
            return False
        here, least = self._at(0, True)[1].path, float(np.finfo(float).eps)
        if any(self._at(t, True)[1].path != here for t in (least, -least)):
            return False
        spans_paths = any(self._at(t, True)[1].path != here for t in (STEPS[1], -STEPS[1]))
        return spans_paths or bool(np.any(is_off & (10 * closest >= gap)))

    def is_wrong(self) -> bool:
        def contradicts(estimate: _Estimate) -> bool:
            slope, error, closest = estimate
            gap = np.abs(slope - self.claimed)
            excused = (gap <= self._allowance(slope) + 10 * error) | (10 * closest < gap)
            return bool(np.any(np.isfinite(error) & ~excused))

        return not self.raises and all(map(contradicts, map(self.estimate, (False, True))))

    def _estimate(self, on_one_path: bool) -> _Estimate:
        middle, here = self._at(0, on_one_path)
        best = np.full((2, middle.size), [[np.nan], [np.inf]])
        closest = np.full_like(middle, np.inf)
        varies = np.zeros(middle.shape, bool)
        for step in STEPS:
            offsets = step * np.array([1, -1, 1 / math.e, -1 / math.e])
            samples, watches = zip(*(self._at(t, on_one_path) for t in offsets), strict=True)
            sides = (np.array(samples) - middle) / (offsets[:, None] * self.unit)
            slope, error = self._from_sides(sides, np.abs(middle), step)
            moves = sides.any(0)
            error[varies & ~moves] = np.inf  # The step is below the function's resolution.
            gap = np.abs(slope - self.claimed)
            closest = np.fmin(closest, gap + error if here.met_rule else gap)
            better = (error < best[1]) & all(watch.path == here.path for watch in watches)
            best, varies = np.where(better, (slope, error), best), varies | moves
        return _Estimate(best[0], best[1], closest)

    def _from_sides(self, sides: Vector, size: Vector, step: float) -> tuple[Vector, Vector]:
        """A slope and its error, from one-sided differences at `step` and at `step / e`."""
        far, near = (sides[0] + sides[1]) / 2, (sides[2] + sides[3]) / 2
        bend, near_bend = sides[0] - sides[1], sides[2] - sides[3]
        roughness = np.abs(far - near) + np.abs(bend - math.e * near_bend)
        absorbs = ~sides.any(0)  # Perhaps in a sum with 1, as `log(1 + exp(-40))` does.
        noise = 4 * self.rounding * (size + absorbs) / (step * self.unit)
        compiled_noise = 4 * self.precision * (np.abs(bend) / step + size / self.unit)
        return near, roughness + noise + compiled_noise

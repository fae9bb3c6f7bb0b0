"""Choosing examples, running them compiled, and finding the first that differs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.diagnostics.checking import oracle, paths, plain, slopes, tallies, values
from loopwise.diagnostics.checking.report import Difference, Report
from loopwise.diagnostics.subject import as_compiled
from loopwise.driver.compiled import Call, Compiled, boundary
from loopwise.frontend.staging import batches
from loopwise.interop.arrays import has_dask

SAMPLE = 200
"""About how many examples are compared. A smaller batch is compared whole."""
SEARCH = 2000
"""If an example up to this one differs, all before it are compared too."""
NUDGES = 32
"""The runs that measure how far rounding alone can move a result."""
SCANNED = 10**7
"""An argument with more elements is not searched for its extremes."""


@boundary
def check(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Compare values, dtypes, exceptions and derivatives with plain Python, on a sample.

    `fn` is a result of `vmap`, `jit`, `grad` and so on. Or it is a plain function of one example,
    which is then mapped over the arrays among the arguments.

    The first example that differs raises an `AssertionError`, with the attributes `example`,
    `inputs`, `keywords`, `compiled` and `expected`.
    """
    compiled, call = as_compiled(fn, args, kwargs)
    if has_dask(call):
        raise TypeError("check needs arrays in memory; pass a part, as in x[:1000].compute()")
    subject = (_Whole if compiled._axes(*call) is None else _Batch)(compiled, call)
    if subject.options.randomness != "error":
        raise TypeError('check has no plain draws to compare with those of randomness="different"')
    with tallies.spared(compiled, call) as captured:
        subject.check()
        tallies.compare(captured, *subject.runs())
    return subject.report


class _Whole:
    """A call that has no examples."""

    def __init__(self, compiled: Compiled, call: Call) -> None:
        self.compiled, self.call = compiled, call
        self.fn: Any = compiled._under_jit()
        """What is run on each example."""
        self.inplace = compiled._inplace
        self.options = getattr(self.fn, "_options", compiled._options)
        self.report = Report(compiled._expression())

    def check(self) -> None:
        outcome = self._with_state(*self._run(self.call))
        self._compare([(None, self.call, outcome)], all_of_them=True)

    def runs(self) -> tuple[Call, Callable[[], Any], Callable[[], Any]]:
        """A call that is quick in plain Python, with its compiled and its plain run."""
        return self.call, lambda: self._run(self.call), lambda: self._plain(self.call)

    def _run(self, call: Call) -> tuple[Any, Call]:
        """The result or an example's exception, and the arguments afterwards.

        Refusals and misuse are simply raised.
        """
        call = plain.spared(self.compiled, call, self.inplace)
        try:
            return self.compiled(*call[0], **call[1]), call
        except Exception as error:
            if not hasattr(error, "example"):
                raise
            return error, call

    def _with_state(self, result: Any, call: Call) -> Any:
        """What is written in place is compared like the result."""
        if not self.inplace or isinstance(result, Exception):
            return result
        return plain.opened(result), plain.state(self.compiled, call, self.inplace)

    def _plain(self, call: Call, report: Report | None = None) -> Any:
        call = plain.spared(self.compiled, call, self.inplace)
        return self._with_state(oracle.outcome(self.fn, call, report, self.inplace), call)

    def _compare(self, examples: Sequence[tuple[int | None, Call, Any]], all_of_them: bool) -> None:
        results, first = [], None
        for example, call, outcome in examples:
            try:
                expected = self._compare_one(call, outcome)
            except Difference as difference:
                raise difference.at(example, call) from None
            self.report.examples += 1
            if isinstance(expected, Exception):
                self.report.failures += 1
            else:
                results.append(expected)
                first = first or (example, call, outcome)
        all_of_them &= len(results) == len(examples)
        if first and (other := values.other_dtype(first[2], results, all_of_them)):
            raise other.at(*first[:2])

    def _compare_one(self, call: Call, outcome: Any) -> Any:
        before = self.report.derivatives + self.report.undecided
        expected = self._plain(call, self.report)
        with np.errstate(all="ignore"):
            values.compare(call, outcome, expected, lambda: self._nudged(call))
        if not isinstance(expected, Exception):
            expected = values.comparable(expected, outcome)
        took_derivatives = self.report.derivatives + self.report.undecided > before
        if self.inplace:
            self.report.underived = "The function writes to its arguments."
        if not (took_derivatives or self.report.underived or isinstance(expected, Exception)):
            ordered = nests.in_order_of(outcome, expected)
            oracle.verify_slopes(self.fn, call, ordered, self.compiled._options, self.report)
        return expected

    def _nudged(self, call: Call) -> list[Any]:
        def nudge(x: Any) -> Any:
            if not slopes.is_float(x):
                return x
            return slopes.like(x, x + np.spacing(x) * random.integers(-4, 5, np.shape(x)))

        random, found = np.random.default_rng(0), []
        budget = paths.budget_near(functools.partial(self._plain, call))
        for _ in range(NUDGES):
            run = functools.partial(self._plain, nests.map_leaves(nudge, call))
            with contextlib.suppress(TimeoutError):
                found.append(paths.Watch(budget).run(run))
        return [x for x in found if not isinstance(x, Exception)]


class _Batch(_Whole):
    def __init__(self, compiled: Compiled, call: Call) -> None:
        super().__init__(compiled, call)
        layer, self.axes = self.fn, compiled._axes(*call)
        self.fn, self.masked = layer.__wrapped__, layer._options.masked
        self.out_axes = layer._settings["out_axes"]
        self.mapped = batches.mapped_leaves(self.axes, call)
        self.select = functools.partial(plain.select, self.axes, call)
        sizes = {plain.count_of(axis, x) for axis, x in self.mapped}
        if len(sizes) != 1 or (size := sizes.pop()) is None:
            compiled(*call[0], **call[1])  # To say what is wrong.
            raise TypeError("check needs NumPy arrays to map over")
        self.report.total = size

    def check(self) -> None:
        """After a difference, look for an earlier one among the examples that were passed over."""
        total, found = self.report.total, None
        chosen = sorted({*_sample(0, total, SAMPLE), *self._extremes()})
        while chosen:
            try:
                self._compare(list(self._outcomes(chosen)), all_of_them=len(chosen) == total)
                break
            except Difference as difference:
                found, stop = difference, difference.example or 0
            agreed = [k for k in chosen if k < stop]
            if stop <= SEARCH:
                chosen = sorted({*range(stop)} - {*agreed})
            else:
                chosen = _sample(agreed[-1] + 1 if agreed else chosen[0], stop, SAMPLE)
        if found:
            raise found

    def runs(self) -> tuple[Call, Callable[[], Any], Callable[[], Any]]:
        call = self.select(chosen := _sample(0, self.report.total, SAMPLE))
        return (
            call,
            lambda: self._run(self.select(chosen)),
            lambda: oracle.outcome(
                self.compiled, plain.spared(self.compiled, call, self.inplace), None, self.inplace
            ),
        )

    def _extremes(self) -> Iterator[int]:
        """The examples that hold an argument's least and greatest numbers, or its first NaN."""
        for axis, x in self.mapped:
            if isinstance(x, np.ndarray) and 0 < x.size <= SCANNED and x.dtype.kind in "biuf":
                for position in (x.argmin(), x.argmax()):
                    yield int(np.unravel_index(position, x.shape)[axis])

    def _outcomes(self, chosen: list[int]) -> Iterator[tuple[int, Call, Any]]:
        """Run as one batch, which is cut at each example that raises."""
        shared = batches.per_leaf(
            self.axes, self.call, lambda axis, x: x if axis is None else None, "in_axes"
        )
        written = nests.leaves(plain.state(self.compiled, shared, self.inplace))
        if len(chosen) > 1 and any(isinstance(x, np.ndarray) for x in written):
            for example in chosen:  # Only then can each one's share of a tally be told.
                yield from self._outcomes([example])
            return
        while chosen:
            outcome, after = self._run(self.select(chosen))
            if not isinstance(outcome, Exception):
                for k, example in enumerate(chosen):
                    found = self._with_state(
                        self._result(outcome, k), plain.select(self.axes, after, k)
                    )
                    yield example, self.select(example), found
                return
            k = vars(outcome)["example"] or 0
            yield from self._outcomes(chosen[:k])
            yield chosen[k], self.select(chosen[k]), outcome
            chosen = chosen[k + 1 :]

    def _result(self, results: Any, k: int) -> Any:
        if self.masked:
            results, ok = results
            has_failed = k in ok if isinstance(ok, dict) else not ok[k]
            if has_failed:
                return values.Masked()
        return None if results is None else plain.select(self.out_axes, results, k)


def _sample(start: int, stop: int, size: int) -> list[int]:
    """The first few, the last, and others at random."""
    if stop - start <= size:
        return list(range(start, stop))
    head = range(start, start + size // 8)
    random = np.random.default_rng(0).choice(stop - 1 - head.stop, size - len(head) - 1, False)
    return [*head, *sorted(head.stop + int(k) for k in random), stop - 1]

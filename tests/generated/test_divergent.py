"""Generated programs keep their bits on batches so large and uneven that gangs stop and regroup."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import passes
from loopwise.transforms.compact import ordering, placement
from tests.generated import comparison
from tests.generated.divergent import generate
from tests.oracle import leaves

COUNT = ordering.LEAST_EXAMPLES + 37
SAMPLE = 100
"""So many examples also run as plain Python."""


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """Stop wherever that is possible, at the first idle lane, and always sort by trips."""
    monkeypatch.setattr(placement._Planner, "moving", lambda self, live: 0)
    monkeypatch.setattr(placement, "INNER_TRIPS", 0)
    monkeypatch.setattr(placement, "SLOWDOWN", (np.inf, 0))
    monkeypatch.setattr(ordering, "POOR_USE", 2)


def outputs(program, wrap, **options):
    mapped = lw.vmap(wrap(program.load()), strategy="lanes", **options)
    return leaves(mapped(*program.arguments(COUNT)))


def same_without(transform, program, wrap, **options):
    """The outputs. The pass `transform` must change the code, and none of their bits."""
    original, changed = getattr(passes, transform), []

    def spy(code, *settings):
        changed.append((result := original(code, *settings)) is not code)
        return result

    def skip(code, *settings):
        changed.append(None)
        return code

    found = []
    for substitute, threads in ((spy, 3), (skip, 1)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(passes, transform, substitute)
            found.append(outputs(program, wrap, threads=threads, **options))
    assert True in changed and None in changed
    for actual, expected in zip(*found, strict=True):
        np.testing.assert_array_equal(actual, expected, program.source)
    return found[0]


@pytest.mark.parametrize("seed", [1, 2])
def test_compaction_keeps_results_and_masks(seed):
    program = generate(seed, fails=True)
    *results, ok = same_without("compact", program, lambda fn: fn, errors="mask")
    fn, args = program.load(), program.arguments(COUNT)
    for k in [*range(SAMPLE), *np.flatnonzero(~ok)[:SAMPLE]]:
        row = comparison.outcome(fn, [a[k] for a in args])
        assert ok[k] != comparison.failed(row)
        if ok[k]:
            comparison.assert_rows([x[k : k + 1] for x in results], [row], rtol=0)


def test_ordering_keeps_gradients():
    def gradient(fn):
        return lw.jacobian(lambda x, v, h: fn(x, v, h)[0], (0, 1), mode="reverse")

    same_without("order_by_trips", generate(5), gradient)

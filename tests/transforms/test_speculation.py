"""Derivatives of loops over long arrays, which are first tried without their tests for zeros."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import pipeline
from tests.oracle import assert_close

GRIDS = np.outer(np.linspace(0.8, 1.23, 19), np.linspace(0.5, 2, 40))
RATES = np.linspace(0.1, 0.4, 19)


def tree(grid, rate):
    prices = grid**rate
    values = np.maximum(1.1 - prices, 0)
    for _ in range(30):
        prices = prices[:-1] * 1.01
        values = np.maximum(rate * values[1:] + (0.99 - rate) * values[:-1], 1.1 - prices)
    return values[0]


def diffusion(grid, rate):
    u = np.outer(grid[:9], np.sin(grid[-8:]))
    for _ in range(20):
        u[1:-1, 1:-1] += rate * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * u[1:-1, 1:-1]) * u[:-2, 2:] / 9
    return (u * u).sum()


def discarding(grid, rate):
    """Where the grid is below 1, a root is NaN, and is thrown away."""
    u = grid
    for _ in range(20):
        u = u + rate * np.where(u > 1, np.sqrt(u - 1), 0) / 50
    return u.sum()


def along_ones(gradients):
    return np.array([gradients[0].sum(axis=1), gradients[1]])


def slopes(fn, *args, **options):
    return along_ones(lw.vmap(lw.grad(fn, (0, 1)), **options)(*args))


def differences(fn, h=1e-7):
    with np.errstate(invalid="ignore"):
        rows = [
            (fn(x + h, y) - fn(x - h, y), fn(x, y + h) - fn(x, y - h))
            for x, y in zip(GRIDS, RATES, strict=True)
        ]
    return np.array(rows).T / (2 * h)


@pytest.mark.parametrize("fn", [tree, diffusion, discarding])
@pytest.mark.parametrize("strategy", ["lanes", "threads", "batch"])
def test_slopes_are_right(fn, strategy):
    assert_close(slopes(fn, GRIDS, RATES, strategy=strategy), differences(fn), 1e-5)


@pytest.mark.parametrize("fn", [tree, diffusion, discarding])
@pytest.mark.parametrize("odd", [np.nan, np.inf, 0.0])
def test_an_odd_example_changes_no_bit_of_the_others(fn, odd):
    rates = RATES.copy()
    rates[5] = odd
    usual, beside = (
        np.delete(slopes(fn, GRIDS, x, strategy="lanes"), 5, 1) for x in (RATES, rates)
    )
    assert usual.tobytes() == beside.tobytes()


def test_a_mask_does_not_hide_the_need_for_the_tests():
    def checked(grid, rate):
        if rate > 0.39:
            raise ValueError
        return discarding(grid, rate)

    found, succeeded = lw.vmap(lw.grad(checked, (0, 1)), errors="mask")(GRIDS, RATES)
    assert np.flatnonzero(~succeeded).tolist() == [18]
    assert_close(along_ones(found)[:, :18], differences(discarding)[:, :18], 1e-5)


def test_the_tests_are_compiled_only_when_they_are_needed(monkeypatch):
    compiled, compile = [], pipeline.to_machine_code
    monkeypatch.setattr(pipeline, "to_machine_code", lambda *x: compiled.append(1) or compile(*x))
    mapped = lw.vmap(lw.grad(lambda x, y: discarding(x, y) * 3, (0, 1)))
    for grids, count in (GRIDS + 1, 1), (GRIDS, 2), (GRIDS, 2):
        assert np.isfinite(mapped(grids, RATES)[0]).all()
        assert len(compiled) == count

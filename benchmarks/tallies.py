"""Photons that add to one histogram, beside Numba; and `vectorize` beside nested `vmap`."""

import math

import numpy as np

import loopwise as lw
from benchmarks.timing import best_seconds, table

BINS = 64
PHOTONS = 2**20
SIDE = 2000


def transport(absorbed):
    """One photon in a half-space that scatters alike in all directions, with Russian roulette."""
    depth, cosine, weight = 0.0, 1.0, 1.0
    while True:
        depth -= cosine * math.log(1 - np.random.random()) / 10
        if depth < 0:
            return
        absorbed[min(int(depth * 20), BINS - 1)] += 0.1 * weight
        weight *= 0.9
        if weight < 0.01:
            if np.random.random() > 0.1:
                return
            weight *= 10
        cosine = 2 * np.random.random() - 1


def with_loopwise(count):
    absorbed = np.zeros(BINS)
    lw.pfor(lambda _: transport(absorbed), count, randomness="different")
    return absorbed


def with_numba():
    """A histogram for each share of the photons, which is faster than a reduction over `prange`."""
    import numba

    one = numba.njit(transport)

    @numba.njit(parallel=True)
    def run(count, shares):
        absorbed = np.zeros((shares, 2 * BINS))  # Apart, so that threads share no cache line.
        for share in numba.prange(shares):
            for _ in range(share, count, shares):
                one(absorbed[share])
        return absorbed.sum(0)[:BINS]

    return lambda count: run(count, numba.get_num_threads())


def shade(a, b):
    return a * b + math.sqrt(a) if a > b else math.exp(a - b)


def section(suite):
    yield "Tallies and broadcasting"
    yield "Milliseconds for the best warm call."
    budget, rows = suite.bench.budget, []
    count, side = round(PHOTONS * suite.scale), round(SIDE * suite.scale**0.5)
    if "numba" in suite.contenders:
        forms = with_loopwise, with_numba()
        np.testing.assert_allclose(*(form(count).sum() for form in forms), 10 / count**0.5)
        ours, theirs = (1e3 * best_seconds(lambda form=form: form(count), budget) for form in forms)
        rows.append([f"{count:,} photons", ours, "Numba with `prange`", theirs, theirs / ours])

    x, y = np.random.default_rng(0).random((side, side)), np.linspace(0, 1, side)
    forms = lw.vectorize(shade), lw.vmap(lw.vmap(shade), (0, None))
    np.testing.assert_array_equal(*(form(x, y) for form in forms))
    ours, theirs = (1e3 * best_seconds(lambda form=form: form(x, y), budget) for form in forms)
    rows.append(
        [f"`vectorize` over {side:,} by {side:,}", ours, "Nested `vmap`", theirs, theirs / ours]
    )
    yield table(["Workload", "loopwise", "Beside", "Its time", "Against it"], rows)

"""Array functions beside the plain loop over NumPy's own kernels, at three sizes of example.

A figure is the plain loop's CPU time over that of `vmap`, on one thread each. Only `vmap` has to
stack its results. A gradient is set beside one written by hand.
"""

import argparse
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import loopwise as lw
from benchmarks.array_functions import MATRICES, ROWS, Gradient
from benchmarks.timing import table

SIZES = "small", "medium", "large"
ROW_BATCHES = (256, 30), (64, 1000), (3, 100_000)
MATRIX_BATCHES = (128, 8, 8), (16, 48, 48), (3, 200, 200)
LEAST = 0.8
TOLERANCE = 1e-6


def cpu_seconds(call, budget=0.05):
    """The best of five calls, or of fewer if they are slow."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def plain_loop(fn, examples):
    """A column for each result: an array, or a list if lengths differ."""
    found = [fn(x) for x in examples]
    columns = zip(*found, strict=True) if isinstance(found[0], tuple) else [found]
    return [*map(stacked, columns)]


def stacked(results):
    try:
        return np.array(results)
    except ValueError:
        return results


def require_agreement(found, columns):
    for got, wanted in zip(found if isinstance(found, tuple) else [found], columns, strict=True):
        got, wanted = (np.hstack([np.ravel(x) for x in column]) for column in (got, wanted))
        np.testing.assert_allclose(got, wanted, TOLERANCE, TOLERANCE * np.abs(wanted).max())


def ratio(case, shape):
    examples = np.random.default_rng(0).random(shape)
    fn, plain = (lw.grad(case.of), case.by_hand) if isinstance(case, Gradient) else (case, case)
    mapped = lw.vmap(fn, threads=1)
    require_agreement(mapped(examples), plain_loop(plain, examples))
    return cpu_seconds(lambda: [*map(plain, examples)]) / cpu_seconds(lambda: mapped(examples))


def main(arguments=None):
    cases = {name: (case, ROW_BATCHES) for name, case in ROWS.items()}
    cases |= {name: (case, MATRIX_BATCHES) for name, case in MATRICES.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help="by default, all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    flags = parser.parse_args(arguments)
    if unknown := [name for name in flags.names if name not in cases]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(cases)}")

    rows = []
    with threadpool_limits(1):
        for name in flags.names or cases:
            case, batches = cases[name]
            rows.append([name, *(ratio(case, batches[SIZES.index(x)]) for x in flags.sizes)])
            print(name, *(f"{x:.2f}" for x in rows[-1][1:]), file=sys.stderr, flush=True)
    figures = [x for row in rows for x in row[1:]]
    print("Rows have 30, 1,000 and 100,000 elements. Matrices have 8, 48 and 200 rows.\n")
    print(table(["Function", *map(str.capitalize, flags.sizes)], rows))
    print(f"\n{sum(x < LEAST for x in figures)} of {len(figures)} are below {LEAST}.")


if __name__ == "__main__":
    main()

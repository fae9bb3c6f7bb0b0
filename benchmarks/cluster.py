"""One long job on two local threads, two one-thread Dask workers, and a pool of two processes."""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import loopwise as lw
from benchmarks.programs import van_der_pol
from benchmarks.timing import table, timed
from benchmarks.workers import two_workers

TARGET = 1.2


def arguments(count):
    rng = np.random.default_rng(0)
    return rng.uniform(1, 100, count), rng.uniform(-2, 2, count)


def count_for(seconds, run):
    """How many examples keep `run` busy for a little longer than `seconds`."""
    count = 256
    while (spent := timed(functools.partial(run, *arguments(count)))[1]) < seconds / 10:
        count *= 2
    return int(1.2 * count * seconds / spent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="the length of the local run")
    seconds = parser.parse_args().seconds
    with (
        two_workers() as client,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
    ):
        local = lw.vmap(van_der_pol, threads=2)
        ways = {
            "two local threads": local,
            "two Dask workers": lw.vmap(van_der_pol, executor=client),
            "two processes": lw.vmap(van_der_pol, executor=pool),
        }
        firsts = [timed(functools.partial(run, *arguments(1024)))[1] for run in ways.values()]
        args = arguments(count_for(seconds, local))
        results, times = zip(
            *(timed(functools.partial(run, *args)) for run in ways.values()), strict=True
        )
    plain = [van_der_pol(*example) for example in zip(*(x[-8:] for x in args), strict=True)]
    np.testing.assert_array_equal(results[0][-8:], plain)
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
    print(f"van_der_pol, {len(args[0]):,} examples; the target for Dask is {TARGET} times local\n")
    rows = zip(ways, firsts, times, (spent / times[0] for spent in times), strict=True)
    print(table(("", "first small call, s", "job, s", "times local"), rows))


if __name__ == "__main__":
    main()

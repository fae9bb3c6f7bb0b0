"""What lane compaction gains where trip counts differ, and what it costs where they do not.

No option turns it off, so this replaces its two passes. The two forms take turns, on one thread.
"""

import math
from unittest import mock

import numpy as np

import loopwise as lw
from benchmarks.timing import table, timed
from benchmarks.workloads import TEN
from loopwise import frontend
from loopwise.driver import passes, pipeline
from loopwise.driver.options import Options

ALIKE = {"kepler": (1, 0.5), "mandelbrot": (-0.1, 0.1), "van_der_pol": (5, 1)}
"""Arguments near which all examples take about as many trips."""
SECONDS = 4
ONE_THREAD = Options(threads=1)


def compiled(program, args):
    """A call that has code of its own, and the least lane use of its loops."""
    mapped = lw.vmap(program)
    translation = frontend.translate(mapped, args, {}, frontend.History())
    run = pipeline.build(translation.function, translation.strided, ONE_THREAD)
    use = min(loop.lane_use for loop in lw.explain(mapped, *args).loops)
    return lambda: run(translation.arguments, ONE_THREAD)[0], f"{use:.0%}"


def compare(program, args):
    with mock.patch.multiple(passes, compact=lambda body, *_: body, order_by_trips=lambda f: f):
        masked, use_before = compiled(program, args)
    packed, use = compiled(program, args)
    np.testing.assert_array_equal(packed(), masked())
    best, spent = [math.inf] * 2, 0.0
    while spent < SECONDS:
        times = [timed(call)[1] for call in (masked, packed)]
        best, spent = list(map(min, best, times)), spent + sum(times)
    return use_before, use, 1e3 * best[0], 1e3 * best[1], best[0] / best[1]


def main():
    rng, rows = np.random.default_rng(0), []
    cases = [(name, TEN[name], TEN[name].program) for name in ALIKE]
    stiff = TEN["van_der_pol"]
    cases.append(("van_der_pol, reverse mode", stiff, lw.jacobian(stiff.program, mode="reverse")))
    for title, workload, program in cases:
        usual = workload.scaled(1 / 4).arguments()
        alike = tuple(x + rng.uniform(0, 0.01, len(usual[0])) for x in ALIKE[workload.name])
        rows += [
            [title, *compare(program, usual)],
            ["... examples alike", *compare(program, alike)],
        ]
    header = "Lane use, masks", "Compacted", "Masks, ms", "Compacted, ms", "Speed-up"
    print(table(["Workload", *header], rows))


if __name__ == "__main__":
    main()

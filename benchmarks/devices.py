"""A graph's loop of two equally heavy stages, on one Dask worker of one thread and on two.

Each stage has a state of its own, and the second also takes the result of the first. A loop of
scalars then shows what a token costs. Results must have the bits of a run in this process.
"""

import argparse
import functools

import numpy as np

import loopwise as lw
from benchmarks.timing import table, timed
from benchmarks.workers import two_workers

TARGET = 1.5
LAYERS = 4


def stage(x, weights):
    for _ in range(LAYERS):
        x = np.tanh(x @ weights)
    return x


def pipeline(first, second, size):
    graph, rng = lw.graph.Graph(), np.random.default_rng(0)
    trips = graph.placeholder(np.int64, name="trips")
    u, v, start = (graph.constant(rng.normal(0, 1.5 / size**0.5, (size, size))) for _ in range(3))

    def body(i, x, y):
        with graph.device(first):
            x = stage(x, u)
        with graph.device(second):
            y = stage(x + y, v)
        return i + 1, x, y

    return graph, np.sum(graph.while_loop(lambda i, *_: i < trips, body, [0, start, start])[2])


def relay(first, second):
    """A number that goes there and back in each trip, so that nothing can overlap."""
    graph = lw.graph.Graph()
    trips = graph.placeholder(np.int64, name="trips")

    def body(i, x):
        with graph.device(first):
            x = x + 1.0
        with graph.device(second):
            x = x * 0.5
        return i + 1, x

    return graph, graph.while_loop(lambda i, x: i < trips, body, [0, 0.0])[1]


def seconds(client, graph, result, trips, repeats):
    """Of the best whole call, with the sending of the graph."""
    run = functools.partial(graph.run, result)
    np.testing.assert_equal(run({"trips": 3}, executor=client), run({"trips": 3}, "dataflow"))
    return min(timed(lambda: run({"trips": trips}, executor=client))[1] for _ in range(repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=100)
    parser.add_argument("--size", type=int, default=512, help="of the square matrices")
    parser.add_argument("--repeats", type=int, default=2)
    flags = parser.parse_args()
    with two_workers() as client:
        a, b = client.nthreads()
        loops = [
            ("Two heavy stages", functools.partial(pipeline, size=flags.size), flags.trips),
            ("A scalar, there and back", relay, 10 * flags.trips),
        ]
        rows = []
        for name, build, trips in loops:
            one, two = (seconds(client, *build(a, x), trips, flags.repeats) for x in (a, b))
            rows.append(
                (f"{name}, {trips:,} trips", one / trips * 1e3, two / trips * 1e3, one / two)
            )
    print(f"The target for the heavy stages is {TARGET} times as fast.\n")
    print(table(("Loop", "one worker, ms a trip", "two workers", "times as fast"), rows))


if __name__ == "__main__":
    main()

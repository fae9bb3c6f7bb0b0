"""The cost of reverse mode: time against the value's, and memory for large batches and long loops.

Memory is the growth of the peak resident set during one call, after compilation, in a fresh
process. It is read from /proc, so that part needs Linux.
"""

import argparse
import multiprocessing
import re
import runpy
import statistics
import time
from pathlib import Path

import numpy as np

import loopwise as lw

MEGABYTE = 1e6


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def best_seconds(function, *args):
    function(*args)
    return min(seconds(function, *args) for _ in range(5))


def time_ratio(case, budget):
    """Gradient time over value time, on a batch whose values take about `budget` seconds."""
    fn, args = case["fn"], case["args"]
    value, gradient = lw.vmap(fn), lw.vmap(lw.jacobian(fn, mode="reverse"))

    def batch(count):
        picks = np.random.default_rng(0).integers(len(args[0]), size=count)
        return [a[picks] for a in args]

    most = int(200 * MEGABYTE / sum(a[0].nbytes for a in args))
    count = min(max(int(8192 * budget / best_seconds(value, *batch(8192))), 8192), most)
    examples = batch(count)
    plain, derived = (best_seconds(f, *examples) / count for f in (value, gradient))
    print(f"{fn.__name__:32}{plain * 1e9:10.1f}{derived * 1e9:13.1f}{derived / plain:8.2f}")
    return derived / plain


def resident(field):
    kibibytes = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024


def peak_and_seconds(function, *args):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = resident("VmRSS")
    elapsed = seconds(function, *args)
    return resident("VmHWM") - before, elapsed


def kepler(mean, eccentricity):
    anomaly, step = np.pi, 1.0
    while abs(step) > 1e-12:
        error = anomaly - eccentricity * np.sin(anomaly) - mean
        step = error / (1 - eccentricity * np.cos(anomaly))
        anomaly -= step
    return anomaly


def total(orbit, times):
    def squared_anomaly(t):
        return kepler(orbit[0] * t + orbit[1], orbit[2]) ** 2

    return np.sum(lw.vmap(squared_anomaly)(times))


def sum_over_examples(count, argnum):
    """Only the gradient that is returned is taken off. Any stack of values counts as extra."""
    args = np.array([2.0, 0.5, 0.6]), np.random.default_rng(0).uniform(0, 2, count)
    gradient = lw.jacobian(total, argnum, mode="reverse")
    gradient(args[0], args[1][:10_000])
    peak, elapsed = peak_and_seconds(gradient, *args)
    return peak - args[argnum].nbytes, elapsed


def pendulum(start, trips):
    angle, speed, stiffness = start
    for _ in range(trips):
        speed -= 1e-6 * stiffness * (angle - angle * angle * angle / 6)
        angle += 1e-6 * speed
    return angle


def long_loop(trips, checkpoints):
    gradient, start = lw.grad(pendulum, checkpoints=checkpoints), np.array([0.5, 0.0, 1.0])
    gradient(start, 10)
    return peak_and_seconds(gradient, start, trips)


def report_memory(title, measure, *args):
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        extra, elapsed = fresh.apply(measure, args)
    print(f"{title:56}{extra / MEGABYTE:8.1f} MB extra{elapsed:8.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acceptance", type=Path, help="the folder that holds cases/programs.py")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    if not (programs := options.acceptance / "cases" / "programs.py").is_file():
        parser.error(f"there is no {programs}")

    print(f"{'per example':32}{'value ns':>10}{'gradient ns':>13}{'ratio':>8}")
    cases = [case for case in runpy.run_path(str(programs))["CASES"] if case["grad"]]
    ratios = [time_ratio(case, 0.05 * options.scale) for case in cases]
    print(f"median of {len(ratios)} ratios: {statistics.median(ratios):.2f}\n")

    count, trips = int(1e7 * options.scale), int(1e8 * options.scale)
    report_memory(f"sum of {count:,} examples, shared parameters", sum_over_examples, count, 0)
    report_memory(f"sum of {count:,} examples, per-example parameters", sum_over_examples, count, 1)
    report_memory(f"loop of {trips:,} trips, 1,000 checkpoints", long_loop, trips, 1000)


if __name__ == "__main__":
    main()

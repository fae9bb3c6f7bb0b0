"""How close `strategy="auto"` comes to the better of "lanes" and "batch", and compile times."""

import argparse
import runpy
import statistics
import time
from pathlib import Path

import numpy as np

import loopwise as lw


def seconds(function, args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def measure(functions, args):
    """The first function's first call, and the best time of each over alternating rounds."""
    rounds = [[seconds(function, args) for function in functions]]
    while len(rounds) < 4 or (len(rounds) < 40 and np.sum(rounds[1:]) < 1):
        rounds.append([seconds(function, args) for function in functions])
    return rounds[0][0], np.min(rounds[1:], axis=0)


def cases(folder):
    """The name, the function of one example, `in_axes` and the arguments of each."""
    for case in runpy.run_path(folder / "cases/programs.py")["CASES"]:
        picks = np.random.default_rng(0).integers(len(case["args"][0]), size=8192)
        yield case["fn"].__name__, case["fn"], 0, [a[picks] for a in case["args"]]
    workloads = runpy.run_path(folder / "speed/workloads.py")
    functions = {
        **{
            name: workloads[name]
            for name in ("kepler", "mandelbrot", "van_der_pol", "kalman", "lstm")
        },
        "kepler_grad": lw.grad(workloads["kepler"], argnums=(0, 1)),
        "per_example_grad": lw.grad(workloads["mlp_loss"]),
        "batch_jacobian": lw.jacobian(workloads["deep_net"]),
    }
    for name, function in functions.items():
        yield (
            name,
            function,
            (None, 0) if name == "per_example_grad" else 0,
            workloads["INPUTS"][name](),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acceptance", type=Path, help="the folder of the acceptance programs")
    print(
        f"{'':24}{'lanes ms':>10}{'batch ms':>10}{'auto ms':>10}{'auto/best':>10}{'compile s':>10}"
    )
    ratios, compiles = [], []
    for name, function, in_axes, args in cases(parser.parse_args().acceptance):
        mapped = [lw.vmap(function, in_axes, strategy=x) for x in ("auto", "lanes", "batch")]
        first, (auto, lanes, batch) = measure(mapped, args)
        ratios.append(auto / min(lanes, batch))
        compiles.append(first - auto)
        figures = lanes * 1e3, batch * 1e3, auto * 1e3, ratios[-1], compiles[-1]
        print(f"{name:24}" + "".join(f"{figure:10.2f}" for figure in figures))
    print(f"worst auto/best: {max(ratios):.2f}")
    print(f"compile time: median {statistics.median(compiles):.2f} s, most {max(compiles):.2f} s")


if __name__ == "__main__":
    main()

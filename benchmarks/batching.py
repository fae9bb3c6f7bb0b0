"""Large examples: `vmap` against `for_loop`, NumPy batched by hand, JAX and `tf.vectorized_map`.

Each cell is the best of several calls in a fresh process, in milliseconds, and counts only if its
result agrees with loopwise's. A dash marks a peer that is not installed or has no form of the case.
"""

import argparse
import importlib
import importlib.util
import multiprocessing
import os
import sys
import time

import numpy as np
from batching_cases import INPUTS

# The package that a contender needs, its module, and the function there that prepares a call.
CONTENDERS = {
    "loopwise": ("loopwise", "batching_cases", "with_vmap"),
    "for_loop": ("loopwise", "batching_cases", "with_for_loop"),
    "numpy": ("numpy", "batching_cases", "with_numpy"),
    "jax": ("jax", "batching_jax", "with_jax"),
    "tensorflow": ("tensorflow", "batching_tensorflow", "with_tensorflow"),
}
BUDGET_SECONDS = 0.4
TOLERANCE = 1e-3


def measure(case, contender, calls):
    """The result's arrays and the best time in seconds, or None if there is nothing to run."""
    package, module, prepare = CONTENDERS[contender]
    if importlib.util.find_spec(package) is None:
        return None
    call = getattr(importlib.import_module(module), prepare)(case, INPUTS[case]())
    if call is None:
        return None
    result, times = call(), []
    while len(times) < calls or sum(times) < BUDGET_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    arrays = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(array) for array in arrays], min(times)


def agree(arrays, expected):
    return len(arrays) == len(expected) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and abs(a - b).max() <= TOLERANCE * abs(b).max()
        for a, b in zip(arrays, expected, strict=True)
    )


def compare(case, contenders, calls, timeout):
    """Milliseconds by contender, or a word that says why there are none."""
    cells, expected = {}, None
    for contender in contenders:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            try:
                measured = fresh.apply_async(measure, (case, contender, calls)).get(timeout)
            except multiprocessing.TimeoutError:
                cells[contender] = "timed out"
                continue
            except Exception as error:
                print(f"{case}, {contender}: {type(error).__name__}: {error}", file=sys.stderr)
                cells[contender] = "failed"
                continue
        if measured is None:
            cells[contender] = "-"
            continue
        arrays, seconds = measured
        expected = expected or arrays
        cells[contender] = 1e3 * seconds if agree(arrays, expected) else "differs"
    return cells


def print_row(title, cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {title:12} | " + " | ".join(f"{text:>14}" for text in texts) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=CONTENDERS,
        default=list(CONTENDERS),
        help="loopwise always runs, as the reference",
    )
    parser.add_argument("--calls", type=int, default=5, help="the fewest timed calls in a cell")
    parser.add_argument("--timeout", type=float, default=60, help="seconds allowed for a cell")
    options = parser.parse_args()
    contenders = list(dict.fromkeys(["loopwise", *options.contenders]))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    print_row("ms", [*contenders, "loopwise/numpy"])
    print_row("---", ["---:"] * (len(contenders) + 1))
    complete = True
    for case in options.cases:
        cells = compare(case, contenders, options.calls, options.timeout)
        ours, by_hand = cells["loopwise"], cells.get("numpy")
        ratio = ours / by_hand if isinstance(ours, float) and isinstance(by_hand, float) else "-"
        print_row(case, [*cells.values(), ratio])
        complete &= all(isinstance(cell, float) or cell == "-" for cell in cells.values())
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())

"""Fit NIST's nonlinear regression problems by Levenberg-Marquardt, from many starts at once.

The folder holds `.dat` files of NIST's Statistical Reference Datasets (StRD), with NIST's names.
The starts are NIST's two, and random multiples of them. Agreement is the number of significant
digits that the worst parameter shares with its certified value, which has 11.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
from numpy import cos, exp, pi, sin

import loopwise as lw

ENOUGH_DIGITS = 6


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def three_decays(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def two_peaks(b, x):
    peaks = sum(b[k] * exp(-(((x - b[k + 1]) / b[k + 2]) ** 2)) for k in (2, 5))
    return b[0] * exp(-b[1] * x) + peaks


def cubic_ratio(b, x):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def three_cycles(b, x):
    cycles = (12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": three_cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda b, x: (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])),
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda b, x: b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / pi,
    "Thurber": cubic_ratio,
}


def levenberg_marquardt(residuals, b):
    """Damped Gauss-Newton steps, until none makes the fit better."""
    cost, damping, floor = np.sum(residuals(b) ** 2), 1e-2, 0.1 * np.abs(b)
    for _ in range(10_000):
        units = np.maximum(np.abs(b), floor)
        slopes = lw.jacobian(residuals)(b) * units
        normal, downhill = slopes.T @ slopes, -slopes.T @ residuals(b)
        while True:
            step = np.linalg.solve(normal + damping * np.trace(normal) * np.eye(len(b)), downhill)
            trial = b + units * step
            trial_cost = np.sum(residuals(trial) ** 2)
            if trial_cost < cost:
                break
            damping *= 4
            if damping > 1e6:
                return b
        b, cost, damping = trial, trial_cost, max(damping / 3, 1e-20)
    return b


def agreement(model, starts, certified, y, *predictors):
    """The digits that the fit from each start gets right: none if it meets a singular matrix."""

    def fit(start):
        return levenberg_marquardt(lambda b: model(b, *predictors) - y, start)

    fits, ok = lw.vmap(fit, errors="mask")(starts)
    errors = np.where(ok, np.abs(fits / certified - 1).max(axis=1), 1)
    return np.log10(1 / errors.clip(1e-11, 1))


def read_problem(path):
    """The two starts, the certified parameters, and the columns of the data."""
    header, _, data = path.read_text(encoding="ascii").rpartition("\nData:")
    rows = re.findall(r"^ *b\d+ *= *(\S+) +(\S+) +(\S+)", header, re.MULTILINE)
    if not rows or len(lines := data.strip().splitlines()[1:]) < len(rows):
        raise ValueError("it needs a table of parameters, and observations after 'Data:'")
    *starts, certified = np.array(rows, float).T
    y, *predictors = np.loadtxt(lines).T
    return np.array(starts), certified, np.log(y) if path.stem == "Nelson" else y, *predictors


def read_folder(folder):
    for path in sorted(folder.glob("*.dat")):
        if path.stem not in MODELS:
            print(f"skipped {path.name}: there is no model of that name")
            continue
        try:
            yield path.stem, MODELS[path.stem], *read_problem(path)
        except (OSError, ValueError) as error:
            sys.exit(f"cannot read {path}: {error}")


def synthetic():
    """A problem without noise, whose answer is therefore known."""
    true, x = np.array([200.0, 0.5]), np.linspace(1, 10, 12)
    return "synthetic", saturation, np.array([[1, 1], [100, 0.75]]), true, saturation(true, x), x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: one synthetic problem")
    parser.add_argument("--starts", type=int, default=256, help="default: %(default)s")
    options = parser.parse_args()
    if options.starts < 2:
        parser.error("--starts must be at least 2")
    problems = list(read_folder(options.folder)) if options.folder else [synthetic()]
    if not problems:
        sys.exit(f"found no StRD .dat file in {options.folder}")

    print(f"digits from  start 1  start 2  starts with {ENOUGH_DIGITS} or more")
    reached = 0
    for name, model, given, *problem in problems:
        starts = np.resize(given, (options.starts, given.shape[1]))
        starts[2:] *= np.random.default_rng(0).lognormal(0, 0.2, starts[2:].shape)
        digits = agreement(model, starts, *problem)
        good = np.count_nonzero(digits >= ENOUGH_DIGITS)
        reached += good > 0
        row = f"{name:11}{digits[0]:9.1f}{digits[1]:9.1f}"
        print(f"{row}{good:8} of {len(starts)}", flush=True)
    print(f"{reached} of {len(problems)} problems reach {ENOUGH_DIGITS} digits")


if __name__ == "__main__":
    main()

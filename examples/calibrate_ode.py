"""Calibrate a predator-prey model with SciPy, differentiating through an adaptive ODE solver.

Each site starts from its own populations, so the solver takes different steps at each. The counts
are synthetic: SciPy's own solver makes them from known rates, and noise is added.
"""

import argparse
import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import integrate, optimize

import loopwise as lw

RATES = {"birth": 1.1, "predation": 0.4, "death": 0.8, "conversion": 0.25}
TIMES = np.linspace(0.5, 5, 10)
SITES = 40
NOISE = 0.05
TOLERANCE = 1e-7


def change(state, rates):
    prey, predators = state
    birth, predation, death, conversion = rates
    return state * np.array([birth - predation * predators, conversion * prey - death])


def simulate(rates, state):
    """The populations at `TIMES`, by the Bogacki-Shampine pair with no limit on the steps."""
    path, now, step = np.zeros((len(TIMES), 2)), 0.0, 0.1
    for k in range(len(TIMES)):
        while now < TIMES[k]:
            h = min(step, TIMES[k] - now)
            a = change(state, rates)
            b = change(state + h / 2 * a, rates)
            c = change(state + 3 * h / 4 * b, rates)
            trial = state + h * (2 * a + 3 * b + 4 * c) / 9
            error = h * np.abs(-5 * a + 6 * b + 8 * c - 9 * change(trial, rates)).max() / 72
            if error <= TOLERANCE:
                state, now = trial, now + h
            # The choice of step is part of the solver, not of the model.
            step = lw.stop_gradient(h * min(5.0, 0.9 * (TOLERANCE / (error + 1e-30)) ** (1 / 3)))
        path[k] = state
    return path


def misfit(log_rates, starts, counts):
    paths = lw.vmap(simulate, in_axes=(None, 0))(np.exp(log_rates), starts)
    return np.mean(np.log(paths / counts) ** 2)


def survey():
    rng, rates = np.random.default_rng(0), list(RATES.values())
    starts = rng.uniform(1, 6, (SITES, 2))
    paths = [
        integrate.odeint(lambda state, _: change(state, rates), start, [0, *TIMES])[1:]
        for start in starts
    ]
    return starts, rng.lognormal(np.log(paths), NOISE)


def plot(rates, starts, counts, path):
    """The counts at the first three sites, and the fitted model there."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for site, axes in enumerate(panels):
        model = np.vstack([starts[site], simulate(rates, starts[site])])
        for k, species in enumerate(["prey", "predators"]):
            axes.plot([0, *TIMES], model[:, k], f"C{k}", label=f"{species}, fitted")
            axes.plot(TIMES, counts[site, :, k], f"C{k}o", label=f"{species}, counted")
        axes.set(title=f"Site {site + 1}", xlabel="Time")
    panels[0].set_ylabel("Population")
    figure.legend(handles=panels[0].lines, loc="outside right center")
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {path}: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the fit, in a .png or .svg file")
    options = parser.parse_args()

    starts, counts = survey()
    fit = optimize.minimize(
        lw.value_and_grad(misfit),
        np.log(np.full(len(RATES), 0.5)),
        args=(starts, counts),
        jac=True,
        method="L-BFGS-B",
    )
    if not fit.success:
        sys.exit(f"the fit failed: {fit.message}")
    print(f"{fit.nfev} gradients, each through {SITES} adaptive solutions")
    print(f"scatter about the model: {np.sqrt(fit.fun):.3f} (the noise was {NOISE})")
    for (name, true), fitted in zip(RATES.items(), np.exp(fit.x), strict=True):
        print(f"{name:11} fitted {fitted:.3f}, true {true:.3f}")
    if options.plot:
        plot(np.exp(fit.x), starts, counts, options.plot)


if __name__ == "__main__":
    main()

"""Solve Kepler's equation for every body of a catalogue at thousands of epochs.

The catalogue is a CSV file with the columns `name`, `period` (in days) and `eccentricity`, such as
the Open Exoplanet Catalogue's table. Every body passes its periastron on day 0.
"""

import argparse
import csv
import sys
import time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import loopwise as lw

COLUMNS = ["name", "period", "eccentricity"]
SOLAR_SYSTEM = [
    ("Mercury", 87.969, 0.2056),
    ("Venus", 224.70, 0.0068),
    ("Earth", 365.26, 0.0167),
    ("Mars", 686.98, 0.0934),
    ("Jupiter", 4332.6, 0.0489),
    ("Saturn", 10759.0, 0.0565),
    ("Uranus", 30689.0, 0.0472),
    ("Neptune", 60190.0, 0.0087),
    ("Pluto", 90560.0, 0.2488),
    ("Ceres", 1680.0, 0.0785),
    ("1566 Icarus", 408.8, 0.827),
    ("2P/Encke", 1204.0, 0.848),
    ("1P/Halley", 27500.0, 0.967),
]
DAYS = 36525.0
SAMPLE = 5000
TOLERANCE = 1e-9


def eccentric_anomaly(period, eccentricity, day):
    """Newton's method on `anomaly - eccentricity * sin(anomaly) = mean`. This is plain Python."""
    turns = day / period
    mean = 2 * np.pi * (turns - np.floor(turns))
    anomaly, error = np.pi, np.pi - mean
    while abs(error) > 1e-13:
        anomaly -= error / (1 - eccentricity * np.cos(anomaly))
        error = anomaly - eccentricity * np.sin(anomaly) - mean
    return anomaly


over_days = lw.vmap(eccentric_anomaly, in_axes=(None, None, 0))
over_bodies_and_days = lw.vmap(over_days, in_axes=(0, 0, None))


def read_catalogue(path):
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            table = pd.read_csv(
                file, sep=None, engine="python", dtype=str, skipinitialspace=True, index_col=False
            )
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror or error}")
    except (ValueError, csv.Error) as error:
        sys.exit(f"cannot read {path} as a CSV file in UTF-8: {str(error).strip()}")
    table.columns = table.columns.str.strip().str.lower()
    for column in COLUMNS:
        if (count := list(table.columns).count(column)) != 1:
            sys.exit(
                f"{path} has {count or 'no'} columns called {column!r}. "
                f"Its first line must name {', '.join(COLUMNS)}."
            )
    return table.dropna(how="all")[COLUMNS]


def usable_orbits(table):
    """The periods and eccentricities of closed orbits. Reports the other rows, each once."""
    period, eccentricity = (pd.to_numeric(table[c], errors="coerce") for c in COLUMNS[1:])
    faults = {
        "no eccentricity": table["eccentricity"].isna(),
        "an eccentricity that is not a number": eccentricity.isna(),
        "an eccentricity outside [0, 1)": ~eccentricity.between(0, 1, inclusive="left"),
        "no period": table["period"].isna(),
        "a period that is not a number": period.isna(),
        "a period that is not positive and finite": ~period.between(0, np.inf, inclusive="neither"),
    }
    usable = pd.Series(True, table.index)
    for reason, faulty in faults.items():
        if names := table["name"][usable & faulty].fillna("(unnamed)").tolist():
            shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
            print(f"skipped {len(names):,} with {reason}: {shown}")
        usable &= ~faulty
    return period[usable].to_numpy(float), eccentricity[usable].to_numpy(float)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def plain_loop(periods, eccentricities, days):
    return [eccentric_anomaly(*row) for row in zip(periods, eccentricities, days, strict=True)]


def plot(eccentricities, path):
    """Orbits from the roundest to the most eccentric, each with its body at equal steps of time."""
    shown = np.unique(np.quantile(eccentricities, [0, 0.75, 0.85, 1], method="nearest"))
    anomalies = over_bodies_and_days(np.ones(len(shown)), shown, np.linspace(0, 1, 49))
    figure = Figure(figsize=(8.5, 5), layout="compressed")
    axes, turn = figure.subplots(), np.linspace(0, 2 * np.pi, 200)
    for e, steps in zip(shown, anomalies, strict=True):
        (line,) = axes.plot(np.cos(turn) - e, np.sqrt(1 - e * e) * np.sin(turn), linewidth=0.6)
        x, y = np.cos(steps) - e, np.sqrt(1 - e * e) * np.sin(steps)
        axes.plot(x, y, ".", color=line.get_color(), label=f"{e:.3f}")
    axes.plot(0, 0, "k*")
    axes.set(aspect="equal", xlabel="Semi-major axes", title="Positions at equal steps of time")
    figure.legend(title="Eccentricity", loc="outside right center")
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {path}: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", nargs="?", help="default: some bodies of the solar system")
    parser.add_argument("--epochs", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw some orbits, in a .png or .svg file")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")

    if options.catalogue is None:
        table = pd.DataFrame(SOLAR_SYSTEM, columns=COLUMNS)
    else:
        table = read_catalogue(options.catalogue)
    periods, eccentricities = usable_orbits(table)
    if not len(periods):
        sys.exit(f"{options.catalogue} has no row with a usable period and eccentricity")
    days = np.linspace(0, DAYS, options.epochs)
    print(f"{len(periods):,} of {len(table):,} bodies, at {len(days):,} epochs over a century")

    _, first_call = timed(over_bodies_and_days, periods, eccentricities, days)
    anomalies, seconds = timed(over_bodies_and_days, periods, eccentricities, days)
    distances = 1 - eccentricities[:, None] * np.cos(anomalies)
    print(f"mean distance from the star: {distances.mean():.6f} semi-major axes")

    rng = np.random.default_rng(0)
    sample = rng.choice(anomalies.size, min(SAMPLE, anomalies.size), replace=False)
    body, epoch = np.unravel_index(sample, anomalies.shape)
    expected, plain_seconds = timed(plain_loop, periods[body], eccentricities[body], days[epoch])
    difference = np.abs(anomalies[body, epoch] - expected).max()
    if not difference <= TOLERANCE:
        sys.exit(f"the results differ from the plain loop's by up to {difference:.1e} radians")
    print(f"a sample of {len(sample):,} matches the plain loop, within {difference:.1e} radians")

    plain_speed, speed = len(sample) / plain_seconds, anomalies.size / seconds
    print(f"plain loop: {plain_speed:13,.0f} solutions/s")
    print(f"loopwise:   {speed:13,.0f} solutions/s, {speed / plain_speed:,.0f} times as fast")
    print(f"all {anomalies.size:,} took {seconds:.3f} s ({first_call:.3f} s with compilation)")
    if options.plot:
        plot(eccentricities, options.plot)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    main()

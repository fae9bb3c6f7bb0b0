"""Map the fluorescence lifetime of every pixel in a stack of images, with SciPy's `curve_fit`.

The stack is synthetic. It counts the photons from some cells in each of 32 bins of time after a
flash. A dye fades at one rate in their nuclei and at another around them. A pixel that is too dim
to fit, or whose fit fails, is left blank.
"""

import argparse
import sys
import time

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import curve_fit

import loopwise as lw

TIMES = np.linspace(0, 12, 32)
"""In nanoseconds, as the lifetimes are."""
LIFETIMES = {"nuclei": 1.4, "cytoplasm": 2.8}
CELLS = [(0.3, 0.3, 0.24), (0.74, 0.4, 0.2), (0.42, 0.76, 0.2), (0.82, 0.83, 0.12)]
"""Centres and radii, in widths of the image."""
BACKGROUND = 10.0
DIMMEST = 60
SAMPLE = 200
TOLERANCE = 1e-4


def fading(t, height, lifetime, background):
    return height * np.exp(-t / lifetime) + background


def lifetime(counts):
    """One pixel's lifetime and its standard error. This is plain SciPy."""
    if counts[0] < DIMMEST:
        return np.nan, np.nan
    start, noise = [counts[0], 2.0, BACKGROUND], np.sqrt(counts + 1)
    try:
        best, covariance = curve_fit(fading, TIMES, counts, start, noise, absolute_sigma=True)
    except RuntimeError:
        return np.nan, np.nan
    return best[1], np.sqrt(covariance[1, 1])


over_image = lw.vmap(lw.vmap(lifetime))


def photograph(size):
    """The true lifetimes, and the counts by row, column and time."""
    y, x = np.mgrid[:size, :size] / size
    depth = np.max([1 - np.hypot(x - a, y - b) / radius for a, b, radius in CELLS], axis=0)
    true = np.where(depth > 0.6, LIFETIMES["nuclei"], LIFETIMES["cytoplasm"])
    heights = 1500 * np.sqrt(depth.clip(0))
    expected = fading(TIMES, heights[..., None], true[..., None], BACKGROUND)
    return true, np.random.default_rng(0).poisson(expected).astype(float)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def plain_loop(pixels):
    return np.array([lifetime(counts)[0] for counts in pixels])


def plot(stack, lifetimes, errors, path):
    figure = Figure(figsize=(10, 3), layout="constrained")
    images = {
        "Photons": (stack.sum(axis=-1), "gray", None, None),
        "Lifetime (ns)": (lifetimes, "viridis", 1, 3.2),
        "Standard error (ns)": (errors, "magma", 0, 0.15),
    }
    for axes, title in zip(figure.subplots(1, 3), images, strict=True):
        image, colours, low, high = images[title]
        figure.colorbar(axes.imshow(image, colours, vmin=low, vmax=high))
        axes.set(title=title, xticks=[], yticks=[])
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {path}: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512, help="in pixels; default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw the maps, in a .png or .svg file")
    options = parser.parse_args()
    if options.size < 16:
        parser.error("--size must be at least 16")

    true, stack = photograph(options.size)
    _, first_call = timed(over_image, stack)
    (lifetimes, errors), seconds = timed(over_image, stack)
    fitted = np.isfinite(lifetimes)
    count = np.count_nonzero(fitted)
    print(f"fitted {count:,} of {fitted.size:,} pixels")
    for part, value in LIFETIMES.items():
        inside = fitted & (true == value)
        median, error = np.median(lifetimes[inside]), np.median(errors[inside])
        print(f"{part:10} median {median:.2f} ns, true {value:.2f}, standard error {error:.2f}")

    sample = np.random.default_rng(0).choice(count, min(SAMPLE, count), replace=False)
    expected, plain_seconds = timed(plain_loop, stack[fitted][sample])
    difference = np.abs(lifetimes[fitted][sample] - expected).max()
    if not difference <= TOLERANCE:
        sys.exit(f"the results differ from the plain loop's by up to {difference:.1e} ns")
    print(f"a sample of {len(sample):,} matches the plain loop, within {difference:.1e} ns")

    plain_speed, speed = len(sample) / plain_seconds, count / seconds
    print(f"plain loop: {plain_speed:11,.0f} fits/s")
    print(f"loopwise:   {speed:11,.0f} fits/s, {speed / plain_speed:,.0f} times as fast")
    print(f"the image took {seconds:.3f} s ({first_call:.3f} s with compilation)")
    if options.plot:
        plot(stack, lifetimes, errors, options.plot)


if __name__ == "__main__":
    main()

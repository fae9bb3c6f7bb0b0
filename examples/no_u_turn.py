"""The No-U-Turn sampler on many chains at once.

This is algorithm 6 of Hoffman and Gelman (JMLR 15, 2014), with the paper's recursion: each chain
builds trees of its own depths, and tunes its own step. The target is the eight schools of Rubin
(1981), in the non-centred form.
"""

import argparse
import math
import time

import numpy as np

import loopwise as lw

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
DELTA_MAX = 1000


def log_density(theta):
    """The mean is normal and the spread half-Cauchy, both with a scale of 5."""
    mean, log_spread, offsets = theta[0], theta[1], theta[2:]
    spread = np.exp(log_spread)
    prior = log_spread - np.log1p((spread / 5) ** 2) - (mean / 5) ** 2 / 2 - offsets @ offsets / 2
    return prior - np.sum(((EFFECTS - mean - spread * offsets) / ERRORS) ** 2) / 2


def leapfrog(theta, r, step, gradient):
    r = r + step / 2 * gradient(theta)
    theta = theta + step * r
    return theta, r + step / 2 * gradient(theta)


def energy(theta, r):
    return log_density(theta) - r @ r / 2


def no_u_turn(left, right):
    span = right[0] - left[0]
    return span @ left[1] >= 0 and span @ right[1] >= 0


def build_tree(point, log_u, v, j, step, start, gradient, rng):
    """The tree's ends, a draw from it, its size, whether to go on, and its acceptances."""
    if j == 0:
        point = leapfrog(*point, v * step, gradient)
        joint = energy(*point)
        alpha = math.exp(min(0.0, joint - start))
        return point, point, point[0], int(log_u <= joint), log_u < DELTA_MAX + joint, alpha, 1
    args = log_u, v, j - 1, step, start, gradient, rng
    left, right, draw, n, s, alpha, leaves = build_tree(point, *args)
    if s:
        if v == -1:
            left, _, other, n2, s2, alpha2, leaves2 = build_tree(left, *args)
        else:
            _, right, other, n2, s2, alpha2, leaves2 = build_tree(right, *args)
        if rng.random() * (n + n2) < n2:
            draw = other
        alpha, leaves, n = alpha + alpha2, leaves + leaves2, n + n2
        s = s2 and no_u_turn(left, right)
    return left, right, draw, n, s, alpha, leaves


def transition(theta, step, gradient, rng):
    left = right = theta, rng.standard_normal(len(theta))
    start = energy(*left)
    log_u, j, n, s = start - rng.standard_exponential(), 0, 1, True
    while s:
        v = -1 if rng.random() < 0.5 else 1
        args = log_u, v, j, step, start, gradient, rng
        if v == -1:
            left, _, draw, n2, s2, alpha, leaves = build_tree(left, *args)
        else:
            _, right, draw, n2, s2, alpha, leaves = build_tree(right, *args)
        if s2 and rng.random() * n < n2:
            theta = draw
        n, j, s = n + n2, j + 1, s2 and no_u_turn(left, right)
    return theta, alpha / leaves


def chain(seed, warmup, draws, target=0.8):
    """Draws of the mean and the spread. The step is found by dual averaging."""
    rng, gradient = np.random.default_rng(seed), lw.grad(log_density)
    theta, kept = rng.uniform(-1, 1, 2 + len(EFFECTS)), np.empty((draws, 2))
    step, log_mean_step, shortfall = 0.5, 0.0, 0.0
    centre = math.log(10 * step)
    for m in range(1, warmup + draws + 1):
        theta, acceptance = transition(theta, step, gradient, rng)
        if m <= warmup:
            shortfall += (target - acceptance - shortfall) / (m + 10)
            log_step = centre - math.sqrt(m) / 0.05 * shortfall
            log_mean_step += (log_step - log_mean_step) * m**-0.75
            step = math.exp(log_step if m < warmup else log_mean_step)
        else:
            kept[m - warmup - 1] = theta[0], np.exp(theta[1])
    return kept


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=200, help="and as many for the warm-up")
    flags = parser.parse_args()
    chains, seeds = lw.vmap(chain, (0, None, None)), np.arange(flags.chains)

    start = time.perf_counter()
    draws = chains(seeds, flags.draws, flags.draws)
    seconds = time.perf_counter() - start
    print(f"{flags.chains} chains of {flags.draws} draws: {seconds:.1f} s, compilation included")
    for name, x in zip(("mean", "spread"), draws.T, strict=True):
        within, between = x.var(axis=0, ddof=1).mean(), x.mean(axis=0).var(ddof=1)
        r_hat = math.sqrt(1 - 1 / len(x) + between / within)
        print(f"{name}: {x.mean():.2f} ± {x.std():.2f}, R-hat {r_hat:.3f}")

    # A chain is chaotic, so only its start can be compared with plain Python's.
    short = chains(seeds[:2], 4, 4)
    assert np.allclose(short, [chain(seed, 4, 4) for seed in seeds[:2]])
    print("The first draws agree with plain Python's.")


if __name__ == "__main__":
    main()

"""Whether a contender's result is plain Python's, on a sample of the examples.

A derivative is applied to a random direction, and compared with central differences in float64.
Most contenders fuse multiply-adds, which moves chaotic orbits, so one example in 50 may differ.
"""

import numpy as np

SAMPLE = 64
TOLERANCE = 2e-3
STEP = {1: 1e-7, 2: 1e-4}


def leaves(nest):
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in leaves(item)]
    return [np.asarray(nest)]


def moved(nest, offsets):
    """`nest` with the next of `offsets` added to each leaf."""
    if isinstance(nest, tuple):
        return tuple(moved(item, offsets) for item in nest)
    return nest + next(offsets)


def close(actual, expected, floor=0.0):
    bound = TOLERANCE * max(np.abs(expected).max(), floor)
    return actual.shape == expected.shape and bool(np.abs(actual - expected).max() <= bound)


def derivative_agrees(workload, args, blocks, rng):
    argnums = np.atleast_1d(workload.argnums)
    order = 2 if workload.derivative == "hessian" else 1
    direction = [rng.standard_normal(x.shape) for k in argnums for x in leaves(args[k])]

    def value(distance):
        offsets = (distance * part for part in direction)
        point = [moved(arg, offsets) if k in argnums else arg for k, arg in enumerate(args)]
        return np.asarray(workload.program(*point))

    h = STEP[order]
    ahead, behind = value(h), value(-h)
    expected = (ahead - behind) / (2 * h) if order == 1 else (ahead - 2 * value(0) + behind) / h**2
    if [block.shape for block in blocks] != [ahead.shape + x.shape * order for x in direction]:
        return False
    # The terms may cancel, so errors are measured against the size that their sum has on average.
    typical = np.sqrt(sum(np.vdot(block, block) for block in blocks) / ahead.size)
    for _ in range(order):
        blocks = [np.tensordot(b, x, x.ndim) for b, x in zip(blocks, direction, strict=True)]
    return close(sum(blocks), expected, typical)


def example_agrees(workload, args, result, rng):
    if workload.derivative:
        return derivative_agrees(workload, args, result, rng)
    return len(result) == 1 and close(result[0], np.asarray(workload.program(*args)))


def agrees(workload, args, result):
    rng, result = np.random.default_rng(0), leaves(result)
    if workload.in_axes is None:
        return example_agrees(workload, args, result, rng)
    if any(part.shape[:1] != (workload.size,) for part in result):
        return False
    sample = rng.choice(workload.size, min(SAMPLE, workload.size), replace=False)
    misses = sum(
        not example_agrees(workload, workload.example(args, k), [x[k] for x in result], rng)
        for k in sample
    )
    return misses <= len(sample) // 50

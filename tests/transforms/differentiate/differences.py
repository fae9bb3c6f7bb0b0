"""Central differences of plain functions, and the comparison of compiled derivatives with them."""

import numpy as np

import loopwise as lw

MODES = ["forward", "reverse"]


def uniform(*shape, low=0.3, high=1.7, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def differences(fn, x, *rest, step=1e-6):
    """The Jacobian with respect to the first argument: the result's axes, then those of `x`."""
    x, columns = np.asarray(x, float), []
    for index in np.ndindex(x.shape):
        ends = []
        for sign in (1, -1):
            moved = x.copy()
            moved[index] += sign * step
            with np.errstate(all="ignore"):
                ends.append(np.asarray(fn(moved[()], *(np.copy(a)[()] for a in rest))))
        columns.append((ends[0] - ends[1]) / (2 * step))
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def second_differences(fn, x, *rest):
    return differences(lambda *args: differences(fn, *args, step=1e-4), x, *rest, step=1e-4)


def each(transformation, fn, *args):
    return np.stack([transformation(fn, *example) for example in zip(*args, strict=True)])


def assert_near(actual, expected, tolerance=1e-6, what=""):
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape, what
    scale = max(np.abs(expected).max(initial=0), 1e-2)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, False, what)


def reverse_grad(fn):
    """Unlike `grad`, this never chooses forward mode."""
    return lw.jacobian(fn, mode="reverse")


def assert_both_modes(fn, *args):
    """One call of `fn` has the right Jacobian with respect to its first argument."""
    expected = differences(fn, *args)
    for mode in MODES:
        assert_near(lw.jacobian(fn, mode=mode)(*args), expected, what=mode)


def assert_in_lanes(fn, *args):
    """Each example has the right Jacobian with respect to its first argument."""
    expected = each(differences, fn, *args)
    for mode in MODES:
        assert_near(lw.vmap(lw.jacobian(fn, mode=mode))(*args), expected, what=mode)

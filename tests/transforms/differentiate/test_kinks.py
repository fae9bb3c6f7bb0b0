"""Slopes at the library's own kinks and ties are those of central differences, or not finite."""

import math

import numpy as np
import pytest
from scipy import special

import loopwise as lw

KNOTS = np.array([0.0, 1.0, 2.0, 4.0])
MIX = np.array([[1.0, 2.0, 0.5], [-1.0, 0.3, 2.0], [0.7, 0.1, -0.4]])
TURN = np.linalg.qr(MIX)[0]


def differences(fn, x, step=1e-6):
    return np.array([(fn(x + v) - fn(x - v)) / (2 * step) for v in step * np.eye(len(x))])


def second_differences(fn, x):
    return differences(lambda y: differences(fn, y, 1e-4), x, 1e-4)


def cases(**named):
    return [pytest.param(fn, np.array(x, float), id=name) for name, (fn, x) in named.items()]


def softplus(x):
    return max(x[0], 0.0) + math.log1p(math.exp(-abs(x[0])))


def sheared(x, values=(1.0, 1.0, 3.0)):
    return np.diag(np.array(values)) + x[0] * (MIX + MIX.T) + x[1] * np.diag(MIX[0])


def matrix_root(a):
    values, vectors = np.linalg.eigh(a)
    return np.sum(MIX * ((vectors * np.sqrt(values)) @ vectors.T))


def rebuilt(a):
    u, s, vt = np.linalg.svd(a)
    return ((u * s) @ vt)[0, 1]


def logistic(x):
    decay = np.exp(-np.abs(x))
    return np.where(x >= 0, 1 / (1 + decay), decay / (1 + decay)).sum()


FIRST = cases(
    logistic=(logistic, [0, -0.0, 1]),
    softplus_by_a_test=(lambda x: (x[0] if x[0] > 0 else 0) + np.log1p(np.exp(-abs(x[0]))), [0]),
    odd_by_a_test=(lambda x: np.sum(np.where(x < 0, -1, 1) * np.log1p(np.abs(x))), [0, 1]),
    straight_table=(lambda x: np.interp(x, KNOTS, 10 * KNOTS).sum(), [1, 2, 0.5]),
    bent_table=(lambda x: np.interp(x, KNOTS, KNOTS**2).sum(), KNOTS),
    moving_knots=(lambda x: np.interp(1.0, x[:3], x[3:]), [0, 1, 3, 2, 5, 4]),
    periodic_table=(lambda x: np.interp(x, KNOTS, KNOTS**2, period=5).sum(), [0, 4, 5]),
    complex_table=(lambda x: np.interp(x, KNOTS, 1j * KNOTS**2).imag.sum(), [1, 2]),
    softplus=(softplus, [0]),
    odd=(lambda x: np.sum(np.sign(x) * 3 * np.log1p(np.abs(x)) + np.abs(x)), [0, -0.0, -1]),
    odd_by_copysign=(lambda x: np.copysign(np.tanh(np.abs(x)), x).sum(), [0, -0.0, -1]),
    odd_by_a_unit=(lambda x: np.sum(np.copysign(2, x) * np.abs(x)), [0, -0.0, -1]),
    max_with_an_int=(lambda x: max(x[0], 0) + 3 * max(0, x[1]), [0, 0]),
    builtins=(lambda x: max(x[0], x[1]) + 3 * min(x[0], x[1]), [1, 1]),
    builtins_of_many=(lambda x: max(x) + 3 * min(x[0], x[1], x[2], x[3]), [1, 2, 1, 2]),
    sorted=(lambda x: sorted([x[0], x[1], x[2]])[1], [1, 1, 2]),
    sort=(lambda x: np.sort(x) @ KNOTS, [2, 1, 2, 1]),
    median=(lambda x: np.median(x) + np.quantile(x, 0.2), [1, 1, 2]),
    clip=(lambda x: np.clip(x, 0, 1).sum(), [0, 1]),
    fmax=(lambda x: np.fmax(x[0], x[1]) + 3 * np.fmin(x[0], x[1]), [1, 1]),
    nanmax=(lambda x: np.nanmax(x) + 3 * np.ptp(x), [1, 1, 0]),
    running_max=(lambda x: np.maximum.accumulate(x).sum(), [1, 1, 0]),
    sizes=(lambda x: abs(x[0]) + math.fabs(x[1]) + np.std(x) + np.linalg.norm(x, 3), [0, 0]),
    eigvalsh=(lambda x: np.linalg.eigvalsh(sheared(x)) @ MIX[0], [0, 0]),
    eigh=(lambda x: np.linalg.eigh(TURN @ sheared(x) @ TURN.T)[0] @ MIX[0], [0, 0]),
    svdvals=(lambda x: np.linalg.svdvals(sheared(x)) @ MIX[0], [0, 0]),
    lone_vector=(lambda x: np.linalg.eigh(sheared(x))[1][0, 2] * np.exp(x[1]), [0, 0]),
)


@pytest.mark.parametrize(("fn", "x"), FIRST)
def test_a_kink_has_the_mean_slope(fn, x):
    for mode in ("forward", "reverse"):
        np.testing.assert_allclose(lw.jacobian(fn, mode=mode)(x), differences(fn, x), atol=1e-5)
    np.testing.assert_allclose(lw.value_and_grad(fn)(x)[0], fn(x), atol=1e-14)


def log_sum(x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def builtin_log_sum(x):
    top = max(x[0], x[1])
    return top + math.log(math.exp(x[0] - top) + math.exp(x[1] - top))


def log_sum_by_a_loop(x):
    top, total = max(x), 0.0
    for item in x:
        total += math.exp(item - top)
    return top + math.log(total)


def tempered_softmax(x):
    weights = np.exp((x - x.max()) / (0.7 + x[2] ** 2))
    return weights[0] / weights.sum()


def scaled_length(x):
    top = np.abs(x).max()
    return top * np.sqrt(np.sum((x / top) ** 2))


SECOND = cases(
    log_sum_by_a_loop=(log_sum_by_a_loop, [1, 1, 0]),
    tempered_softmax=(tempered_softmax, [1, 1, 0.5]),
    scaled_length=(scaled_length, [1, 1, 0.5]),
    soft_minimum=(lambda x: x.min() - np.log(np.exp(x.min() - x).sum()), [1, 1]),
    scipy=(lambda x: special.logsumexp(x) + special.softmax(x) @ special.log_softmax(x), [1, 1, 0]),
    logistic=(lambda x: logistic(x) ** 2, [0]),
    norm=(lambda x: np.linalg.norm(MIX @ x) ** 2, [0, 0, 0]),
    scaled_norm=(lambda x: np.exp(-((np.linalg.norm(x) / 3) ** 2)), [0, 0]),
    norms_of_rows=(lambda x: np.sum(np.linalg.norm(MIX * x, axis=1) ** 2), [0, 0, 0]),
    abs=(lambda x: np.sum(np.abs(x) ** 2) + abs(x[0] + 1j * x[1]) ** 2, [0, 0]),
    hypot=(lambda x: np.hypot(x[0], x[1]) ** 2, [0, 0]),
    math_hypot=(lambda x: math.hypot(x[0], x[1]) ** 2, [0, 0]),
    std=(lambda x: np.std(x) ** 2, [1, 1, 1]),
    log_sum=(log_sum, [1, 1, 1]),
    builtin_log_sum=(builtin_log_sum, [1, 1]),
    sort=(lambda x: np.sum(np.sort(x) ** 2), [1, 1]),
    straight_table=(lambda x: np.interp(x[0], KNOTS, 10 * KNOTS) ** 2, [1]),
)


def hessians(fn, x):
    modes = [("forward", "forward"), ("reverse", "forward"), ("reverse", "reverse")]
    return [lw.jacobian(lw.jacobian(fn, mode=inner), mode=outer)(x) for inner, outer in modes]


@pytest.mark.parametrize(("fn", "x"), SECOND)
def test_a_smooth_function_of_a_kink_has_its_curvature(fn, x):
    for found in hessians(fn, x):
        np.testing.assert_allclose(found, second_differences(fn, x), atol=1e-5)


def assert_right_or_not_finite(found, expected):
    np.testing.assert_allclose(np.where(np.isfinite(found), found, expected), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("fn", "x"),
    cases(
        softplus=(softplus, [0]),
        cosine_of_norm=(lambda x: np.cos(np.linalg.norm(x)), [0, 0]),
        dist=(lambda x: math.dist(x, 3 * x) ** 2, [0, 0]),
        cosine_of_dist=(lambda x: np.cos(math.dist(x, 2 * x)), [0, 0]),
        cosh_of_hypot=(lambda x: np.cosh(np.hypot(x[0], x[1])), [0, 0]),
        halved_first=(lambda x: 0.5 * np.linalg.norm(x) * np.linalg.norm(x), [0, 0]),
        gaps_to_a_maximum=(lambda x: np.sum((x - x.max()) ** 2), [1, 1]),
        parts_of_a_maximum=(lambda x: np.sum((x / x.max()) ** 2), [1, 1]),
        unnormalized=(lambda x: np.sum(np.exp(x - x.max())), [1, 1]),
        root_of_a_square=(lambda x: ((x[0] * x[0]) ** 0.25) ** 4, [0]),
        even_pole=(lambda x: 1 / (1 + 1 / x[0] ** 2), [0]),
        both_extremes=(lambda x: max(x) ** 2 + min(x) ** 2, [1, 1]),
        both_reductions=(lambda x: x.max() ** 2 + x.min() ** 2, [1, 1]),
        eigenvalues=(lambda x: np.sum((np.linalg.eigvalsh(sheared(x)) - 1) ** 2), [0, 0]),
        zero_singular_value=(lambda x: np.linalg.svdvals(sheared(x, (0, 1, 2)))[2] ** 2, [0, 0]),
    ),
)
@np.errstate(divide="ignore")
def test_no_wrong_curvature(fn, x):
    for found in hessians(fn, x):
        assert_right_or_not_finite(found, second_differences(fn, x))


@pytest.mark.parametrize("turn", [np.eye(3), TURN], ids=["exactly", "to rounding"])
@pytest.mark.parametrize("use", [matrix_root, rebuilt])
def test_no_wrong_slope_at_repeated_values(use, turn):
    def fn(x):
        return use(turn @ sheared(x) @ turn.T)

    for mode in ("forward", "reverse"):
        x = np.zeros(2)
        assert_right_or_not_finite(lw.jacobian(fn, mode=mode)(x), differences(fn, x))


def test_no_wrong_slope_at_a_vanishing_singular_value():
    def fn(x):
        return rebuilt(TURN @ sheared(x, (0.0, 1.0, 2.0)) @ TURN.T)

    for mode in ("forward", "reverse"):
        x = np.zeros(2)
        assert_right_or_not_finite(lw.jacobian(fn, mode=mode)(x), differences(fn, x))

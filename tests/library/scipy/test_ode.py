"""`solve_ivp` and `odeint` against SciPy's, and their derivatives against known ones."""

import numpy as np
import pytest
from scipy import integrate
from scipy.integrate import odeint, solve_ivp

import loopwise as lw
from tests import oracle
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

TIMES = np.linspace(0, 2, 40)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def van_der_pol(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def robertson(t, y, rate):
    slow, back, fast = rate * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [back - slow, slow - back - fast, fast]


@pytest.mark.parametrize("method", ["RK23", "RK45", integrate.DOP853])
def test_explicit_methods_take_the_same_steps(method):
    def run(mu, end):
        found = solve_ivp(van_der_pol, (1, end), [1, 0], method, args=(mu,), dense_output=True)
        sol = found.sol
        middle = sol([0.9995, (1 + end) / 2]), sol(end), sol.t_min, sol.t_max
        return len(found.t), found.nfev, found.t.sum(), found.y.sum(1), found.y[:, -1], middle

    assert_same(run, [0.5, 2.0, 8.0, 1.0], [5.0, -0.5, 9.0, 1.3], rtol=1e-7)


def test_options_and_complex_states():
    def run(w):
        options = {"first_step": 0.01, "max_step": 0.1, "atol": [1e-9, 1e-4], "vectorized": True}
        found = solve_ivp(
            lambda t, y: 1j * w * y[::-1, :], (0, 2), [1j, 2], t_eval=TIMES, **options
        )
        return found.t, found.y, np.diff(found.y[0]), found.nfev, found.message

    assert_same(run, [1.0, 7.0], rtol=1e-11)


@pytest.mark.parametrize("method", ["Radau", "LSODA"])
def test_stiff_kinetics(method):
    def run(rate):
        options = {"rtol": 1e-7, "atol": 1e-16, "t_eval": [1e-3, 40, 1e10], "args": (rate,)}
        found = solve_ivp(robertson, (0, 1e10), [1, 0, 0], method, **options)
        return np.log(found.y), found.success

    assert_same(run, [0.02, 0.04], rtol=1e-5)


def test_a_larger_stiff_system_with_its_jacobian():
    second = np.eye(12, k=1) + np.eye(12, k=-1) - 2 * np.eye(12)

    def run(d):
        options = {"jac": lambda t, y: d * second - 2 * np.diag(y), "rtol": 1e-8, "atol": 1e-10}
        heat = solve_ivp(
            lambda t, y: d * second @ y - y * y + 1, (0, 1), np.arange(12), "BDF", **options
        )
        return heat.y[:, -1]

    assert_same(run, [1.0, 1e4], rtol=1e-6)


def test_a_failure_is_reported_and_cuts_the_result_short():
    def blow_up(start):
        return solve_ivp(lambda t, y: y * y, (0, 2), [start], t_eval=TIMES)

    def report(start):
        found = blow_up(start)
        return found.status, found.success, found.message, len(found.t)

    assert_same(report, [0.1, 1.0])
    starts = np.array([0.1, 1.0])
    for found, start in zip(lw.vmap(lambda x: blow_up(x).y)(starts), starts, strict=True):
        np.testing.assert_allclose(found, blow_up(start).y, 1e-6, strict=True)


def test_no_time_at_all():
    assert_same(
        lambda t: solve_ivp(lambda t, y: -y, (1, t), [2.0]).y[0, -1], [1.0, 2.0], rtol=1e-12
    )


def test_events():
    def run(speed):
        def level(t, y):
            return y[0] - 0.5

        def turn(t, y):
            return y[1]

        turn.terminal, turn.direction = 2, -1
        found = solve_ivp(
            lambda t, y: [y[1], -y[0]], (0, 7 / speed), [0, speed], events=[level, turn]
        )
        counts = [len(x) for x in found.t_events]
        return counts, found.t_events[0].sum(), found.y_events[1][0], found.t[-1], found.status

    assert_same(run, [0.4, 0.7, 2.0], rtol=1e-10)


@pytest.mark.parametrize(
    "run",
    [
        lambda x: solve_ivp(lambda t, y: -y, (0, 1), [1 / x]).status,
        lambda x: solve_ivp(lambda t, y: -y, (0, x), [1], t_eval=[0, 1]).status,
        lambda x: solve_ivp(lambda t, y: [1 / t], (x, 2), [1]).status,
        lambda x: odeint(lambda y, t: [1, 2], 1, [0, x]),
        lambda x: odeint(lambda y, t: -y, 1, [0, 0.5, x]),
    ],
)
def test_errors(run):
    assert_same_error(run, [1.0, 0.0])


def test_options_that_are_not_implemented_are_refused():
    def banded(x):
        return solve_ivp(lambda t, y: -y, (0, 1), [x], "LSODA", lband=0).status

    assert_refused(banded, [1.0], match="`lband`")
    assert_refused(lambda x: odeint(lambda y, t: -y, x, TIMES, ml=0), [1.0], match="`ml`")


def test_odeint_on_stiff_and_mild_problems():
    def run(mu):
        return odeint(van_der_pol, [2, 0], TIMES * mu / 4, (mu,), tfirst=True)

    assert_same(run, [0.5, 1000.0], rtol=1e-6)


@pytest.mark.parametrize(("method", "mode"), [("RK45", "reverse"), ("Radau", "forward")])
def test_derivatives_in_the_start_the_end_and_what_is_closed_over(method, mode):
    def final(p):
        found = solve_ivp(lambda t, y: -p[0] * y, (p[1], p[2]), [p[3]], method, **TIGHT)
        return found.y[0, -1]

    points = np.array([[0.7, 0.1, 2.0, 1.5], [0.7, 0.1, 2.0, 0.0]])  # The second is at rest.
    exact = lw.vmap(lw.grad(lambda p: p[3] * np.exp(-p[0] * (p[2] - p[1]))))(points)
    oracle.assert_close(lw.vmap(lw.jacobian(final, mode=mode))(points), exact, 1e-7)


def test_the_derivative_where_the_solution_is_a_polynomial():
    def distance(drag):
        found = solve_ivp(lambda t, y: [y[1], 1 - drag * np.sin(y[1])], (0, 9), [0, 0], **TIGHT)
        return found.y[0, -1]

    assert lw.grad(distance)(0.0) == pytest.approx(np.sin(9) - 9, 1e-7)


def test_the_derivative_of_an_events_time():
    def landing(p):
        def ground(t, y):
            return y[0] - p[1]

        ground.terminal = True
        return solve_ivp(lambda t, y: -p[0] * y, (0, 50), [1], events=ground, **TIGHT).t_events[0][
            0
        ]

    p = np.array([0.7, 0.2])
    exact = lw.grad(lambda p: -np.log(p[1]) / p[0])(p)
    oracle.assert_close(lw.jacobian(landing, mode="reverse")(p), exact, 1e-7)


def test_a_derivative_that_is_rougher_than_the_solution():
    def final(push):
        return solve_ivp(lambda t, y: push * np.sin(90 * t) - y, (0, 1), [1], **TIGHT).y[0, -1]

    exact = (np.sin(90) - 90 * np.cos(90) + 90 / np.e) / (1 + 90**2)
    assert lw.grad(final)(0.0) == pytest.approx(exact, 1e-6)


def test_odeint_with_full_output_and_a_solution_that_becomes_nan():
    def run(k):
        y, info = odeint(lambda y, t: -k * np.sqrt(y), 1, [0, 1, 3], full_output=True)
        return y, info["message"], info["tcur"][0] >= 1, info["mused"][0], info["nfe"].shape

    assert_same(run, [0.5, 1.0], rtol=1e-6)


def test_the_derivative_across_a_jump_at_a_fixed_time():
    def final(k):
        return solve_ivp(lambda t, y: (t < 1) - k * y, (0, 2), [1], **TIGHT).y[0, -1]

    exact = lw.grad(lambda k: np.exp(-2 * k) + (np.exp(-k) - np.exp(-2 * k)) / k)
    assert [lw.grad(final)(k) for k in (0.5, 1.0)] == pytest.approx([exact(0.5), exact(1.0)], 1e-6)


def test_the_derivative_in_the_time_of_a_jump_that_is_named():
    def by_tcrit(off):
        return odeint(lambda y, t: (t < off) - y, 0, [0, 3], tcrit=[off])[-1, 0]

    def by_halves(off):
        y = np.zeros(1)
        for span in np.array([[0, off], [off, 3]]):
            y = solve_ivp(lambda t, y: (t < off) - y, span, y, **TIGHT).y[:, -1]
        return y[0]

    for final in by_tcrit, by_halves:
        assert lw.jacobian(final, mode="forward")(1.0) == pytest.approx(np.exp(-2), 1e-5)


def test_no_derivative_across_a_jump_whose_place_depends_on_the_state():
    def final(k):
        return solve_ivp(lambda t, y: -k * y if y[0] > 0.5 else -3 * y, (0, 2), [1]).y[0, -1]

    with pytest.raises(lw.UnsupportedError, match="crosses a jump") as refusal:
        lw.vmap(lw.grad(final))(np.array([0.1, 1.0]))
    assert refusal.value.example == 1


def test_a_loop_of_calls_that_starts_from_ints():
    def height(k):
        t, y = 0, [1, 0]
        while t < 2:
            found = solve_ivp(lambda t, y: [y[1], -k], (t, t + 1), y)
            t, y = found.t[-1], [found.y[0, -1], found.y[1, -1]]
        return y[0]

    assert lw.grad(height)(1.0) == pytest.approx(-2)


def test_the_derivative_in_the_time_of_a_jump_is_refused():
    def final(dose, off):
        return solve_ivp(lambda t, y: (dose if t < off else 0) - y, (0, 3), [0], **TIGHT).y[0, -1]

    assert lw.grad(final)(2.0, 1.0) == pytest.approx(np.exp(-2) - np.exp(-3), 1e-7)
    with pytest.raises(lw.UnsupportedError, match="in the time of a jump"):
        lw.grad(final, 1)(2.0, 1.0)

"""The solvers that are written for JAX: Diffrax, Optimistix and quadax, under `jit` and `vmap`."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import optimistix
import quadax

from benchmarks.contenders import with_jax
from benchmarks.solvers import TIMES, call_price, decay, lorenz, robertson, slowness


def final_state(field, solver, end, parameter, rtol, atol):
    term = diffrax.ODETerm(lambda t, y, p: jnp.array(field(t, y, p)))
    control, start = diffrax.PIDController(rtol=rtol, atol=atol), jnp.array([1.0, 0.0, 0.0])
    options = {"stepsize_controller": control, "adjoint": diffrax.ForwardMode()}
    return diffrax.diffeqsolve(term, solver, 0, end, None, start, parameter, **options).ys[-1]


def ode(solver, rho):
    return final_state(lorenz, solver, 3, rho, 1e-8, 1e-8)[2]


def stiff_ode(rate):
    return final_state(robertson, diffrax.Kvaerno5(), 1e4, rate, 1e-6, 1e-10)[0]


def root(price):
    def gap(v, _):
        return call_price(v, jax.scipy.special.ndtr) - price

    return optimistix.root_find(gap, optimistix.Newton(1e-12, 1e-12), 0.5).value


def fit(samples):
    def gaps(p, _):
        return decay(TIMES, *p, jnp.exp) - samples

    solver, start = optimistix.LevenbergMarquardt(1e-6, 1e-6), jnp.array([1.0, 1.0, 0.0])
    return optimistix.least_squares(gaps, solver, start, throw=False).value[1]


def integral(redshift):
    return quadax.quadgk(slowness, jnp.array([0, redshift]), max_ninter=8)[0]


PROGRAMS = {
    "ode": {"Tsit5": partial(ode, diffrax.Tsit5()), "Dopri8": partial(ode, diffrax.Dopri8())},
    "stiff_ode": {"": stiff_ode},
    "root": {"": root},
    "fit": {"": fit},
    "integral": {"": integral},
}

forms = partial(with_jax.forms, programs=PROGRAMS)

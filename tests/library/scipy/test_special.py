"""The derivatives of SciPy's own loops, and the special functions that are not ufuncs."""

import math
from itertools import product

import mpmath
import numpy as np
import pytest
from scipy import special

import loopwise as lw
from loopwise.frontend.objects import table
from tests.library.scipy.originals import assert_like_original
from tests.oracle import assert_same
from tests.transforms.differentiate.checker import check_gradients

pytestmark = pytest.mark.usefixtures("two_ways", "quick_code")

LINE = -40.0, -2.5, -1.0, -0.3, 0.0, 0.4, 1.0, 1.1, 6.0, 35.0
POSITIVE = 0.3, 1.0, 2.5, 12.0
SHARES = 0.02, 0.5, 0.9
ORDERS = -2.0, -0.7, 0.0, 1.0, 2.5
DEGREES = -3, -1, 0, 1, 2, 7, 0.0, 1.0, 4.0, 0.5, 2.5
COUNTS = 0, 1, 4, 2.5
PLANE = 0.3 + 0.4j, -1.5 + 2j, 1.1 - 0.1j
BOTH = *POSITIVE, *PLANE
INSIDE = -1.0, -0.4, 0.0, 0.7, 1.0

POINTS = {
    "jv yv iv kv kve jve yve ive struve modstruve pbdv": (ORDERS, LINE[1:-1]),
    "jv yv iv kv kve hankel1 hankel2 hankel1e hankel2e": (ORDERS, PLANE),
    "yn kn expn": (COUNTS, POSITIVE),
    "y0 y1 k0 k1 k0e k1e ellipkm1 ker kei kerp keip kelvin": (POSITIVE,),
    "ber bei berp beip airy airye cbrt exp2 exp10 cosm1 sindg cosdg tandg cotdg": (LINE[1:-1],),
    "expi exp1 sici shichi spence fresnel erfi dawsn wrightomega": ((*LINE[1:-1], *PLANE),),
    "airy wofz dawsn": ((*PLANE, 40 + 1j, -35 - 0.5j),),
    "erf erfc ndtr gamma loggamma rgamma expm1 log1p": (PLANE,),
    "zetac _riemann_zeta": ((-1.0, 0.0, 0.5, 1.5, 4.0, 30.0),),
    "_zeta": ((1.5, 4.0, 30.0), POSITIVE),
    "_spherical_jn _spherical_yn _spherical_in _spherical_kn": ((0, 1, 4), BOTH),
    "_spherical_jn_d _spherical_yn_d _spherical_in_d _spherical_kn_d": ((0, 1, 4), BOTH),
    "agm elliprc poch binom kl_div powm1": (POSITIVE, POSITIVE),
    "elliprf elliprg elliprd": ((0.0, 1.0, 2.5), POSITIVE, POSITIVE),
    "elliprj": ((0.0, 1.0), (1.0, 7.0), (1.0, 0.2), (1.0, 3.0)),
    "ellipj": (LINE[1:-1], SHARES),
    "hyp0f1": (POSITIVE, (*LINE, *PLANE)),
    "hyp1f1 hyperu wright_bessel": (ORDERS, (0.3, 2.5), LINE[1:-1]),
    "hyp2f1": (ORDERS, (0.6,), (1.3, 4.0), (-2.5, 0.0, 0.7, *PLANE)),
    "lpmv": ((-1, 0, 1, 2), (2.0, 3.0, 2.5), INSIDE),
    "eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_laguerre": (
        DEGREES,
        INSIDE,
    ),
    "eval_sh_legendre eval_sh_chebyt eval_sh_chebyu": (DEGREES, SHARES),
    "eval_hermite eval_hermitenorm": (DEGREES[2:6], INSIDE),
    "eval_gegenbauer eval_genlaguerre": (DEGREES, (-0.3, 0.0, 2.0), INSIDE),
    "eval_jacobi eval_sh_jacobi": (DEGREES, (1.5,), (0.5, 2.0), SHARES),
    "boxcox boxcox1p": ((0.0, *POSITIVE), ORDERS),
    "inv_boxcox inv_boxcox1p": ((-0.3, 0.0, 0.4), ORDERS),
    "huber pseudo_huber": ((0.5, 2.0), LINE),
    "stdtr": ((*POSITIVE, 300.0), LINE),
    "owens_t": (LINE[1:-1], ORDERS),
    "radian": (ORDERS, SHARES, SHARES),
    "voigt_profile": (LINE, (0.3, 2.0), (0.1, 1.5)),
    "gammaincinv gammainccinv stdtrit chdtri": (POSITIVE[1:], SHARES),
    "chdtr chdtrc": (POSITIVE, POSITIVE),
    "pdtr pdtrc": (COUNTS, POSITIVE),
    "pdtri": (COUNTS, SHARES),
    "betaincc betaincinv betainccinv fdtri gdtrix": (POSITIVE[1:], POSITIVE[1:], SHARES),
    "fdtr fdtrc gdtr gdtrc chndtr": (POSITIVE, (1.0, 5.0), POSITIVE),
    "bdtr bdtrc bdtri nbdtr nbdtrc nbdtri": (COUNTS, (4, 9), SHARES),
    "ndtri_exp": ((-1e4, -3.0, -0.1),),
}
"""For some ufuncs, values for each argument."""


def differences(ufunc, point, k, step):
    def at(n):
        return np.array(ufunc(*point[:k], point[k] + n * step, *point[k + 1 :]))

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("names", POINTS, ids=lambda names: names.split()[0])
def test_rules_are_right_or_not_finite(names):
    """They run as plain Python here."""
    for name in names.split():
        ufunc = getattr(special._ufuncs, name)
        rules, judged = table.slopes_of_ufunc(ufunc), 0
        for values, (k, rule) in product(product(*POINTS[names]), enumerate(rules)):
            if rule is None:
                continue
            point = [np.asarray(x)[()] for x in values]
            results = np.atleast_1d(ufunc(*point))
            coarse, fine = (differences(ufunc, point, k, step) for step in (1e-3, 3e-4))
            slopes, scale = np.array(rule(*point, *results)), abs(fine) + 1e-3 * abs(results)
            is_steady = np.isfinite(slopes) & (abs(coarse - fine) <= 1e-7 * scale)
            is_wrong = is_steady & (abs(slopes - fine) > 1e-5 * scale + 1e-11)
            assert not is_wrong.any(), f"{name}{values} in argument {k}: {slopes}, not {fine}"
            judged += is_steady.any()
        count = math.prod(map(len, POINTS[names])) * sum(rule is not None for rule in rules)
        assert judged >= count / 4, name


def test_two_orders_in_both_modes():
    def many(x):
        return (
            special.jv(2, x) + special.kve(0.3, x + 2) + special.spherical_jn(1, x),
            special.sici(x)[0] + special.spence(1 + x) + special.boxcox(3.0, x),
            special.eval_legendre(5, x) + special.elliprd(1.0, 2.0, 1 + x),
        )

    assert check_gradients(many, np.array([0.0, -0.6, 1.0, 2.5])) >= 12


def test_far_tails_do_not_cancel():
    def tails(x):
        return special.dawsn(x), special.voigt_profile(x, 1.0, 1.0), special.poch(x, 0.5)

    x = 1e9
    expected = -0.5 / x**2, -2 / np.pi / x**3, 0.5 / np.sqrt(x)
    assert np.allclose(lw.jacobian(tails)(x), expected, 1e-8, 0)


def test_students_slope_in_many_degrees_of_freedom():
    def tail(df):
        return mpmath.betainc(0.5, df / 2, 0, 4 / (df + 4), regularized=True) / 2

    many = np.array([9e4, 2e5, 1e7, 1e9, 1e12])
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(tail, mpmath.mpf(df))) for df in many]
    assert np.allclose(lw.vmap(lw.grad(lambda df: special.stdtr(df, 2.0)))(many), expected, 1e-6, 0)


def test_carlsons_integrals_where_arguments_nearly_meet():
    slope = lw.grad(special.elliprd)(1 + 1e-15, 2.0, 1.0)
    assert np.isclose(slope, float(mpmath.diff(lambda x: mpmath.elliprd(x, 2, 1), 1)), 1e-12)


def test_a_scaling_with_no_complex_derivative_is_refused():
    with pytest.raises(lw.UnsupportedError, match="`ive` has no derivative for complex"):
        lw.grad(lambda x: special.ive(0.5, x + 1j).real)(1.0)


def test_functions_that_are_not_ufuncs():
    def check(name, *args, **kwargs):
        assert_like_original(f"scipy.special.{name}", *args, **kwargs)

    x = np.array([-2.0, -0.5, 0.0, 0.5, 3.0, np.nan])
    for given in x, np.float32(x), np.float32(2.5), np.arange(-2, 15), 4, -1, True:
        check("factorial", given)
        check("factorial", given, True)
    for given, n in product((x, np.float32(x), 2.5), (0, 1, 3, -1, 1.5)):
        check("multigammaln", abs(given) + 0.7, max(n, 1))
        check("polygamma", n, given)
        for name in "jvp", "yvp", "ivp", "kvp", "h1vp", "h2vp":
            check(name, 2, given, n)
    for family, derivative, z in product("jyik", (False, True), (x, x[:-1] + 1j, -2)):
        check(f"spherical_{family}n", [[-1], [0], [1], [2]], z, derivative)
    for n, k, exact in product((-2, -1, 0, 1, 6, 6.0, 2.5), (-1, 0, 1, 2, 7), (False, True)):
        check("perm", n, k, exact)
        check("comb", n, k, exact=exact)
        check("comb", n, k, exact=exact, repetition=True)


def test_exact_counts_may_pass_64_bits_on_the_way():
    def shares(n):
        n = int(n)
        return special.comb(n, 30, exact=True) / 2**n, 1 / special.factorial(n // 3, exact=True)

    assert_same(shares, [3, 40, 90], rtol=1e-14)

"""The special functions that run SciPy's own loops and have derivatives, and their wrappers.

A few of each row are compiled here. `scipy/test_special.py` checks every rule.
"""

import numpy as np
from scipy import special

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Special functions through SciPy's loops"

draw = Samples(0)


def entry(names, call, note="", rtol=0):
    args = (draw.uniform(0.1, 0.9),)
    return Entry(numpy(names, "scipy.special"), call, args, rtol=rtol, note=note)


def counts(n):
    exact = (
        special.comb(n, 3, exact=True),
        special.perm(n, 2, True),
        special.factorial(abs(n), True),
    )
    return special.comb(n, 3), special.perm(n, 2), special.factorial(n), exact


ENTRIES = [
    entry(
        """jv jn yv yn y0 y1 iv kv kn k0 k1 jve yve ive kve k0e k1e hankel1 hankel2 hankel1e
        hankel2e airy airye struve modstruve kelvin ber bei ker kei berp beip kerp keip pbdv""",
        lambda x: (special.yv(0.5, x), special.hankel1e(1, x), special.airy(x)),
        "Derivatives in the argument (a real one for `jve`, `yve`, `ive`, `airye`), not the order.",
    ),
    entry(
        """hyp0f1 hyp1f1 hyp2f1 hyperu wright_bessel lpmv eval_legendre eval_chebyt eval_chebyu
        eval_chebyc eval_chebys eval_gegenbauer eval_jacobi eval_laguerre eval_genlaguerre
        eval_hermite eval_hermitenorm eval_sh_legendre eval_sh_chebyt eval_sh_chebyu eval_sh_jacobi
        assoc_laguerre expn bdtr bdtrc bdtri nbdtr nbdtrc nbdtri pdtr pdtrc pdtri""",
        lambda x: (special.hyp2f1(1, 2, 3.5, x), special.assoc_laguerre(x, 3, 1)),
        "Derivatives in the argument or the probability, not the parameters.",
    ),
    entry(
        """expi exp1 sici shichi spence fresnel erfi dawsn wofz voigt_profile owens_t wrightomega
        zetac ellipkm1 ellipj elliprc elliprd elliprf elliprg elliprj agm poch binom boxcox boxcox1p
        inv_boxcox inv_boxcox1p huber pseudo_huber kl_div powm1 cbrt exp2 exp10 cosm1 sindg cosdg
        tandg cotdg radian stdtr stdtrit chdtr chdtrc chdtri fdtr fdtrc fdtri gdtr gdtrc gdtrix
        betaincc betaincinv betainccinv gammaincinv gammainccinv ndtri_exp""",
        lambda x: (special.fresnel(x), special.ellipj(2.0, x), special.stdtrit(3, x)),
        "Derivatives in every argument.",
    ),
    entry("chndtr", lambda x: special.chndtr(x, 3, 2), "No derivative in `df`."),
    entry(
        "zeta",
        lambda x: (special.zeta(1 + x), special.zeta(3, x)),
        "The derivative in `x` is NaN below -1.",
    ),
    entry(
        "jvp yvp ivp kvp h1vp h2vp spherical_jn spherical_yn spherical_in spherical_kn",
        lambda x: (special.kvp(1, x, 2), special.spherical_yn(2, x - 1, True)),
        rtol=1e-14,
    ),
    entry(
        "polygamma multigammaln softplus",
        lambda x: (special.polygamma(2, x), special.multigammaln(x + 1, 2), special.softplus(x)),
        rtol=1e-14,
    ),
    Entry(
        numpy("factorial comb perm", "scipy.special"),
        counts,
        (np.arange(-2, 21),),
        rtol=1e-14,
        note="Exact results have the limits of any `int`. `factorial` refuses `extend`, and an "
        "exact result for a negative scalar.",
    ),
]

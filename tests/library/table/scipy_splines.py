"""SciPy's interpolators, captured and made inside an example, inside their knots and beyond."""

import numpy as np
from scipy import interpolate
from scipy.interpolate import bisplev, splev

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Splines and interpolation"

draw = Samples(0)
KNOTS = np.array([0.0, 0, 0, 0, 2, 3, 7, 9, 9, 9, 9])
CURVE = KNOTS, np.cos(np.arange(11)), 3
SURFACE = KNOTS, KNOTS[1:-1], np.cos(np.arange(42)), 3, 2
X = np.array([0, 1, 2.5, 3, 4.5, 5])
Y, Z = np.cos(X), np.cos(np.add.outer(X, X * X / 4))
POINTS, ROWS, TABLES = draw.uniform(-1, 6)[:4], draw.real(6)[:3], draw.real(4, 4)[:2]

LINE = interpolate.interp1d(X, Y, bounds_error=False, fill_value=(1, 2))
SMOOTHED = interpolate.UnivariateSpline(X, Y, s=0.01)
GRID = interpolate.RegularGridInterpolator((X, X), Z, "cubic", bounds_error=False, fill_value=None)
CUBIC = interpolate.CubicSpline(X, Y)

ROOTS = (
    "`roots` and `solve` take one curve with increasing breakpoints, and report a root at a "
    "breakpoint once, where SciPy may repeat or miss it."
)
NO_SMOOTHING = "Made inside only with `s=0` or with given knots. A captured one may be smoothed."


def named(names):
    return numpy(names, "scipy.interpolate")


def cubics(y):
    return (
        interpolate.CubicSpline(X, y, bc_type="natural").integrate(0.5, 4),
        interpolate.CubicHermiteSpline(X, y, y * y)([1.5, 6], 1),
        interpolate.PchipInterpolator(X, y).derivative()(0.5),
        interpolate.Akima1DInterpolator(X, y, method="makima")(2.0),
        interpolate.PPoly(y.reshape(2, 3), X[:4]).antiderivative()(2.0),
    )


def fitpack_functions(y):
    tck = interpolate.splrep(X, y)
    return splev(2, interpolate.splder(tck)), splev(2, interpolate.splantider(tck))


def fitpack_objects(y):
    return (
        interpolate.UnivariateSpline(X, y, k=2, s=0)(2.0, 1),
        interpolate.InterpolatedUnivariateSpline(X, y, k=1).integral(0.5, 9),
        interpolate.LSQUnivariateSpline(X, y, [2.0], k=1).get_residual(),
    )


ENTRIES = [
    Entry(
        "scipy.interpolate.splev",
        lambda x: (splev(x, CURVE), splev([x, 1], CURVE, der=2, ext=1), splev(x, CURVE, ext=3)),
        (draw.uniform(-1, 10),),
        rtol=1e-13,
        note="With `ext=3`, a derivative beyond the ends is refused.",
    ),
    Entry(
        "scipy.interpolate.splev",
        lambda x: splev(x, CURVE, ext=2),
        (np.array([1.0, 10]),),
        raises=True,
    ),
    Entry(
        "scipy.interpolate.bisplev",
        lambda x, y: (bisplev(x, y, SURFACE), bisplev([x, 11], y, SURFACE, dx=1)),
        (draw.uniform(-1, 10)[:8], draw.uniform(-1, 10)[:8]),
        rtol=1e-13,
    ),
    Entry(
        named("splint"),
        lambda x: interpolate.splint(1, x, CURVE),
        (POINTS,),
        rtol=1e-13,
        note="Without `full_output`.",
    ),
    Entry(named("splrep splder splantider"), fitpack_functions, (ROWS,), rtol=1e-13),
    Entry(
        named("splrep"),
        lambda y: interpolate.splrep(X, y, w=X + 1, k=1, t=[2.0])[1],
        (ROWS,),
        rtol=1e-13,
        note="With `s=0` or given knots, and without `full_output`. `per` needs an odd `k`.",
    ),
    Entry(
        named("sproot"),
        lambda y: interpolate.sproot((KNOTS, CURVE[1] + y[0] / 50, 3))[0],
        (ROWS[:, :1],),
        rtol=1e-13,
        note="An example with more than `mest` roots is refused.",
    ),
    Entry(
        named("interp1d"),
        lambda x, y: (LINE(x), interpolate.interp1d(X[::-1], y, fill_value="extrapolate")([x, 7])),
        (POINTS[:3], ROWS),
        rtol=1e-13,
    ),
    Entry(
        named("interp1d"), lambda y: interpolate.interp1d(X, y)(y + 2 * y[0]), (ROWS,), raises=True
    ),
    Entry(
        named("PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator"),
        cubics,
        (ROWS,),
        rtol=1e-13,
        note=f"{ROOTS} Not `extend` or the class methods.",
    ),
    Entry(named("CubicSpline"), lambda x: (CUBIC(x), CUBIC([x, 1], 2)), (POINTS,), rtol=1e-13),
    Entry(
        named("pchip_interpolate"),
        lambda y: interpolate.pchip_interpolate(X, y, 2.0, der=[0, 1]),
        (ROWS,),
        rtol=1e-13,
    ),
    Entry(
        named("BSpline NdBSpline"),
        lambda c: (
            interpolate.BSpline(KNOTS[1:-1], c, 2).integrate(1, 8),
            interpolate.NdBSpline((X[:4], X[:5]), c.reshape(2, 3), 1)([1.5, 2], nu=(1, 0)),
        ),
        (ROWS,),
        rtol=1e-13,
        note="Not `insert_knot`, the class methods, or `NdBSpline.derivative`.",
    ),
    Entry(
        named("make_interp_spline"),
        lambda y: interpolate.make_interp_spline(X, y, bc_type="clamped")(2.0),
        (ROWS,),
        rtol=1e-13,
        note="A periodic spline takes cubic time in the number of points.",
    ),
    Entry(
        named("make_lsq_spline"),
        lambda y: interpolate.make_lsq_spline(X, y, [0, 0, 2, 5, 5], 1).c,
        (ROWS,),
        rtol=1e-13,
        note="With the default `method`.",
    ),
    Entry(
        named("UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline"),
        fitpack_objects,
        (ROWS,),
        rtol=1e-13,
        note=NO_SMOOTHING,
    ),
    Entry(named("UnivariateSpline"), lambda x: SMOOTHED([x, 1]), (POINTS,), rtol=1e-13),
    Entry(
        named("RectBivariateSpline"),
        lambda z: interpolate.RectBivariateSpline(X[:4], X[:4], z, kx=2, ky=1)(0.5, [1.5, 9]),
        (TABLES,),
        rtol=1e-13,
        note="Made inside only with `s=0`. A captured one may be smoothed, or be a "
        "`SmoothBivariateSpline` or an `LSQBivariateSpline`.",
    ),
    Entry(
        named("RegularGridInterpolator interpn"),
        lambda x, z: (GRID((x, 2.0)), interpolate.interpn((X[:4], -X[:4]), z, [0.5, -x / 9 - 1])),
        (POINTS[:2], TABLES),
        rtol=1e-13,
        note="A cubic or quintic that is made inside is solved exactly, while SciPy stops at a "
        "residual of 1e-5, so they differ by about that. Not `solver` or the legacy methods.",
    ),
]

"""The interpolators against SciPy's: as plain Python for breadth, and compiled for the rest."""

import types

import numpy as np
import pytest
from scipy import interpolate

import loopwise as lw
from loopwise.frontend.objects import table
from tests.oracle import assert_refused, assert_same, assert_same_error, leaves

pytestmark = [
    pytest.mark.usefixtures("two_ways", "quick_code"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

rng = np.random.default_rng(0)
X = np.array([0, 1, 2.5, 3, 4.5, 4.75, 6, 7])
Y = np.array([1.0, 3, 3, 0, -2, -1, 4, 1])
Z = rng.normal(size=(8, 8))
CUBE = rng.normal(size=(2, 8, 3))
INSIDE = np.r_[X, (X[1:] + X[:-1]) / 2, rng.uniform(0, 7, 5)].reshape(4, 5)
ANYWHERE = np.r_[INSIDE.ravel(), -0.5, 8, -9, np.nan].reshape(4, 6)
PAIRS = np.c_[ANYWHERE.ravel(), rng.permutation(ANYWHERE.ravel())]


@pytest.fixture(scope="module")
def library():
    """`scipy.interpolate`, as the library has it."""
    found = {name: table.replacement(f"scipy.interpolate.{name}") for name in interpolate.__all__}
    return types.SimpleNamespace(**found)


def assert_agrees(library, use):
    for ours, theirs in zip(leaves(use(library)), leaves(use(interpolate)), strict=True):
        tolerance = 1e-5 if np.asarray(theirs).dtype == np.float32 else 1e-10
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def every_method(curve):
    return (
        [curve(ANYWHERE, nu, way) for nu in (0, 1, 4) for way in (None, False, "periodic")],
        [curve.integrate(*ends, way) for ends in [(0.3, 5), (16, -2)] for way in (None, False)],
        curve.integrate(-8.5, 17, "periodic"),
        (curve(1), curve.c, curve.derivative().c, curve.antiderivative(2)(ANYWHERE)),
    )


@pytest.mark.parametrize(
    "kind", ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "cubic", 2]
)
@pytest.mark.parametrize("fill", ["extrapolate", np.nan, (-1, 5)])
def test_interp1d(library, kind, fill):
    order, single = rng.permutation(8), np.float32
    for x, y, points in [
        (X[order], Y[order], ANYWHERE),
        (X, CUBE, ANYWHERE),
        (single(X), single(Y), single(ANYWHERE)),
        (np.arange(8), np.arange(8) ** 2, 3),
        (X, Y * 1j + X, ANYWHERE),
    ]:
        options = {"axis": np.ndim(y) // 2, "bounds_error": False, "fill_value": fill}
        assert_agrees(library, lambda m: m.interp1d(x, y, kind, **options)(points))


@pytest.mark.parametrize("count", [2, 3, 4, 8])
@pytest.mark.parametrize(
    "make",
    [
        lambda m, x, y: m.CubicSpline(x, y),
        lambda m, x, y: m.CubicSpline(x, y * 1j + x, bc_type="natural"),
        lambda m, x, y: m.CubicSpline(x, y, bc_type=("not-a-knot", (2, 1.5))),
        lambda m, x, y: m.CubicSpline(x, y, bc_type=((1, -2), "not-a-knot")),
        lambda m, x, y: m.CubicSpline(x, np.r_[y[:-1], y[0]], bc_type="periodic"),
        lambda m, x, y: m.CubicSpline(x, CUBE[:, : len(x)], 1, ("clamped", (2, CUBE[:, 0]))),
        lambda m, x, y: m.CubicHermiteSpline(x, y, x - y),
        lambda m, x, y: m.PchipInterpolator(x, y),
        lambda m, x, y: m.PchipInterpolator(x, CUBE[:, : len(x)], axis=-2),
        lambda m, x, y: m.Akima1DInterpolator(x, y),
        lambda m, x, y: m.Akima1DInterpolator(x, Z[: len(x)], method="makima", extrapolate=True),
        lambda m, x, y: m.PPoly(CUBE.T[:, : len(x) - 1], x),
    ],
)
def test_piecewise_polynomials(library, make, count):
    assert_agrees(library, lambda m: every_method(make(m, X[:count], Y[:count])))


@pytest.mark.parametrize(
    "make",
    [
        *(lambda m, k=k: m.make_interp_spline(X, Y, k) for k in range(1, 6)),
        *(lambda m, k=k: m.make_interp_spline(X, Y, k, bc_type="periodic") for k in range(2, 6)),
        lambda m: m.make_interp_spline(X, CUBE, bc_type=("natural", "clamped"), axis=1),
        lambda m: m.make_interp_spline(X, Y, 5, bc_type=([(2, 1), (1, 0)], [(1, 2), (3, 0)])),
        lambda m: m.make_interp_spline(X, Y, 2, bc_type=(None, [(1, 2)])),
        lambda m: m.make_interp_spline(X, Y, t=[-1, -1, -1, -1, 2, 3, 4, 5, 8, 8, 8, 8]),
        lambda m: m.make_lsq_spline(X, Z, [0, 0, 0, 3, 3, 7, 7, 7], 2, w=X + 1),
        lambda m: m.BSpline(X, Y, 2),
    ],
)
def test_b_splines(library, make):
    assert_agrees(library, lambda m: every_method(make(m)))


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_widths_of_very_different_sizes(library, scale):
    x = scale * np.cumsum(10.0 ** np.linspace(-3, 1, 200))
    y, points = np.sin(x / x[-1] * 9), np.sqrt(x[1:] * x[:-1])
    for name in "CubicSpline", "make_interp_spline":
        ours = getattr(library, name)(x, y, bc_type="natural")(points)
        np.testing.assert_allclose(
            ours, interpolate.CubicSpline(x, y, bc_type="natural")(points), atol=1e-12
        )


@pytest.mark.parametrize("k", range(1, 6))
def test_fitpack(library, k):
    def use(m):
        tck, curve = m.splrep(X, Y, k=k, xb=-1), m.UnivariateSpline(X, Y, k=k, s=0, ext="const")
        fit = m.LSQUnivariateSpline(X, Y, [3.5], X + 1, k=k)
        surface = m.RectBivariateSpline(X, X[:6], Z[:, :6], kx=k, ky=2)
        return (
            (tck, m.splder(tck), m.splantider(tck, 2), m.splint(9, 0.5, tck)),
            [m.splev(ANYWHERE, tck, der, ext) for der in (0, 1) for ext in (0, 1)],
            m.splev(2, (tck[0], [tck[1], -tck[1]], k)),
            (curve(ANYWHERE), curve.derivative()(ANYWHERE), curve.derivatives(2), curve([])),
            (fit.get_knots(), fit.get_coeffs(), fit.get_residual(), fit.integral(1, 2)),
            (surface(X - 1, 2), surface.ev(ANYWHERE, 1, dy=1), surface.integral(-1, 3, 4, 1)),
            surface.partial_derivative(min(k - 1, 1), 1)(1, X),
            [m.bisplev(x, y, (*surface.tck, k, 2)) for x in (1, X) for y in ([2], X)],
            m.splrep(X, Y, k=k, per=k % 2)[0],
        )

    assert_agrees(library, use)


@pytest.mark.parametrize("method", ["linear", "nearest", "slinear", "pchip"])
@pytest.mark.parametrize("fill", [None, 7])
def test_grids(library, method, fill):
    def use(m):
        points = PAIRS[~np.isnan(PAIRS).any(1)] if method == "pchip" else PAIRS
        grid = m.RegularGridInterpolator((X, X[::-1]), np.dstack([Z, -Z]), method, False, fill)
        return (
            (grid(points), grid((1, 2)), grid([1, 2]), grid((INSIDE, 2), "nearest"), grid.values),
            m.interpn((X, X), Z, (1, 2), method),
            m.interpn((X[::-1],), Y, [1, 2.2], method),
            m.interpn((X, X), Z, PAIRS, "splinef2d", False, 3),
        )

    if method == "slinear":  # SciPy's own is exact only with a direct solver.
        np.testing.assert_allclose(
            library.RegularGridInterpolator((X, X), Z, method, False, fill)(PAIRS),
            interpolate.RegularGridInterpolator((X, X), Z, "linear", False, fill)(PAIRS),
            atol=1e-12,
        )
    else:
        assert_agrees(library, use)


@pytest.mark.parametrize(("method", "k"), [("cubic", 3), ("quintic", 5)])
def test_a_spline_on_a_grid_is_the_exact_one(library, method, k):
    exact = interpolate.RectBivariateSpline(X, X, Z, kx=k, ky=k).ev(INSIDE, 2, dx=1)
    ours = library.RegularGridInterpolator((X, X), Z, method)((INSIDE, 2), nu=(1, 0))
    np.testing.assert_allclose(ours, exact, atol=1e-10)


def test_roots(library):
    def use(m):
        curve = m.CubicSpline(X, Y)
        return (
            [m.PPoly(Z[:order, :7], X).solve(0.1) for order in range(1, 7)],
            (curve.solve(0.5), curve.derivative().roots(extrapolate=False)),
            m.PPoly([[1, 0, -1, 1]], X[:5]).roots(),
            m.PPoly([[1], [-2], [1]], [0, 3]).roots(),
            m.sproot(m.splrep(X, Y - 0.5)),
            m.InterpolatedUnivariateSpline(X, Y - 0.5).roots(),
        )

    assert_agrees(library, use)


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.interp1d(X, Y)([1, 9, -1, -2]),
        lambda m: m.interp1d(X, Y, "bent"),
        lambda m: m.interp1d(X, Y[1:]),
        lambda m: m.interp1d(X, Y, bounds_error=True, fill_value="extrapolate"),
        lambda m: m.interp1d(X, Z, fill_value=[1, 2, 3]),
        lambda m: m.interp1d(X[:3], Y[:3], "cubic"),
        lambda m: m.interp1d(Y, X, "cubic"),
        lambda m: m.CubicSpline(Y, X),
        lambda m: m.CubicSpline(X, Y / Y),
        lambda m: m.CubicSpline(X, X, bc_type="periodic"),
        lambda m: m.CubicSpline(X, Z, bc_type=((1, 0), "natural")),
        lambda m: m.CubicSpline(X, Y).integrate(np.nan, 1),
        lambda m: m.PPoly(Z[:, 1:], Y),
        lambda m: m.BSpline(X, Y[:2], 1),
        lambda m: m.BSpline([0, 0, 1, 1, 2, 2], Y[:4], 1).derivative(),
        lambda m: m.make_interp_spline(X, Y, 2, bc_type="natural"),
        lambda m: m.make_interp_spline(X[:6], Y[:6], t=[0, 0, 0, 0, 0.1, 0.2, 5, 5, 5, 5]),
        lambda m: m.splrep(X, Y, k=6),
        lambda m: m.splrep(Y, X),
        lambda m: m.UnivariateSpline(X, Y, s=0, ext="raise")(9),
        lambda m: m.RectBivariateSpline(X, X, Z)(Y, 1),
        lambda m: m.RegularGridInterpolator((X, Y), Z),
        lambda m: m.interpn((X, X), Z, [1, np.nan]),
    ],
)
def test_errors(library, use):
    with pytest.raises(Exception) as theirs:
        use(interpolate)
    with pytest.raises(theirs.type) as ours:
        use(library)
    assert str(ours.value) == str(theirs.value)


LONG = np.linspace(0, 7, 2000)


@pytest.mark.parametrize(
    "curve",
    [
        interpolate.interp1d(LONG, np.sin(LONG)),
        interpolate.interp1d(X, CUBE, "quadratic", axis=1),
        interpolate.interp1d(X, Y, "nearest-up"),
        interpolate.interp1d(X, Z, "previous", fill_value="extrapolate"),
        interpolate.PchipInterpolator(LONG, np.sin(LONG)).derivative(),
        interpolate.PPoly(Z[:3, :7], X[::-1]),
        interpolate.make_interp_spline(X, Y, bc_type="periodic"),
        interpolate.InterpolatedUnivariateSpline(LONG, np.sin(LONG)).antiderivative(),
    ],
    ids=lambda curve: type(curve).__name__,
)
def test_captured_curves(curve):
    assert_same(lambda x: (curve(x[0]), curve(x)), INSIDE, rtol=1e-12)


def test_captured_surfaces():
    grid = interpolate.RegularGridInterpolator((X, X, X[:2]), rng.normal(size=(8, 8, 2, 3)))
    x, y = rng.uniform(0, 7, (2, 40))
    scattered = interpolate.SmoothBivariateSpline(x, y, np.sin(x) + y, kx=4, ky=4, s=40)
    sloped = interpolate.RectBivariateSpline(X, X, Z).partial_derivative(1, 0)

    def look_up(p):
        return grid((p[0], p[1], 0.5)), scattered.ev(p[0], p[1]), sloped(p[0], X[:2])

    assert_same(look_up, INSIDE, rtol=1e-12)


def test_a_change_to_a_captured_table_is_seen():
    line = interpolate.interp1d(X, Y, bounds_error=False)
    compiled = lw.vmap(lambda x: line(x))
    compiled(X + 0.5)
    line.y[:] *= 2
    line.fill_value = 7
    np.testing.assert_allclose(compiled(X + 0.5), line(X + 0.5))


def test_lengths_may_depend_on_the_example():
    def through_the_positive(y):
        x, y = X[y > -1], y[y > -1]
        curve = interpolate.CubicSpline(x, y)
        turns = curve.derivative().roots(extrapolate=False)
        return np.sum(curve(turns)), isinstance(curve.derivative(), interpolate.CubicSpline)

    assert_same(through_the_positive, Z, rtol=1e-11)


def test_the_example_with_bad_data_fails():
    assert_same_error(lambda x: interpolate.PchipInterpolator(x, Y)(1.0), [X, Y])


@pytest.mark.parametrize(
    ("use", "match"),
    [
        (lambda y: interpolate.UnivariateSpline(X, y)(1.0), "`s`"),
        (lambda y: interpolate.splrep(X, y, s=0.5), "`s`"),
        (lambda y: interpolate.splrep(X, y, w=X + 1), "`s`"),
        (lambda y: interpolate.splrep(X, y, full_output=1), "`full_output`"),
        (lambda y: interpolate.RectBivariateSpline(X, X, Z * y, s=1)(1, 1), "`s`"),
        (lambda y: interpolate.RegularGridInterpolator((X,), y, "cubic_legacy")(X), "`method`"),
        (lambda y: interpolate.CubicSpline(X, Z * y).roots(), "several polynomials"),
        (lambda y: interpolate.CubicSpline(X, y).extend(Z, X), "extend"),
        (lambda y: interpolate.CubicSpline(X, y), "cannot leave"),
    ],
)
def test_refusals(use, match):
    assert_refused(use, Z, match=match)


def assert_slopes(function, points):
    steps = 1e-6 * np.eye(points[0].size).reshape(-1, *points.shape[1:])
    central = [[(function(x + h) - function(x - h)) / 2e-6 for h in steps] for x in points]
    slopes = lw.vmap(lw.grad(function))(points)
    np.testing.assert_allclose(slopes, np.reshape(central, points.shape), 1e-4, 1e-4)


@pytest.mark.parametrize(
    "curve",
    [
        interpolate.interp1d(X, Y, bounds_error=False, fill_value=(1, 1)),
        interpolate.interp1d(X, Y, fill_value="extrapolate"),
        interpolate.interp1d(X, Y, "slinear", bounds_error=False, fill_value=1),
        interpolate.InterpolatedUnivariateSpline(X, Y, k=1, ext="const"),
        interpolate.InterpolatedUnivariateSpline(X, Y - 1, k=1, ext="zeros"),
        interpolate.BSpline(np.r_[0, X, 7], Y, 1, "periodic"),
        interpolate.BSpline([0, 0, 0, 1, 1, 3, 7, 7, 7], Y, 2),
        interpolate.PchipInterpolator(X, Y).derivative(),
        interpolate.CubicSpline(X, Y, bc_type="periodic").derivative(2),
    ],
    ids=lambda curve: type(curve).__name__,
)
def test_the_slope_at_a_knot_is_the_mean_of_the_two_sides(curve):
    assert_slopes(lambda x: curve(x)[()], X)


def test_the_slope_at_the_end_of_a_table_is_that_of_its_line():
    line = interpolate.interp1d(X, Y)
    assert lw.vmap(lw.grad(lambda x: line(x)[()]))(X[[0, -1]]).tolist() == [2, -3]


def test_slopes_on_the_lines_of_a_grid():
    points = np.array([[1, 2.5], [3, 0.2], [0.5, 4.5]])
    assert_slopes(lambda p: interpolate.interpn((X, X[::-1]), Z, p)[0], points)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y: interpolate.interp1d(x, y)(X[1:-1]),
        lambda x, y: interpolate.CubicSpline(x, y)(X),
        lambda x, y: interpolate.CubicSpline(x, y).solve(0.5, extrapolate=False),
        lambda x, y: interpolate.PchipInterpolator(x, y)(X + 0.1),
        lambda x, y: interpolate.make_interp_spline(x, y, bc_type="natural")(X + 0.1),
    ],
)
def test_slopes_in_the_knots_and_the_data(use):
    assert_slopes(lambda data: np.sum(np.sin(use(*data))), np.array([[X, Y]]))


def test_the_curvature_at_a_knot_is_the_mean_of_the_two_sides():
    curve = interpolate.PchipInterpolator(X, Y)
    found = lw.vmap(lw.grad(lw.grad(lambda x: curve(x)[()])))(X)
    np.testing.assert_allclose(found, (curve(X - 1e-12, 2) + curve(X, 2)) / 2, atol=1e-8)


def test_slopes_in_a_table_that_examples_share():
    def total(y):
        curve = interpolate.CubicSpline(X, y)
        return np.sum(lw.vmap(lambda x: curve(x))(INSIDE[3]))

    weights = interpolate.CubicSpline(X, np.eye(8))(INSIDE[3]).sum(0)
    np.testing.assert_allclose(lw.grad(total)(Y), weights, atol=1e-12)


def test_a_spline_of_low_degree_shares_its_values():
    def edited(x):
        y = np.array([x, 1.0, 2.0])
        line = interpolate.make_interp_spline([0, 1, 2], y, k=1)
        y *= 2
        return line(0.5)

    assert_same(edited, [1.0, 3.0])

"""The functions that may be run while compiling, when all their arguments are constants.

Each is known to compute from its arguments alone, and to change nothing. What is not listed here is
never run, since its first answer would stand for every example and every call.
"""

import sys

EVERY = "*"

_FUNCTIONS = {
    "builtins": """ascii bin bytes chr frozenset hex issubclass oct ord""",
    "cmath": EVERY,
    "math": EVERY,
    "numpy": """array_equiv asarray_chkfinite asfortranarray bartlett base_repr binary_repr
        blackman block broadcast_shapes busday_count busday_offset can_cast common_type
        diag_indices diag_indices_from diagflat dsplit dtype einsum_path finfo
        format_float_positional format_float_scientific frombuffer fromiter fromstring geomspace
        hamming hanning histogram2d histogram_bin_edges histogramdd i0 iinfo indices intersect1d
        is_busday isdtype isscalar issubdtype iterable kaiser lexsort mask_indices min_scalar_type
        mintypecode nanpercentile nanquantile packbits poly polydiv
        promote_types ravel_multi_index real_if_close roots setdiff1d setxor1d sort_complex
        tril_indices tril_indices_from trim_zeros triu_indices triu_indices_from union1d unique
        unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unstack
        rollaxis unwrap vander""",
    "numpy.lib.scimath": EVERY,
    "numpy.fft": EVERY,
    "numpy.lib.array_utils": "normalize_axis_index normalize_axis_tuple",
    "numpy.linalg": EVERY,
    **{
        f"numpy.polynomial.{family}": EVERY
        for family in ["chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial"]
    },
    "scipy.constants": "convert_temperature lambda2nu nu2lambda precision unit value",
    "scipy.fft": """dct dctn dst dstn fft fft2 fftfreq fftn fftshift idct idctn idst idstn ifft
        ifft2 ifftn ifftshift irfft next_fast_len rfft rfftfreq""",
    "scipy.integrate": """cumulative_simpson cumulative_trapezoid newton_cotes romb simpson
        trapezoid""",
    "scipy.interpolate": "lagrange make_interp_spline pade pchip_interpolate splev splrep",
    "scipy.linalg": EVERY,
    "scipy.ndimage": """convolve convolve1d correlate correlate1d gaussian_filter gaussian_filter1d
        laplace maximum_filter median_filter minimum_filter sobel uniform_filter""",
    "scipy.optimize": "isotonic_regression linear_sum_assignment nnls",
    "scipy.signal": """bessel bilinear butter cheby1 cheby2 cont2discrete convolve correlate
        detrend ellip fftconvolve filtfilt firwin freqz get_window hilbert iirfilter iirnotch
        lfilter lfilter_zi savgol_coeffs savgol_filter sosfilt sosfilt_zi tf2sos tf2ss""",
    "scipy.signal.windows": EVERY,
    "scipy.spatial.distance": EVERY,
    "scipy.special": EVERY,
    "scipy.stats": """entropy gmean hmean iqr kurtosis linregress median_abs_deviation moment
        rankdata sem skew trim_mean variation zscore""",
    "statistics": """correlation covariance fmean geometric_mean harmonic_mean linear_regression
        mean median median_grouped median_high median_low mode multimode pstdev pvariance
        quantiles stdev variance""",
}
"""By public module. `EVERY` is for those whose names all qualify, apart from `_STATEFUL`."""
_STATEFUL = {"errstate", "geterr", "seterr", "test"}

_DISTRIBUTIONS = """__call__ cdf entropy freeze interval isf logcdf logpdf logpmf logsf mean median
    moment pdf pmf ppf sf stats std support var"""
_SPLINES = "__call__ antiderivative derivative integral integrate roots solve"
_ROTATIONS = """apply as_euler as_matrix as_quat as_rotvec from_euler from_matrix from_quat
    from_rotvec inv"""

_CLASSES = {
    "builtins": {"float": "fromhex", "int": "from_bytes", "str": "maketrans"},
    "fractions": {"Fraction": EVERY},
    "numpy": {"poly1d": EVERY},
    "numpy.lib._index_tricks_impl": {"nd_grid": ""},
    "numpy.polynomial._polybase": {"ABCPolyBase": EVERY},
    "scipy.interpolate": dict.fromkeys(
        ["BPoly", "BSpline", "PPoly", "RegularGridInterpolator", "UnivariateSpline", "interp1d"],
        _SPLINES,
    ),
    "scipy.sparse": dict.fromkeys(("sparray", "spmatrix"), "diagonal dot sum toarray"),
    "scipy.spatial.transform": {"Rotation": _ROTATIONS},
    "scipy.special._orthogonal": {"orthopoly1d": EVERY},
    "scipy.stats._multivariate": dict.fromkeys(
        ("multi_rv_frozen", "multi_rv_generic"), _DISTRIBUTIONS
    ),
    "scipy.stats": dict.fromkeys(("rv_continuous", "rv_discrete"), _DISTRIBUTIONS),
    "scipy.stats.distributions": {"rv_frozen": _DISTRIBUTIONS},
}
"""Making an instance is pure, as are its operators and these of its methods."""


def is_pure(function: object) -> bool:
    name = getattr(function, "__name__", None)
    if not isinstance(name, str) or name.startswith("_") or name in _STATEFUL:
        return False
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    if isinstance(function, type) and is_value_class(function):
        return True
    homes = (home for home, names in _FUNCTIONS.items() if names is EVERY or name in names.split())
    return any(
        vars(sys.modules[home]).get(name) is function for home in homes if home in sys.modules
    )


def _methods_of(kind: type) -> str | None:
    for home, classes in _CLASSES.items():
        for name, methods in classes.items() if home in sys.modules else ():
            is_theirs = kind.__module__.partition(".")[0] == home.partition(".")[0]
            if is_theirs and issubclass(kind, getattr(sys.modules[home], name, ())):
                return methods
    return None


def is_value_class(kind: type) -> bool:
    return kind.__module__ != "builtins" and _methods_of(kind) is not None


def is_pure_method(kind: type, name: str) -> bool:
    methods = _methods_of(kind) or ""
    return name in methods.split() or (methods is EVERY and not name.startswith("__set"))

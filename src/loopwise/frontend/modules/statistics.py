"""Statistics of constants are left to Python, which also takes fractions and strings."""

import functools
import sys

from loopwise.frontend.objects import foreign, protocol, table
from loopwise.frontend.objects.table import native

_NAMES = """correlation covariance fmean geometric_mean harmonic_mean linear_regression mean median
    median_grouped median_high median_low mode multimode pstdev pvariance quantiles stdev
    variance"""


def _statistic(name: str, /, *args: object, **kwargs: object) -> object:
    if protocol.is_concrete((args, kwargs)):
        return foreign.call_on_constants(getattr(sys.modules["statistics"], name), args, kwargs)
    return table.call_replacement(f"statistics.{name}", *args, **kwargs)


for _name in _NAMES.split():
    native(f"statistics.{_name}")(functools.partial(_statistic, _name))

"""Library functions, run as plain Python, against the functions that they stand in for."""

import pkgutil
import warnings

import numpy as np
import pytest

from loopwise.frontend.objects import table
from tests.oracle import leaves


def assert_like_original(name, *args, **kwargs):
    """The same dtypes, shapes and values, or the same class of exception."""
    original, replacement = pkgutil.resolve_name(name), table.replacement(name)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = leaves(original(*args, **kwargs))
        except Exception as error:
            with pytest.raises(type(error)):
                replacement(*args, **kwargs)
            return
        actual = leaves(replacement(*args, **kwargs))
    for found, wanted in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        is_single = any(np.asarray(x).dtype in (np.float32, np.complex64) for x in args)
        bound = (1e-5 if is_single else 1e-11) if wanted.dtype.kind in "fc" else 0
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        message = f"{name} of {[np.shape(x) or x for x in args]} with {kwargs}"
        np.testing.assert_allclose(found, wanted, 0, bound * scale, err_msg=message, strict=True)

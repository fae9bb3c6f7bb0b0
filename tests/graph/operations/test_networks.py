"""What TensorFlow cannot show on a CPU: other layouts, groups and empty results."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph.operations.activations import relu6
from loopwise.graph.operations.convolution import convolve
from loopwise.graph.operations.elementwise import clip
from loopwise.graph.operations.pooling import max_pool
from loopwise.graph.operations.registry import OPERATIONS
from tests.graph.operations.cases import FILTERS, IMAGES, f8, normal
from tests.graph.operations.programs import call

ORDER = [0, 3, 1, 2]
WINDOW = {"strides": (1, 2, 3, 1), "padding": "SAME", "ksize": (1, 3, 2, 1)}
PADDED = WINDOW | {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 2, 0, 1, 0, 0)}


def channels_first(attrs):
    def reordered(x):
        return tuple(np.reshape(x, (4, -1))[ORDER].ravel().tolist()) if type(x) is tuple else x

    return {key: reordered(x) for key, x in attrs.items()} | {"data_format": "NCHW"}


@pytest.mark.parametrize(
    ("name", "rest", "attrs"),
    [
        ("Conv2D", [FILTERS], PADDED | {"dilations": (1, 2, 1, 1)}),
        ("DepthwiseConv2dNative", [FILTERS], WINDOW),
        ("MaxPool", [], PADDED),
        ("AvgPool", [], WINDOW),
        ("DepthToSpace", [], {"block_size": 2}),
    ],
)
def test_channels_first(name, rest, attrs):
    got = call(name, IMAGES.transpose(ORDER), *rest, **channels_first(attrs))
    wanted = call(name, IMAGES, *rest, **attrs).transpose(ORDER)
    np.testing.assert_allclose(got, wanted, 1e-6, strict=True)


def test_gradient_steps_of_a_grouped_convolution_match_its_derivative():
    attrs = channels_first(PADDED | {"dilations": (1, 1, 2, 1)})
    del attrs["ksize"]
    x, filters = normal(2, 4, 6, 7, dtype=f8), normal(3, 2, 2, 6, dtype=f8)
    y, pull = lw.vjp(lambda x, w: convolve(x, w, **attrs), x, filters)
    dy = normal(*y.shape, dtype=f8)
    dx, dfilters = pull(dy)
    got = call("Conv2DBackpropInput", list(x.shape), filters, dy, **attrs)
    np.testing.assert_allclose(got, dx, atol=1e-12)
    got = call("Conv2DBackpropFilter", x, list(filters.shape), dy, **attrs)
    np.testing.assert_allclose(got, dfilters, atol=1e-12)


def test_a_window_with_no_position():
    y = call("Conv2D", IMAGES[:, :2], FILTERS, strides=(1, 1, 1, 1), padding="VALID")
    assert y.shape == (2, 0, 6, 2)


def test_slopes_at_corners_are_tensorflows():
    def total(x):
        return (relu6(x) + 10 * clip(x, np.float64(0), np.float64(6))).sum()

    slopes = lw.grad(total, backend="numpy")(np.array([-1.0, 0, 1, 6, 7]))
    assert slopes.tolist() == [0, 10, 11, 10, 0]


def test_ties_give_their_slope_to_the_first():
    maximum, minimum = (OPERATIONS[name].function for name in ("Maximum", "Minimum"))
    window = {"ksize": (1, 1, 3, 1), "strides": (1, 1, 1, 1), "padding": "VALID"}

    def total(x):
        pooled = max_pool(x.reshape(1, 1, 3, 1), data_format="NHWC", **window)
        return pooled.sum() + 10 * maximum(x[2], x[1]) + 100 * minimum(x[1], x[2])

    assert lw.grad(total, backend="numpy")(np.array([0.0, 1, 1])).tolist() == [0, 101, 10]


@pytest.mark.parametrize("name", ["SelfAdjointEigV2", "Svd"])
def test_compiled_vectors_have_the_signs_of_plain_ones(name):
    function, a = OPERATIONS[name].function, normal(3, 3, dtype=f8)
    for got, wanted in zip(lw.jit(function, backend="numpy")(a), function(a), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-12)

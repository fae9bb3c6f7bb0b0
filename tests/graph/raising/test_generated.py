import itertools

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph.plan import plan
from loopwise.graph.raising import as_function
from tests.graph.raising.generator import nested, tangled


def differences(function, point, step=1e-6):
    units = np.eye(len(point)) * step
    return np.array([(function(point + u) - function(point - u)) / (2 * step) for u in units])


def check_nested(seed, depth=2):
    g, inputs, y = nested(seed, depth)
    points = np.random.default_rng(seed).normal(size=(5, 4))

    def run(fetches, point, engine="dataflow"):
        feeds = dict(zip(inputs, (point[0], point[1:])))
        return np.hstack(g.run(fetches, feeds, engine=engine))

    function = g.as_function(inputs, [y])
    wanted = [run([y], point)[0] for point in points]
    np.testing.assert_allclose(lw.vmap(function)(points[:, 0], points[:, 1:])[0], wanted, 1e-9)

    gradients = g.gradients(y, inputs)
    for point in points[:2]:
        slopes = differences(lambda p: run([y], p)[0], point)
        np.testing.assert_allclose(run(gradients, point), slopes, 1e-5, 1e-6)
        np.testing.assert_allclose(run([y, *gradients], point, "native")[1:], slopes, 1e-5, 1e-6)


def check_tangled(seed, backend="numpy"):
    w, inputs, results = tangled(seed)
    for y in results:
        function = as_function(plan(w, [y], [x.key for x in inputs]), inputs)
        compiled = lw.jit(function, backend=backend)
        for a, b, c in itertools.product([-2, 1], [-3, 5], [-1, 0, 4]):
            try:
                wanted = w.run(y, a=a, b=b, c=c)[0]
            except ValueError as error:
                assert "is dead" in str(error)
                with pytest.raises(ValueError, match="is dead"):
                    compiled(a, b, c)
            else:
                assert compiled(a, b, c) == (wanted,)


@pytest.mark.parametrize("seed", range(2))
def test_nested_loops_and_conditionals(seed):
    check_nested(seed)


@pytest.mark.parametrize("seed", range(12))
def test_switches_and_merges_without_structure(seed):
    check_tangled(seed)

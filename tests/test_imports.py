"""The shape of the import graph, beyond the layers that `lint-imports` checks."""

import subprocess
import sys

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

LARGEST_CYCLE = 4


def cycles():
    """The groups of modules that all import each other, if only lazily or for their types."""
    graph = grimp.build_graph("loopwise", cache_dir=None)
    modules = np.array(sorted(graph.modules))
    imports = [np.isin(modules, [*graph.find_modules_directly_imported_by(x)]) for x in modules]
    count, labels = connected_components(np.array(imports), connection="strong")
    groups = (modules[labels == k].tolist() for k in range(count))
    return [group for group in groups if len(group) > 1]


def test_cycles_are_small():
    assert [cycle for cycle in cycles() if len(cycle) > LARGEST_CYCLE] == []


def test_importing_loopwise_loads_no_heavy_library():
    script = "import sys, loopwise; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "jax", "llvmlite", "logging", "numba", "scipy", "torch", "tqdm"} & {*loaded}

"""Every primitive has a rule, or an explicit refusal, in every table."""

import importlib
import pkgutil

import numpy as np
import pytest

import loopwise as lw
from loopwise import ir, ops
from loopwise.ir.core import PRIMITIVES
from loopwise.ops import unbounded

for module in pkgutil.walk_packages(lw.__path__, "loopwise."):
    if module.name.split(".")[1] in ("backends", "graph", "ops", "transforms"):
        importlib.import_module(module.name)

OURS = [x for x in PRIMITIVES.values() if type(x).__module__.startswith("loopwise.")]
TABLES = [*ir.Rules.tables]


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.purpose)
def test_table_lists_every_primitive(table):
    concerned = [x for x in OURS if isinstance(x, table.within)]
    assert concerned
    assert [str(x) for x in concerned if table.key(x) is None] == []
    assert ir.Primitive not in table.rules


def test_computed_primitive_has_a_definition_and_a_derivative():
    def inherits(primitive, *methods):
        return all(getattr(type(primitive), x) is getattr(ir.Computed, x) for x in methods)

    computed = [x for x in OURS if isinstance(x, ir.Computed)]
    assert [str(x) for x in computed if inherits(x, "evaluate")] == []
    lacking = {x for x in computed if inherits(x, "tangent", "linear_in", "differentiable")}
    constant = {ops.iota, ops.sift, unbounded.extent, unbounded.empty}
    ruled_elsewhere = {ops.call, ops.ufunc_loop}
    assert lacking == constant | ruled_elsewhere


def test_unlisted_primitive_is_refused_by_name():
    op = ir.Op(ops.add, [ir.constant(np.float64(1))] * 2, (), {}, None)
    table = ir.Rules("anything")
    ir.Rules.tables.remove(table)
    with pytest.raises(lw.UnsupportedError, match="`add` has no rule for anything"):
        table[op]

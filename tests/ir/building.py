"""Making IR functions, by hand or from Python."""

import numpy as np

from loopwise import frontend, ir
from loopwise.driver import passes, pipeline
from loopwise.driver.options import Options

FLOAT = ir.Type(np.dtype(float))
INT = ir.Type(ir.INDEX)


def build(body, *types):
    """The function whose ops `body` emits when it is called on parameters of these types."""
    with ir.Builder().active() as builder:
        builder.root.results = list(body(*map(builder.root.add_param, types)))
    return ir.Function("main", builder.root)


def translate(fn, *args):
    return frontend.translate(fn, args, {}, frontend.History())


def machine_code(translation, target=None):
    plan = passes.Plan(Options(strategy="lanes"), translation.strided)
    function = passes.run(translation.function, plan, passes.ARRAYS)
    return pipeline.to_machine_code(function, plan, target)[0]


def names(ops):
    return [op.primitive.name for op in ops]

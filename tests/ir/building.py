"""Making IR functions, by hand or from Python."""

import numpy as np

from loopwise import frontend, ir

FLOAT = ir.Type(np.dtype(float))
INT = ir.Type(ir.INDEX)


def build(body, *types):
    """The function whose ops `body` emits when it is called on parameters of these types."""
    with ir.Builder().active() as builder:
        builder.root.results = list(body(*map(builder.root.add_param, types)))
    return ir.Function("main", builder.root)


def translate(fn, *args):
    return frontend.translate(fn, args, {}, frontend.History())


def names(ops):
    return [op.primitive.name for op in ops]

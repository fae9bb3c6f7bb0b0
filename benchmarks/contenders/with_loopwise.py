"""loopwise: the plain source, with NumPy arrays in and out."""

from functools import partial

import loopwise as lw

DERIVATIVES = {
    "grad": lw.grad,
    "reverse": partial(lw.jacobian, mode="reverse"),
    "jacobian": lw.jacobian,
    "hessian": lw.hessian,
}


def per_example(workload, **options):
    if workload.derivative:
        return DERIVATIVES[workload.derivative](workload.program, workload.argnums, **options)
    return workload.program if workload.in_axes else lw.jit(workload.program, **options)


def forms(workload, args, **options):
    if workload.in_axes:
        return {"": partial(lw.vmap(per_example(workload), workload.in_axes, **options), *args)}
    return {"": partial(per_example(workload, **options), *args)}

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


def hold_to_avx2():
    """Compile for a Haswell from now on. Gives whether this processor can run that."""
    from loopwise.backends.llvm import target

    features = ["+avx2", "+fma", "+bmi", "+bmi2"]
    haswell = target.Target(target.host().triple, "haswell", ",".join(features))
    can_run = {*features} <= {*target.host().features.split(",")}
    target.host = lambda: haswell
    return can_run


def forms(workload, args, avx2=False, **options):
    if avx2 and not hold_to_avx2():
        return {}
    if workload.in_axes:
        return {"": partial(lw.vmap(per_example(workload), workload.in_axes, **options), *args)}
    return {"": partial(per_example(workload, **options), *args)}

"""Plain Python: the loop itself, on Python's numbers, which are faster there than NumPy's."""

import numpy as np


def forms(workload, args):
    if workload.derivative:
        return {}
    if workload.in_axes is None:
        numbers = [arg.item() for arg in args]
        return {"": lambda: workload.program(*numbers)}
    columns = [arg.tolist() if arg.ndim == 1 else arg for arg in args]
    return {"": lambda: np.array(list(map(workload.program, *columns)))}

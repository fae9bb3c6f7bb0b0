"""What `np.nditer` has to know of an array's layout."""

from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.table import native
from loopwise.library import intrinsics
from loopwise.ops import Window


@native(f"{intrinsics.__name__}.is_in_memory_order")
def is_in_memory_order(a: Array) -> bool:
    windows = (x for x in a.steps if isinstance(x, Window))
    go_forward = all(type(by) is int and by >= 0 for x in windows for row in x.steps for by in row)
    return go_forward and not a.cell.permuted and not a.is_permuted()

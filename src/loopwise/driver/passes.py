"""Every pass between the front end and a back end, in order.

Differentiation is not among them: it happens while tracing, since the program goes on with its
results.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from loopwise.driver.options import Options
from loopwise.ir import Function, Op
from loopwise.transforms.batch import batch
from loopwise.transforms.compact import compact, order_by_trips
from loopwise.transforms.cutting import cut_long_runs
from loopwise.transforms.fastmath import relax
from loopwise.transforms.fusion import fuse_loops
from loopwise.transforms.hosting import settle_hosting
from loopwise.transforms.inlining import inline_calls
from loopwise.transforms.lower import lower
from loopwise.transforms.masking import unmask
from loopwise.transforms.nesting import merge_nests
from loopwise.transforms.peeling import peel_first_trips
from loopwise.transforms.sparsity import skip_zeros
from loopwise.transforms.strategy import give_threads, preference
from loopwise.transforms.vectorize import add_lone_bodies, vectorize
from loopwise.transforms.width import Vectors, choose_widths

NO_VECTORS = Vectors(0, 0)


@dataclass(frozen=True)
class Plan:
    """What the passes need to know of a compilation."""

    options: Options
    strided: Collection[int] = ()
    """The positions of the array parameters that are not in row-major order."""
    vectors: Vectors = NO_VECTORS
    may_batch: bool = True

    def strategy(self, pfor: Op) -> str:
        options = self.options
        if options.backend == "cuda":
            return "lanes"
        if options.strategy != "auto":
            return options.strategy
        return "batch" if options.backend == "numpy" else preference(pfor).strategy

    def batches(self, pfor: Op) -> bool:
        return self.strategy(pfor) == "batch"

    def has_threads(self, pfor: Op) -> bool:
        """Also where a batch was wanted for large arrays, and could not be made."""
        strategy = self.strategy(pfor)
        if strategy == "batch" and self.options.strategy == "auto":
            strategy = preference(pfor, may_batch=False).strategy
        return strategy == "threads" and self.options.backend == "native"

    def unmasks(self, pfor: Op) -> bool:
        """Whether `errors="mask"` has to be plain control flow, since no runtime skips failures."""
        return self.options.backend == "numpy" or self.batches(pfor)

    @property
    def threads(self) -> int:
        return 1 if self.options.backend == "numpy" else Options().thread_count()


class Pass(NamedTuple):
    name: str
    stage: str
    run: Callable[[Function, Plan], Function]


ARRAYS, LOWERING, GANGS = "arrays", "lowering", "gangs"
"""NumPy runs what the first stage leaves, and a GPU what the second does."""

PASSES = [
    Pass("host", ARRAYS, lambda f, plan: settle_hosting(f, plan.options.backend != "cuda")),
    Pass("inline", ARRAYS, lambda f, plan: inline_calls(f)),
    Pass("unmask", ARRAYS, lambda f, plan: unmask(f, plan.unmasks)),
    Pass("relax", ARRAYS, lambda f, plan: relax(f) if plan.options.fastmath else f),
    Pass("batch", ARRAYS, lambda f, p: batch(f, p.batches, p.threads) if p.may_batch else f),
    Pass("merge nests", ARRAYS, lambda f, plan: merge_nests(f)),
    Pass("give threads", ARRAYS, lambda f, plan: give_threads(f, plan.has_threads)),
    Pass("cut", LOWERING, lambda f, plan: cut_long_runs(f)),
    Pass("lower", LOWERING, lambda f, plan: lower(f, plan.strided, 8 * plan.vectors.lanes)),
    Pass("fuse", LOWERING, lambda f, plan: fuse_loops(f)),
    Pass("skip zeros", LOWERING, lambda f, plan: skip_zeros(f)),
    Pass("peel", LOWERING, lambda f, plan: peel_first_trips(f)),
    Pass("order by trips", GANGS, lambda f, plan: order_by_trips(f)),
    Pass("choose widths", GANGS, lambda f, plan: choose_widths(f, plan.vectors)),
    Pass("add lone bodies", GANGS, lambda f, plan: add_lone_bodies(f)),
    Pass("vectorize", GANGS, lambda f, plan: vectorize(f, plan.vectors)),
    Pass("compact", GANGS, lambda f, plan: compact(f, plan.vectors.move_cost)),
]


def run(function: Function, plan: Plan, *stages: str) -> Function:
    for each in PASSES:
        if each.stage in stages:
            function = each.run(function, plan)
    return function

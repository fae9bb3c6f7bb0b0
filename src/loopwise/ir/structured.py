"""The one interface of the ops that have regions, through which passes need not tell them apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from loopwise.ir.builder import current
from loopwise.ir.core import Effect, Op, Primitive, Region, Value

T = TypeVar("T")


class Flow(NamedTuple):
    """How one result of an op comes about."""

    result: Value
    yields: tuple[Value, ...]
    """From each region."""
    entries: tuple[Value, ...]
    """If the op carries a state: the operand that starts this part of it."""
    params: tuple[Value, ...]
    """And each region's parameter for it."""

    @property
    def sources(self) -> tuple[Value, ...]:
        return *self.entries, *self.yields

    @property
    def holders(self) -> tuple[Value, ...]:
        return self.result, *self.params


class Structured(Primitive):
    """Each region yields the op's results last, after any values that steer the op."""

    carries = False
    """Whether the operands are a state, which each region takes and gives, and which ends as the
    results. Otherwise the operands steer the op."""
    stacks = False
    """Whether the region runs for many indices, and the results hold what it yields for each."""

    def build(
        self, operands: Sequence[Value], regions: Sequence[Region], **attrs: Any
    ) -> Sequence[Value]:
        """Emit the op, or something simpler that gives the same results."""
        return current().emit(self, operands, regions, **attrs)

    def certain_region(self, op: Op, operands: Sequence[Value]) -> Region | None:
        """The one that runs, once, if these operands decide that."""
        return None

    def effect(self, op: Op) -> Effect:
        inner = (nested.effect for region in op.regions for nested in region.ops)
        return max([Effect.GUARDED, *inner])

    def controls(self, op: Op) -> list[Value]:
        """What decides which regions run, and how often."""
        steering = (x for region in op.regions for x in self.steering(op, region))
        return [*(() if self.carries else op.operands), *steering]

    def steering(self, op: Op, region: Region) -> list[Value]:
        return region.results[: len(region.results) - len(op.results)]

    def flow(self, op: Op, k: int) -> Flow:
        yields = tuple(region.results[k - len(op.results)] for region in op.regions)
        if not self.carries:
            return Flow(op.results[k], yields, (), ())
        params = tuple(region.params[k] for region in op.regions)
        return Flow(op.results[k], yields, (op.operands[k],), params)

    def flows(self, op: Op) -> list[Flow]:
        return [self.flow(op, k) for k in range(len(op.results))]

    def retain(self, op: Op, live: Sequence[bool]) -> None:
        """Drop, in place, the results that are not `live`, with all that only they need here."""
        for region in op.regions:
            steering = self.steering(op, region)
            region.results = steering + _where(live, region.results[len(steering) :])
            if self.carries:
                region.params = _where(live, region.params)
        if self.carries:
            op.operands = tuple(_where(live, op.operands))
        op.results = tuple(_where(live, op.results))


def _where(flags: Sequence[bool], items: Sequence[T]) -> list[T]:
    return [item for flag, item in zip(flags, items, strict=True) if flag]


def structure(op: Op) -> Structured:
    """The primitive of an op that has regions."""
    assert isinstance(op.primitive, Structured)
    return op.primitive


def flows(op: Op) -> list[Flow]:
    return structure(op).flows(op)


def controls(op: Op) -> list[Value]:
    return structure(op).controls(op)


def is_loop(op: Op) -> bool:
    return isinstance(op.primitive, Structured) and op.primitive.carries

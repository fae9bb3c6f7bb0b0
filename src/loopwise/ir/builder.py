"""Adding ops to a region, simplified as they arrive.

Every op passes through `Builder.emit`, which folds constants, applies the primitive's identities,
reuses an equal earlier op, and hoists pure work out of the loops that it does not depend on. The
front end and every transform therefore get these for nothing, and copying a function optimizes it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise.errors import InternalError, Location
from loopwise.ir.core import (
    Effect,
    Op,
    Primitive,
    Region,
    Type,
    Value,
    constant,
    integer_range,
    static_size,
)

FOLDED_SIZE = 64
"""Folding may turn small constants into one of this many elements, but no larger."""

_active = threading.local()


class EscapeError(InternalError):
    """A value was used outside the region that defines it."""


def current() -> Builder:
    """The builder that this thread's ops go to."""
    builder: Builder = _active.builder
    return builder


class Builder:
    def __init__(self, root: Region | None = None) -> None:
        self.root = self.region = root or Region(None)
        self.location: Location | None = None
        self.emitted = 0

    @contextlib.contextmanager
    def active(self) -> Iterator[Builder]:
        previous = getattr(_active, "builder", None)
        _active.builder = self
        try:
            yield self
        finally:
            _active.builder = previous

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Afterwards the location is as it was, unless an error is to be blamed on it."""
        previous, self.region, location = self.region, region, self.location
        try:
            yield region
            self.location = location
        finally:
            self.region = previous

    def nested(
        self, params: Iterable[Type] = (), *, repeats: bool = False
    ) -> contextlib.AbstractContextManager[Region]:
        """Build a new region for an op that is still to be emitted in the present one."""
        return self.inside(Region(self.region, params, repeats=repeats))

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Take back what was added to the present region if an exception passes through."""
        region = self.region
        ops, shared = list(region.ops), len(region.shared)
        try:
            yield
        except Exception:
            nowhere = Region(None)  # Whoever still holds their results must not find them visible.
            for op in set(region.ops).difference(ops):
                for result in op.results:
                    result.region = nowhere
            region.ops = ops
            while len(region.shared) > shared:
                region.shared.popitem()
            raise

    def emit(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        regions: Sequence[Region] = (),
        **attrs: Any,
    ) -> Sequence[Value]:
        op = Op(primitive, operands, regions, attrs, self.location)
        types = primitive.infer(op)
        op.effect = primitive.effect(op)
        home = self._deepest_definition(op.operands)
        shareable = op.effect <= Effect.GUARDED and not regions
        if (
            shareable
            and home is None
            and primitive.can_evaluate(op)
            and (folded := _fold(op, types))
        ):
            return folded
        if (simpler := primitive.simplify(op)) is not None:
            return simpler
        target = self.region
        if shareable:
            key = (primitive, op.operands, *attrs.values())
            for region in self._regions_up_to(home):
                if earlier := region.shared.get(key):
                    return earlier
                if op.effect == Effect.PURE and region.repeats and region is not home:
                    target = region.parent or region
        op.results = tuple(Value(type, target, op) for type in types)
        if shareable:
            target.shared[key] = op.results
        for result, bounds in zip(op.results, primitive.result_bounds(op), strict=False):
            if bounds and result.dtype.kind in "iu":
                least, greatest = integer_range(result.dtype)
                if least <= bounds[0] and bounds[1] <= greatest:
                    result.known_bounds = bounds
        target.ops.append(op)
        self.emitted += 1
        return op.results

    def remember(self, key: Hashable, values: Sequence[Value]) -> None:
        """Note work that need not be done again in the present region, or inside it."""
        self.region.shared[key] = values

    def recall(self, key: Hashable) -> Sequence[Value] | None:
        known = (region.shared for region in self._regions_up_to(None) if key in region.shared)
        return next(known, {}).get(key)

    def _deepest_definition(self, operands: Sequence[Value]) -> Region | None:
        home = None
        for operand in operands:
            region = operand.region
            if region is not None and region is not home:
                if region is not self.region and not self.region.sees(region):
                    raise EscapeError("a value is used outside its region")
                if home is None or region.depth > home.depth:
                    home = region
        return home

    def _regions_up_to(self, home: Region | None) -> Iterator[Region]:
        region: Region | None = self.region
        while region:
            yield region
            region = None if region is home or region.isolated else region.parent


def _fold(op: Op, types: Sequence[Type]) -> list[Value] | None:
    """The results of an op on constants, unless they are large or the op is never reached."""
    limit = max([FOLDED_SIZE, *(operand.const.size for operand in op.operands)])
    if any((static_size(type.shape) or 0) > limit for type in types):
        return None
    try:
        with np.errstate(all="ignore"):
            results = op.primitive.evaluate(op, *(operand.const for operand in op.operands))
    except (IndexError, ValueError):
        return None
    return [constant(result, type.dtype) for result, type in zip(results, types, strict=True)]

"""Copying a function op by op, which is the skeleton of every transform."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.ir import Dim, Function, Op, Region, Type, Value


class Rewriter:
    """Emits a copy of each op through the current builder, which simplifies it."""

    descends = False
    """Whether the functions that are called are rewritten too, each once."""

    def __init__(self) -> None:
        self.copies: dict[Value, Value] = {}
        self._callees: dict[Function, Function] = {}

    def locate(self, op: Op) -> Location | None:
        return op.location

    def value(self, value: Value) -> Value:
        """The copy. Constants and values from outside stand for themselves."""
        return self.copies.get(value, value)

    def values(self, values: Iterable[Value]) -> list[Value]:
        return [self.value(value) for value in values]

    def dim(self, size: Dim) -> Dim:
        return size if isinstance(size, int) else ops.as_dim(self.value(size))

    def type(self, value: Value) -> Type:
        return Type(value.dtype, tuple(map(self.dim, value.shape)))

    def copy_param(self, param: Value) -> Value:
        self.copies[param] = ir.current().region.add_param(self.type(param), param.known_bounds)
        return self.copies[param]

    def function(self, function: Function, fixed: Mapping[Value, Value]) -> Function:
        """A copy in which each parameter in `fixed` is dropped for a constant or another one."""
        with ir.Builder().active() as builder:
            for param in function.body.params:
                if param in fixed:
                    self.copies[param] = self.value(fixed[param])
                else:
                    self.copy_param(param)
            builder.root.results = self.inline(function.body)
        return Function(function.name, builder.root)

    def inline(self, region: Region) -> list[Value]:
        """Copy the ops of `region`, whose parameters have copies already, and give its results."""
        self.copy(region.ops)
        return self.values(region.results)

    def copy(self, code: Iterable[Op]) -> None:
        builder = ir.current()
        for op in code:
            builder.location = self.locate(op)
            self.copies.update(zip(op.results, self.op(op), strict=True))

    def region(self, region: Region) -> Region:
        with ir.current().nested(repeats=region.repeats) as copy:
            for param in region.params:
                self.copy_param(param)
            copy.results = self.inline(region)
        return copy

    def op(self, op: Op) -> Sequence[Value]:
        operands = self.values(op.operands)
        if op.regions:
            primitive = ir.structure(op)
            if region := primitive.certain_region(op, operands):
                return self.inline(region)
            return primitive.build(operands, [*map(self.region, op.regions)], **op.attrs)
        if self.descends and (callee := op.callee):
            if callee not in self._callees:
                self._callees[callee] = self.function(callee, {})
            return ir.current().emit(
                op.primitive, operands, (), **op.attrs | {"function": self._callees[callee]}
            )
        return ir.current().emit(op.primitive, operands, **op.attrs)


class Replacer(Rewriter):
    """Emits something else for some ops."""

    def __init__(self, chosen: Collection[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def op(self, op: Op) -> Sequence[Value]:
        return self.replace(op) if op in self.chosen else super().op(op)

    def replace(self, op: Op) -> Sequence[Value]:
        raise NotImplementedError

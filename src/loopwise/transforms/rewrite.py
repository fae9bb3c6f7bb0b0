"""Copying a function op by op, which is the skeleton of every transform."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.ir import Dim, Function, Op, Region, Type, Value

Emit = Callable[[], Sequence[Value]]


@contextlib.contextmanager
def beside(region: Region) -> Iterator[Region]:
    """Build, with a builder of its own, a region that may use the same outer values."""
    with ir.Builder(Region(region.parent)).active() as builder:
        yield builder.root


class Rewriter:
    """Emits a copy of each op through the current builder, which simplifies it."""

    descends = False
    """Whether the functions that are called are rewritten too, each once."""

    def __init__(self, copies: Mapping[Value, Value] = {}) -> None:
        self.copies = dict(copies)
        self._callees: dict[Function, Function] = {}

    def verbatim(self) -> "Rewriter":
        """What copies code as it is, and shares the copies with this one."""
        other = Rewriter()
        other.copies = self.copies
        return other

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

    def bind(self, values: Iterable[Value], copies: Iterable[Value]) -> None:
        self.copies.update(zip(values, copies, strict=True))

    def copy_param(self, param: Value) -> Value:
        self.copies[param] = ir.current().region.add_param(self.type(param), param.known_bounds)
        return self.copies[param]

    def copy_params(self, params: Iterable[Value]) -> None:
        for param in params:
            self.copy_param(param)

    def function(self, function: Function, fixed: Mapping[Value, Value] = {}) -> Function:
        """A copy in which each parameter in `fixed` is dropped for a constant or another one."""
        with ir.Builder().active() as builder:
            for param in function.body.params:
                if param in fixed:
                    self.copies[param] = self.value(fixed[param])
                else:
                    self.copy_param(param)
            builder.root.results = self.inline(function.body)
        return Function(function.name, builder.root)

    def define(self, name: str, params: Iterable[Value], emit: Emit) -> Function:
        """The function that takes copies of `params`, and whose ops and results `emit` gives."""
        with ir.Builder().active() as builder:
            self.copy_params(params)
            builder.root.results = [*emit()]
        return Function(name, builder.root)

    def apply(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """`inline`, with `arguments` for the parameters."""
        self.bind(region.params, arguments)
        return self.inline(region)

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
            self.copy_params(region.params)
            copy.results = self.inline(region)
        return copy

    def op(self, op: Op) -> Sequence[Value]:
        operands, attrs = self.values(op.operands), op.attrs
        if op.regions:
            primitive = ir.structure(op)
            if region := primitive.certain_region(op, operands):
                return self.inline(region)
            return primitive.build(operands, [*map(self.region, op.regions)], **attrs)
        if self.descends and (callee := op.callee):
            if callee not in self._callees:
                self._callees[callee] = self.function(callee)
            attrs = attrs | {"function": self._callees[callee]}
        return ir.current().emit(op.primitive, operands, **attrs)


class Replacer(Rewriter):
    """Emits something else for some ops."""

    def __init__(self, chosen: Collection[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def op(self, op: Op) -> Sequence[Value]:
        return self.replace(op) if op in self.chosen else super().op(op)

    def replace(self, op: Op) -> Sequence[Value]:
        raise NotImplementedError

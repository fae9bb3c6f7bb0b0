"""The IR as text, for people."""

import os
from collections.abc import Iterable, Iterator

from loopwise.ir.core import Dim, Function, Region, Value


def show(function: Function) -> str:
    """`function` and those that it calls, one op to a line, with each new source line."""
    functions = dict.fromkeys([function, *(op.callee for op in function.body.reach() if op.callee)])
    texts = (_Printer().region(f"function {x.name}", x.body, "") for x in functions)
    return "\n\n".join(map("\n".join, texts))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.source = ""

    def name(self, value: Dim) -> str:
        if isinstance(value, int):
            return str(value)
        if value.const is None:
            return self.names.setdefault(value, f"%{len(self.names)}")
        if value.const.size <= 8:
            return str(value.const.tolist())
        return f"<{self.type(value)}>"

    def type(self, value: Value) -> str:
        shape = f"[{', '.join(map(self.name, value.shape))}]" if value.shape else ""
        return f"{value.dtype}{shape}"

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.type(value)}" for value in values)

    def region(self, head: str, region: Region, indent: str) -> Iterator[str]:
        params = f" ({self.declare(region.params)})" if region.params else ""
        yield f"{indent}{head}{params} {{"
        inner = indent + "  "
        for op in region.ops:
            details = op.primitive.describe(op, [self.name(value) for value in op.operands])
            results = f"{self.declare(op.results)} = " if op.results else ""
            line = f"{inner}{results}{op.primitive.name} {details}".rstrip()
            if op.location:
                source = f"{os.path.basename(op.location.file)}:{op.location.line}"
                if source != self.source:
                    line += f"  # {source}"
                self.source = source
            yield line
            for label, nested in zip(op.primitive.region_names, op.regions, strict=False):
                yield from self.region(label, nested, inner + "  ")
        if region.results:
            yield f"{inner}yield {', '.join(map(self.name, region.results))}"
        yield f"{indent}}}"

"""Writing LLVM IR as text: typed operands, blocks and declarations.

Every name is generated here, so no text of a user's ever reaches LLVM.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise.ir import DType


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def memory_type(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else element_type(dtype)


class Kind(NamedTuple):
    """An LLVM type: a scalar, or a vector if `lanes` is not 0."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def of(self, element: str) -> Kind:
        return Kind(element, self.lanes)

    @property
    def as_integer(self) -> Kind:
        return self.of({"double": "i64", "float": "i32"}.get(self.element, self.element))

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        element = {"double": "f64", "float": "f32", "ptr": "p0"}.get(self.element, self.element)
        return f"v{self.lanes}{element}" if self.lanes else element

    def constant(self, number: Any) -> Operand:
        if self.element in ("double", "float"):
            text = "0x" + struct.pack(">d", number).hex()  # LLVM spells both as doubles.
        elif self.element == "i1":
            text = "true" if number else "false"
        else:
            half = 1 << (int(self.element[1:]) - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return Operand(self, f"splat ({self.element} {text})" if self.lanes else text, number)


class Operand(NamedTuple):
    kind: Kind
    name: str
    number: Any = None
    """The value, if this is a constant."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


I1, I64, PTR, VOID = Kind("i1"), Kind("i64"), Kind("ptr"), Kind("void")
NOTHING = Operand(VOID, "")
_METADATA = '!0 = !{!"branch_weights", i32 1, i32 4096}', "!1 = !{}", "!2 = !{i32 1}"
"""For a rare branch, a load from memory that does not change, and a store past the cache."""


class Module:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.declarations: dict[str, str] = {}
        self.symbols = itertools.count()

    def table(self, values: Any) -> Operand:
        name = f"@table{next(self.symbols)}"
        data = values.tobytes()
        escaped = "\\" + data.hex("\\") if data else ""
        self.definitions.append(
            f'{name} = private constant [{len(data)} x i8] c"{escaped}", align 64'
        )
        return Operand(PTR, name)

    def external(self, symbol: str) -> Operand:
        """The address of something that the linker supplies."""
        self.declarations[symbol] = f"declare void @{symbol}()"
        return Operand(PTR, f"@{symbol}")

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions, *_METADATA, ""])


class Writer:
    """The body of one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.entry: list[str] = []
        """The lines of the entry block, which anything may add stack slots to."""
        self.lines = ["start:"]
        self.block = "start"
        self.names = itertools.count()
        self.targets: set[str] = set()
        """The blocks that some branch goes to."""

    def fresh(self, kind: Kind) -> Operand:
        return Operand(kind, f"%v{next(self.names)}")

    def label(self, hint: str) -> str:
        return f"{hint}{next(self.names)}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, kind: Kind, instruction: str) -> Operand:
        result = self.fresh(kind)
        self.lines.append(f"  {result.name} = {instruction}")
        return result

    def stack(self, contents: str, align: int = 8) -> Operand:
        slot = self.fresh(PTR)
        self.entry.append(f"  {slot.name} = alloca {contents}, align {align}")
        return slot

    def finish(self, head: str) -> None:
        lines = [f"{head} {{", "entry:", *self.entry, "  br label %start", *self.lines, "}"]
        self.module.definitions.append("\n".join(lines))

    # Blocks

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.targets.add(label)
        self.do(f"br label %{label}")

    def branch(self, test: Operand, yes: str, no: str, *, rarely: bool = False) -> None:
        self.targets.update((yes, no))
        self.do(f"br {test}, label %{yes}, label %{no}" + (", !prof !0" if rarely else ""))

    def leave_if(self, test: Operand, label: str) -> None:
        """Go to `label` in a rare case, and otherwise carry on."""
        rest = self.label("rest")
        self.branch(test, label, rest, rarely=True)
        self.begin(rest)

    @contextlib.contextmanager
    def rarely(self, test: Operand) -> Iterator[None]:
        """Write code that runs only if `test` holds."""
        label, rest = self.label("rare"), self.label("rest")
        self.branch(test, label, rest, rarely=True)
        self.begin(label)
        yield
        self.jump(rest)
        self.begin(rest)

    def either(
        self, test: Operand, yes: Callable[[], Operand], no: Callable[[], Operand]
    ) -> Operand:
        """The result of the code that one function or the other writes."""
        if test.number is not None:
            return yes() if test.number else no()
        labels, join, ends = [self.label("yes"), self.label("no")], self.label("join"), []
        self.branch(test, *labels)
        for label, write in zip(labels, (yes, no), strict=True):
            self.begin(label)
            ends.append((write(), self.block))
            self.jump(join)
        self.begin(join)
        return NOTHING if ends[0][0].kind == VOID else self.phi(*ends)

    def phi(self, *incoming: tuple[Operand, str]) -> Operand:
        kind = incoming[0][0].kind
        return self.let(kind, _phi(kind, incoming))

    def open_phi(self, kind: Kind) -> OpenPhi:
        """A phi at the head of a loop, to be closed when the back edge is known."""
        self.lines.append("")
        return OpenPhi(self.fresh(kind), self.lines, len(self.lines) - 1)

    # Instructions

    def binary(self, name: str, a: Operand, b: Operand | float) -> Operand:
        b = b if isinstance(b, Operand) else a.kind.constant(b)
        kind = a.kind.of("i1") if "cmp" in name else a.kind
        return self.let(kind, f"{name} {a}, {b.name}")

    def invert(self, flag: Operand) -> Operand:
        return self.binary("xor", flag, 1)

    def select(self, test: Operand, a: Operand, b: Operand) -> Operand:
        return self.let(a.kind, f"select {test}, {a}, {b}")

    def convert(self, name: str, value: Operand, kind: Kind) -> Operand:
        return value if value.kind == kind else self.let(kind, f"{name} {value} to {kind}")

    def load(self, kind: Kind, address: Operand, align: int = 8) -> Operand:
        return self.let(kind, f"load {kind}, {address}, align {align}")

    def store(
        self, value: Operand, address: Operand, align: int = 8, *, is_streamed: bool = False
    ) -> Operand:
        self.do(f"store {value}, {address}, align {align}" + ", !nontemporal !2" * is_streamed)
        return NOTHING

    def offset(self, base: Operand, step: object, count: Operand | int) -> Operand:
        count = count if isinstance(count, Operand) else I64.constant(count)
        return self.let(
            Kind("ptr", base.kind.lanes or count.kind.lanes),
            f"getelementptr {step}, {base}, {count}",
        )

    def call(self, kind: Kind, name: str, *arguments: Operand) -> Operand:
        """Call a function from outside the module."""
        signature = ", ".join(str(argument.kind) for argument in arguments)
        self.module.declarations[name] = f"declare {kind} @{name}({signature})"
        instruction = f"call {kind} @{name}({', '.join(map(str, arguments))})"
        if kind != VOID:
            return self.let(kind, instruction)
        self.do(instruction)
        return NOTHING

    def intrinsic(self, name: str, *arguments: Operand) -> Operand:
        kind = arguments[0].kind
        return self.call(kind, f"llvm.{name}.{kind.suffix}", *arguments)

    # Lanes

    def splat(self, value: Operand, lanes: int) -> Operand:
        if value.kind.lanes == lanes:
            return value
        kind = Kind(value.kind.element, lanes)
        if value.number is not None:
            return kind.constant(value.number)
        first = self.let(kind, f"insertelement {kind} poison, {value}, i64 0")
        zeros = f"{kind.of('i32')} zeroinitializer"
        return self.let(kind, f"shufflevector {first}, {kind} poison, {zeros}")

    def plus_lane_numbers(self, x: Operand, lanes: int) -> Operand:
        numbers = Operand(Kind("i64", lanes), f"<{', '.join(f'i64 {k}' for k in range(lanes))}>")
        return self.binary("add", self.splat(x, lanes), numbers)

    def bits(self, mask: Operand) -> Operand:
        """A mask as an i64, with lane 0 in the lowest bit."""
        packed = self.convert("bitcast", mask, Kind(f"i{mask.kind.lanes or 1}"))
        return self.convert("zext", packed, I64)

    def mask(self, bits: Operand, lanes: int) -> Operand:
        packed = self.convert("trunc", bits, Kind(f"i{lanes or 1}"))
        return self.convert("bitcast", packed, Kind("i1", lanes))

    def lowest_bits(self, count: Operand) -> Operand:
        """An i64 with that many bits set, from 1 to 64."""
        return self.binary("lshr", I64.constant(-1), self.binary("sub", I64.constant(64), count))

    def shuffle(
        self, vector: Operand, picks: Iterable[int], second: Operand | None = None
    ) -> Operand:
        numbers = [f"i32 {k}" for k in picks]
        kind = Kind(vector.kind.element, len(numbers))
        order = f"{kind.of('i32')} <{', '.join(numbers)}>"
        second = second or Operand(vector.kind, "poison")
        return self.let(kind, f"shufflevector {vector}, {second}, {order}")

    def reduce(self, name: str, *arguments: Operand) -> Operand:
        """Over the lanes of the last argument."""
        kind = arguments[-1].kind
        return self.call(Kind(kind.element), f"llvm.vector.reduce.{name}.{kind.suffix}", *arguments)

    def any(self, mask: Operand) -> Operand:
        return self.reduce("or", mask)

    def greatest(self, counts: Operand, mask: Operand) -> Operand:
        return self.reduce("smax", self.select(mask, counts, counts.kind.constant(0)))

    # A word is eight bytes, with a narrower value at its start.

    def to_word(self, value: Operand) -> Operand:
        if value.kind == PTR:
            return value
        value = self.convert("bitcast", value, value.kind.as_integer)
        return self.convert("zext", value, value.kind.of("i64"))

    def from_word(self, word: Operand, kind: Kind) -> Operand:
        return self.convert("bitcast", self.convert("trunc", word, kind.as_integer), kind)

    def read_word(self, address: Operand, kind: Kind) -> Operand:
        """From memory that does not change."""
        stored = Kind("i8") if kind == I1 else kind
        value = self.let(stored, f"load {stored}, {address}, align 8, !invariant.load !1")
        return self.convert("trunc", value, kind)

    def write_words(self, address: Operand, values: Sequence[Operand], lanes: int = 0) -> None:
        for k, value in enumerate(values):
            word = self.to_word(self.splat(value, lanes))
            self.store(word, self.offset(address, I64, k * (lanes or 1)))


class OpenPhi(NamedTuple):
    value: Operand
    lines: list[str]
    position: int

    def close(self, *incoming: tuple[Operand, str]) -> None:
        self.lines[self.position] = f"  {self.value.name} = {_phi(self.value.kind, incoming)}"


def _phi(kind: Kind, incoming: Sequence[tuple[Operand, str]]) -> str:
    return f"phi {kind} " + ", ".join(f"[{value.name}, %{block}]" for value, block in incoming)

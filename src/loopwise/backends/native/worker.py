"""The fields of `%Worker` in `runtime.ll` that kernels use, as word offsets."""

from loopwise.backends.llvm.text import I64, PTR, Operand, Writer

WORKER = Operand(PTR, "%worker")
FUEL, AGE, SLOTS, SCOUT_BUDGET, QUEUE_LENGTHS = 0, 7, 8, 9, 11


def field(writer: Writer, number: int) -> Operand:
    return writer.offset(WORKER, I64, number)

"""How a kernel reaches the runtime's structs, which `runtime/layout.h` defines."""

from typing import Any

from loopwise.backends.llvm.text import PTR, Operand, Writer

WORKER = Operand(PTR, "%worker")


def field(writer: Writer, struct: Operand, member: Any) -> Operand:
    """The address of a member, as in `field(w, WORKER, Worker.age)`."""
    return writer.offset(struct, "i8", member.offset)

"""The intermediate representation: pure SSA over arrays, with structured control flow."""

from loopwise.ir.builder import Builder, EscapeError, current
from loopwise.ir.core import (
    BOOL,
    FLOAT,
    INDEX,
    MAX_LENGTH,
    Bounds,
    Callee,
    Computed,
    Dim,
    DType,
    Effect,
    Function,
    Message,
    Op,
    Primitive,
    Private,
    Region,
    Shape,
    Sweep,
    Type,
    Value,
    constant,
    lengths,
    static_size,
)
from loopwise.ir.printer import show
from loopwise.ir.rules import Rules
from loopwise.ir.structured import Structured, controls, flows, is_loop, structure
from loopwise.ir.verifier import verify

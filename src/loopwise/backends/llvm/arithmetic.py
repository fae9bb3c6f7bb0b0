"""The elementwise primitives as LLVM instructions, on scalars and vectors alike.

Inactive lanes compute on whatever they hold, so nothing here may trap or give poison.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from loopwise import ops
from loopwise.backends.llvm.text import I1, Operand, Writer, element_type
from loopwise.ir import DType, Op, Rules

Emit: TypeAlias = Callable[..., Operand]


def instruction(writer: Writer, op: Op, operands: Sequence[Operand]) -> Operand:
    kind = op.operands[-1].dtype.kind
    emit = next(emit for kinds, emit in RULES[op].items() if kind in kinds)
    return emit(writer, op, *operands)


def _binary(name: str) -> Emit:
    return lambda w, op, a, b: w.binary(name, a, b)


def _intrinsic(name: str) -> Emit:
    return lambda w, op, *operands: w.intrinsic(name, *operands)


def _extremum(comparison: str) -> Emit:
    """NumPy's minimum or maximum, which gives NaN if either operand is."""

    def emit(w: Writer, op: Op, a: Operand, b: Operand) -> Operand:
        result = w.select(w.binary(f"fcmp {comparison}", a, b), a, b)
        return w.select(w.binary("fcmp uno", a, a), a, result)

    return emit


def _shift(name: str) -> Emit:
    """A count that is negative or too large shifts every bit out."""

    def emit(w: Writer, op: Op, a: Operand, count: Operand) -> Operand:
        top = 8 * op.results[0].dtype.itemsize - 1
        least, greatest = op.operands[1].bounds
        if least >= 0 and greatest <= top:
            return w.binary(name, a, w.binary("and", count, top))
        shifted = w.binary(name, a, w.intrinsic("umin", count, count.kind.constant(top)))
        if name == "ashr":
            return shifted
        return w.select(w.binary("icmp ugt", count, top), a.kind.constant(0), shifted)

    return emit


def _unsigned_quotient(w: Writer, a: Operand, b: Operand) -> Operand:
    """No vector unit divides integers, so vectors go through floats.

    An estimate that is low by a part in 2**50 leaves a quotient below 2**16 to find, and a second
    estimate then leaves at most one.
    """
    if not a.kind.lanes:
        return w.binary("udiv", a, b)
    real = a.kind.of("double")
    divisor = w.convert("uitofp", b, real)
    if a.kind.element != "i64":
        return w.convert("fptoui", w.binary("fdiv", w.convert("uitofp", a, real), divisor), a.kind)
    inverse = w.binary("fdiv", real.constant(1 - 2.0**-50), divisor)
    quotient = a.kind.constant(0)
    for _ in range(2):
        more = w.convert("fptoui", w.binary("fmul", w.convert("uitofp", a, real), inverse), a.kind)
        quotient, a = w.binary("add", quotient, more), w.binary("sub", a, w.binary("mul", more, b))
    return w.binary("add", quotient, w.convert("zext", w.binary("icmp uge", a, b), a.kind))


def _divmod(w: Writer, op: Op, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """Python's quotient and remainder, and zeros for a zero divisor."""
    zero, one = a.kind.constant(0), a.kind.constant(1)
    signed = op.results[0].dtype.kind == "i"
    if b.number is not None and (divisor := int(b.number)) > 0 and not divisor & (divisor - 1):
        quotient = w.binary("ashr" if signed else "lshr", a, divisor.bit_length() - 1)
        return quotient, w.binary("and", a, divisor - 1)
    by_zero = w.binary("icmp eq", b, 0)
    if signed:  # Dividing magnitudes cannot overflow, and a negative quotient rounds away from 0.
        no = I1.constant(False)
        size, unit = w.intrinsic("abs", a, no), w.intrinsic("abs", b, no)
        unit = w.intrinsic("umax", unit, one)
        negative = w.binary("icmp slt", w.binary("xor", a, b), 0)
        size = w.select(negative, w.binary("add", size, w.binary("sub", unit, one)), size)
        quotient = _unsigned_quotient(w, size, unit)
        quotient = w.select(negative, w.binary("sub", zero, quotient), quotient)
    else:
        quotient = _unsigned_quotient(w, a, w.intrinsic("umax", b, one))
    remainder = w.binary("sub", a, w.binary("mul", quotient, b))
    return w.select(by_zero, zero, quotient), w.select(by_zero, zero, remainder)


def truncate(w: Writer, x: Operand) -> Operand:
    """A float as an int64. For one out of range, it is what the processor gives."""
    whole = w.convert("fptosi", x, x.kind.of("i64"))
    return w.let(whole.kind, f"freeze {whole}")


def to_integer(
    w: Writer, x: Operand, target: DType, truncate: Callable[[Writer, Operand], Operand]
) -> Operand:
    """All go through int64, so that narrow integers wrap as they do in NumPy."""
    whole = truncate(w, x)
    if target.kind == "u" and target.itemsize == 8:
        upper = w.binary("xor", truncate(w, w.binary("fsub", x, 2.0**63)), -(2**63))
        whole = w.select(w.binary("fcmp oge", x, 2.0**63), upper, whole)
    return w.convert("trunc", whole, x.kind.of(element_type(target)))


def _convert(w: Writer, op: Op, x: Operand) -> Operand:
    source, target = op.operands[0].dtype, op.results[0].dtype
    kind = x.kind.of(element_type(target))
    if source.kind == "f" and target.kind == "f":
        return w.convert("fpext" if target.itemsize > source.itemsize else "fptrunc", x, kind)
    if source.kind == "b" and target.kind == "f":  # LLVM would go by way of an integer.
        return w.select(x, kind.constant(1), kind.constant(0))
    if target.kind == "f":
        return w.convert("sitofp" if source.kind == "i" else "uitofp", x, kind)
    if source.kind == "f":
        return to_integer(w, x, target, truncate)
    if target.itemsize < source.itemsize:
        return w.convert("trunc", x, kind)
    return w.convert("sext" if source.kind == "i" else "zext", x, kind)


def _bitcast(w: Writer, op: Op, x: Operand) -> Operand:
    return w.convert("bitcast", x, x.kind.of(element_type(op.results[0].dtype)))


def _comparison(name: str) -> dict[str, Emit]:
    prefixes = {"f": "fcmp o", "i": "icmp s", "bu": "icmp u"}
    return {kinds: _binary(prefix + name) for kinds, prefix in prefixes.items()}


RULES = Rules[dict[str, Emit]](
    "machine code",
    {
        ops.add: {"f": _binary("fadd"), "iu": _binary("add")},
        ops.subtract: {"f": _binary("fsub"), "iu": _binary("sub")},
        ops.multiply: {"f": _binary("fmul"), "iu": _binary("mul")},
        ops.divide: {"f": _binary("fdiv")},
        ops.floor_divide: {"iu": lambda w, op, a, b: _divmod(w, op, a, b)[0]},
        ops.remainder: {"iu": lambda w, op, a, b: _divmod(w, op, a, b)[1]},
        ops.negative: {
            "f": lambda w, op, x: w.let(x.kind, f"fneg {x}"),
            "iu": lambda w, op, x: w.binary("sub", x.kind.constant(0), x),
        },
        ops.absolute: {
            "f": _intrinsic("fabs"),
            "i": lambda w, op, x: w.intrinsic("abs", x, I1.constant(False)),
        },
        ops.minimum: {"f": _extremum("olt"), "i": _intrinsic("smin"), "u": _intrinsic("umin")},
        ops.maximum: {"f": _extremum("ogt"), "i": _intrinsic("smax"), "u": _intrinsic("umax")},
        ops.sqrt: {"f": _intrinsic("sqrt")},
        ops.floor: {"f": _intrinsic("floor")},
        ops.ceil: {"f": _intrinsic("ceil")},
        ops.trunc: {"f": _intrinsic("trunc")},
        ops.rint: {"f": _intrinsic("rint")},
        ops.copysign: {"f": _intrinsic("copysign")},
        ops.fma: {"f": _intrinsic("fma")},
        ops.equal: {"f": _binary("fcmp oeq"), "biu": _binary("icmp eq")},
        ops.less: _comparison("lt"),
        ops.less_equal: _comparison("le"),
        ops.bitwise_and: {"biu": _binary("and")},
        ops.bitwise_or: {"biu": _binary("or")},
        ops.bitwise_xor: {"biu": _binary("xor")},
        ops.invert: {"biu": lambda w, op, x: w.binary("xor", x, -1)},
        ops.left_shift: {"iu": _shift("shl")},
        ops.right_shift: {"i": _shift("ashr"), "u": _shift("lshr")},
        ops.select: {"biuf": lambda w, op, test, a, b: w.select(test, a, b)},
        ops.convert: {"biuf": _convert},
        ops.bitcast: {"iuf": _bitcast},
    },
    excludes=(ops.complex_, ops.real, ops.imag, ops.scale, ops.trace),
    within=ops.Elementwise,
)
"""By the kinds of dtype. Lowering removes the ones that are excluded."""

"""What `observe` ops count. They add to one table without locks, so run them on one thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise.backends.llvm.emitter import Emitter
from loopwise.backends.llvm.text import I64, PTR, Operand
from loopwise.backends.native.runtime.layout import Worker
from loopwise.backends.native.worker import WORKER, field
from loopwise.ir import Op

SYMBOL = "loopwise_statistics"
SERIES = np.dtype([(name, np.int64) for name in ("lanes", "count", "total", "most")])
"""The lanes of the gangs that came by, the active ones, and the sum and most of their values."""


def table(series: int) -> Any:
    return np.zeros(max(series, 1), SERIES)


def emit_observation(emitter: Emitter, op: Op, operands: Sequence[Operand]) -> None:
    w, series, (value,) = emitter.w, op.attrs["series"], operands
    w.module.declarations[SYMBOL] = f"@{SYMBOL} = external global i64"
    total = value = w.splat(value, emitter.lanes)
    if emitter.lanes:
        total = w.select(emitter.mask, value, value.kind.constant(0))
        total = w.reduce("add", total)
    count = w.intrinsic("ctpop", w.bits(emitter.mask))
    changes = I64.constant(emitter.lanes or 1), count, total, emitter.greatest(value)
    is_scout = w.binary("icmp sge", w.load(I64, field(w, WORKER, Worker.scout_budget)), 0)
    for k, change in enumerate(w.select(is_scout, I64.constant(0), x) for x in changes):
        address = w.offset(Operand(PTR, f"@{SYMBOL}"), I64, len(changes) * series + k)
        old = w.load(I64, address)
        last = k == len(changes) - 1
        w.store(w.intrinsic("smax", old, change) if last else w.binary("add", old, change), address)

"""Runs of adjacent elements, for each lane at a place of its own: plain accesses and a transpose.

Laid end to end, the lanes' runs are as many vectors as a run has elements. Taking the even elements
of each pair, and then the odd ones, moves one bit of the element's number above the lane's.
"""

from collections.abc import Sequence

from loopwise.backends.llvm.text import PTR, Kind, Operand, Writer


def _addresses(w: Writer, addresses: Operand, mask: Operand) -> list[Operand]:
    """One for each lane. An inactive lane gets a place where nothing matters."""
    lanes = addresses.kind.lanes
    spare, table = w.stack("[64 x i8]", 64), w.stack(str(addresses.kind), 64)
    w.do(f"store volatile {w.select(mask, addresses, w.splat(spare, lanes))}, {table}, align 64")
    return [w.load(PTR, w.offset(table, PTR, lane)) for lane in range(lanes)]


def load(
    w: Writer, addresses: Operand, mask: Operand, element: str, length: int, align: int
) -> list[Operand]:
    lanes = addresses.kind.lanes
    vectors = [w.load(Kind(element, length), x, align) for x in _addresses(w, addresses, mask)]
    while len(vectors) > length:
        both = range(2 * vectors[0].kind.lanes)
        vectors = [w.shuffle(a, both, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    for _ in range(length.bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [w.shuffle(a, range(odd, 2 * lanes, 2), b) for odd in (0, 1) for a, b in pairs]
    return vectors


def store(
    w: Writer, addresses: Operand, mask: Operand, vectors: Sequence[Operand], align: int
) -> None:
    lanes, length = addresses.kind.lanes, len(vectors)
    zipped = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
    for _ in range(length.bit_length() - 1):
        pairs = zip(vectors[: length // 2], vectors[length // 2 :], strict=True)
        vectors = [
            w.shuffle(a, half, b) for a, b in pairs for half in (zipped[:lanes], zipped[lanes:])
        ]
    runs = (w.shuffle(x, range(k, k + length)) for x in vectors for k in range(0, lanes, length))
    for address, run in zip(_addresses(w, addresses, mask), runs, strict=True):
        w.store(run, address, align)

"""TensorFlow's checkpoints: `PREFIX.index`, and the shards `PREFIX.data-00000-of-00001` and so on.

The index is a sorted table in LevelDB's format. Under the empty key it has a header, and under each
tensor's name its dtype, shape, place in a shard and checksum. Every part is checked before any is
believed, and all tensors are checked, also those that are not wanted.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import cramjam
import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from loopwise.graph.graphdef import tensors
from loopwise.graph.graphdef.files import inside
from loopwise.graph.schema import DATA_TYPES, BundleEntry, BundleHeader, Proto

_MAGIC = (0xDB47_7524_8B80_FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_SNAPPY_GROWTH = 22
"""Three bytes stand for at most 64."""
_KEY_GROWTH = 16
"""A key shares its start with the one before it, but every 16th is written in full."""


def read(folder: Path, prefix: str, wanted: Collection[str]) -> dict[str, NDArray[Any]]:
    """The tensors of these names, from files that must be inside `folder`."""
    index = f"{prefix}.index"
    try:
        table = dict(_table(inside(folder, index).read_bytes()))
        if b"" not in table:
            raise ValueError("it has no header")
        header = BundleHeader.FromString(table.pop(b""))
        entries = {k.decode(errors="replace"): BundleEntry.FromString(x) for k, x in table.items()}
        if header.endianness:
            raise ValueError("it is from a big-endian machine")
    except (cramjam.DecompressionError, DecodeError, ValueError) as error:
        raise ValueError(f"the checkpoint {index!r} cannot be read: {error}") from None
    for name in wanted:
        if name not in entries:
            raise ValueError(f"the checkpoint {index!r} has no tensor {name!r}")
        if entries[name].slices:
            raise ValueError(f"the tensor {name!r} is partitioned, which is not supported")
    shards = defaultdict[int, dict[str, Proto]](dict)
    for name, entry in sorted(entries.items(), key=lambda x: (x[1].offset, x[1].size)):
        if not entry.slices:
            shards[entry.shard_id][name] = entry
    found: dict[str, NDArray[Any]] = {}
    for number, held in shards.items():
        shard = f"{prefix}.data-{number:05}-of-{header.num_shards:05}"
        try:
            with inside(folder, shard).open("rb") as file:
                found.update(_tensors(file, held, wanted))
        except ValueError as error:
            raise ValueError(f"the checkpoint {shard!r} cannot be read: {error}") from None
    return found


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as LevelDB does, so that it also suits data which holds checksums."""
    crc = int(google_crc32c.value(data))
    return ((crc >> 15 | crc << 17) + 0xA282_EAD8) & 0xFFFF_FFFF


# The index


def _table(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The footer gives the place of a block whose values are the places of all others."""
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it is truncated, or not an index")
    (_, _, *root), _ = tensors.varints(data, 4, len(data) - _FOOTER_BYTES)
    end = 0
    for _, place in _block(data, *root):
        (offset, size), _ = tensors.varints(place, 2)
        if offset < end:
            raise ValueError("its blocks overlap")
        end = offset + size
        yield from _block(data, offset, size)


def _contents(data: bytes, offset: int, size: int) -> bytes:
    """A block is followed by a byte that says whether Snappy has compressed it, and a checksum."""
    block, stored = data[offset : offset + size + 1], data[offset + size + 1 : offset + size + 5]
    if len(stored) < 4:
        raise ValueError("it is truncated")
    if _checksum(block) != int.from_bytes(stored, "little"):
        raise ValueError(f"the checksum of the block at byte {offset} is wrong")
    if not block[-1]:
        return block[:-1]
    if block[-1] != 1 or cramjam.snappy.decompress_raw_len(block[:-1]) > _SNAPPY_GROWTH * size:
        raise ValueError(f"the block at byte {offset} is compressed, but not by Snappy")
    return bytes(cramjam.snappy.decompress_raw(block[:-1]))


def _block(data: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """After the entries come the places of the full keys, and their number."""
    block = _contents(data, offset, size)
    stop = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    key, position, room = b"", 0, _KEY_GROWTH * len(block)
    while position < stop:
        (shared, own, length), start = tensors.varints(block, 3, position)
        position, room = start + own + length, room - shared - own
        if shared > len(key) or position > stop or room < 0:
            raise ValueError(f"the block at byte {offset} is malformed")
        key = key[:shared] + block[start : start + own]
        yield key, block[start + own : position]


# The shards


def _tensors(
    file: IO[bytes], entries: dict[str, Proto], wanted: Collection[str]
) -> Iterator[tuple[str, NDArray[Any]]]:
    """`entries` are in the order of their places."""
    length, end = file.seek(0, 2), 0
    for name, entry in entries.items():
        if entry.offset < end or entry.size < 0:
            raise ValueError(f"the tensor {name!r} overlaps another")
        if (end := entry.offset + entry.size) > length:
            raise ValueError(f"it is truncated: the tensor {name!r} ends at byte {end} of {length}")
        if DATA_TYPES.get(entry.dtype) == "VARIANT":  # No variable here holds one.
            continue
        file.seek(entry.offset)
        try:
            array = _decode(entry, file.read(entry.size))
        except ValueError as error:
            raise ValueError(f"the tensor {name!r}: {error}") from None
        if array is not None and name in wanted:
            yield name, array


def _decode(entry: Proto, data: bytes) -> NDArray[Any] | None:
    """None for a dtype that graphs lack."""
    dims, is_text = tensors.known_dims(entry.shape), DATA_TYPES.get(entry.dtype) == "STRING"
    count, checked = math.prod(dims), data
    if is_text:  # The lengths, their own checksum, and the strings. Lengths count as four bytes.
        lengths, start = tensors.varints(data, count)
        if sum(lengths) > len(data):
            raise ValueError("its strings are longer than it is, so the file is damaged")
        wide = b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths)
        checked, data = wide + data[start:], data[:start] + data[start + 4 :]
    if _checksum(checked) != entry.crc32c:
        raise ValueError("its checksum is wrong, so the file is damaged")
    if is_text:
        return tensors.split_strings(data, count).reshape(dims)
    dtype = tensors.DTYPES.get(entry.dtype)
    return tensors.raw(data, count, dtype).reshape(dims) if isinstance(dtype, np.dtype) else None

"""The largest graphs that are accepted. Past a limit, a `ValueError` comes before the work does."""

NESTING = 100
"""Loops inside loops; and, in a file, functions that call functions."""

OUTPUTS = 1 << 16
"""Outputs of one node."""

FILE_BYTES = (1 << 31) - 1
"""The size of a file, which is also the limit of Protocol Buffers."""

CONSTANT_BYTES = (1 << 31) - 1
"""The size of a constant, and of all those in a file, with their repeated values written out."""

INLINED_SIZE = 2_000_000
"""The nodes and edges that a file's functions add, when each call is replaced by its body."""

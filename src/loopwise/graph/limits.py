"""The largest graphs that are accepted. Past a limit, a `ValueError` comes before the work does."""

NESTING = 100
"""Loops inside loops; and, in a file, functions that call functions."""

OUTPUTS = 1 << 16
"""Outputs of one node."""

FILE_BYTES = (1 << 31) - 1
"""The size of a file, which is also the limit of Protocol Buffers."""

CONSTANT_BYTES = (1 << 31) - 1
"""The size of one constant, once a repeated value has been written out."""

FILLED_BYTES = 1 << 30
"""The memory for all those elements of a file's constants that the file does not spell out."""

INLINED_NODES = 2_000_000
"""The nodes that a file's functions add when each call is replaced by the function's body."""

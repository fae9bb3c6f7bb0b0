"""What the front end refuses to exceed. `docs/python.md` lists these for users."""

UNROLLED_TRIPS = 1024
"""The trips of a loop that must be unrolled, such as one that appends to a list."""
CALL_DEPTH = 64
LOOP_DEPTH = 10
BRANCH_DEPTH = 200
STATEMENTS = 60_000
"""Statements interpreted for one compilation, counting each unrolled trip and each call."""
OPS = 60_000
ARRAY_BYTES = 2**30
"""One array made inside one example."""
REPORTED_ELEMENTS = 1024
"""The elements of an array that is printed or put in an exception."""
CAPTURED_VALUES = 10_000
"""Separate values read from arguments, globals and closures. An array counts as one."""

"""Lanes for the trips of a loop, in code that does not have them for examples.

That is the code outside any `pfor`, and that of an example which runs alone. Lowering marks its own
loops over arrays as `any_order`. A user's loop is shown to be so by `independence`, with tests at
run time where need be. Of the loops in a nest, the one whose accesses are most nearly contiguous
gets a `width`, if that pays, and the emitter then runs so many of its trips at once.

No bit changes, except in a reduction that lowering has marked. A user's sum of floats takes its
terms in order, though they are computed side by side.
"""

from loopwise.transforms.vectorize.alone import add_lone_bodies
from loopwise.transforms.vectorize.program import vectorize

__all__ = ["add_lone_bodies", "vectorize"]

"""Running a function's `pfor` ops elsewhere: on an executor, or on a GPU.

Each outermost `pfor` is outlined, and replaced by a callback. What is left is compiled as usual and
runs on the caller's CPU, so a `pfor` may stand in a loop or a branch. This happens after
differentiation, whose sums are `pfor` ops over a fixed set of partial sums: they move like any
other, and keep their bits.
"""

"""The examples of a `pfor` that write to an array from outside it.

Such a body takes the array's contents as a parameter after the index, and gives the new ones among
its last results. The examples are still independent if they only add to it (`sums`), or if each
keeps to its own `rows`.
"""

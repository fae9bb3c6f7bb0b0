"""Tables and their columns, in pandas' meaning.

A table is a store of columns, which stays outside, and the positions of some of its rows. So a
selection or a group copies nothing, and a column is converted only if the function reads it.
"""

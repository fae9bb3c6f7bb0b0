"""Python's containers, and the algorithms on them, for contents that depend on the data.

All are built on one thing that the front end provides: the growing list of `intrinsics`. A class
keeps one such list for each field, and changes it in place. Each call is interpreted where it
stands, so the common methods are short and a slow path, such as a resize, has one caller.
"""

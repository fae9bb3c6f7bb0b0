"""What each kind of node computes, a family to a file. Names and attributes are TensorFlow's.

A function here runs as it stands on arrays and NumPy scalars, and on numbers it also compiles,
unless it says otherwise. None changes an array that it is given, though it may return a view of it.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

"""What each kind of node computes, a family to a file. Names and attributes are TensorFlow's.

A function here runs as it stands on arrays and NumPy scalars, and on numbers it also compiles,
unless it says otherwise. None changes an array that it is given, though it may return a view of it.
"""

from loopwise.graph.operations import (  # noqa: F401
    activations,
    containers,
    control,
    convolution,
    elementwise,
    images,
    indexing,
    linalg,
    normalization,
    random,
    reductions,
    shapes,
    slicing,
    values,
)

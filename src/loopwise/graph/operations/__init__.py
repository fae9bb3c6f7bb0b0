"""What each kind of node computes, a family to a file. Names and attributes are TensorFlow's.

Every function here runs as it stands on arrays and NumPy scalars, and also compiles. None changes
its inputs, though a result may be a view of one.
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
    reductions,
    shapes,
    slicing,
    values,
)

"""TensorFlow's GraphDef files and SavedModels, binary and text, without TensorFlow.

Reading goes from bytes (`files`, `models`, `checkpoints`) to a message with only one kind of
variable (`references`), to decoded nodes (`attributes`, `tensors`, `functions`), to a graph with
only Switch and Merge for control flow (`inlining`). Writing is direct, since nodes keep
TensorFlow's op names and attributes. Nothing in a file is ever run as code.
"""

try:
    from loopwise.graph.graphdef.reading import read
    from loopwise.graph.graphdef.writing import write
except ModuleNotFoundError as error:
    raise ImportError("GraphDef files need protobuf: install loopwise[graphdef]") from error

__all__ = ["read", "write"]

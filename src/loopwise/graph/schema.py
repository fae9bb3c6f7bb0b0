"""The classes of TensorFlow's messages, which protobuf makes from the descriptors `schema.binpb`.

`make descriptors` compiles that from `tools/graphdef.proto`. The classes live in a pool of their
own, so TensorFlow, whose messages have the same names, may be imported as well.
"""

from importlib import resources
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Proto: TypeAlias = Any
"""A message of any of these classes."""

_POOL = descriptor_pool.DescriptorPool()
_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files(__package__).joinpath("schema.binpb").read_bytes()
)
_CLASSES: dict[str, Any] = message_factory.GetMessages(_FILES.file, _POOL)

AttrValue = _CLASSES["tensorflow.AttrValue"]
BundleEntry = _CLASSES["tensorflow.BundleEntryProto"]
BundleHeader = _CLASSES["tensorflow.BundleHeaderProto"]
Example = _CLASSES["tensorflow.Example"]
FunctionDefLibrary = _CLASSES["tensorflow.FunctionDefLibrary"]
GraphDef = _CLASSES["tensorflow.GraphDef"]
MetaGraphDef = _CLASSES["tensorflow.MetaGraphDef"]
SavedModel = _CLASSES["tensorflow.SavedModel"]

DATA_TYPES: dict[int, str] = {
    x.number: x.name.removeprefix("DT_")
    for x in _POOL.FindEnumTypeByName("tensorflow.DataType").values
}

REFERENCE = 100
"""What is added to the number of a dtype, for a reference to a variable of that dtype."""

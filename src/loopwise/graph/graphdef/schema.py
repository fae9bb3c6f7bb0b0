"""The message classes of GraphDef, made from the field numbers that TensorFlow publishes.

They live in a pool of their own, so TensorFlow may be imported as well. Fields that are never read
are here too: the text format has no way to tell one of those from a misspelling.
"""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

Message: TypeAlias = Any

# A field is number:name:type. `*T` is repeated, `K>V` is a map, and `|T` is one of a union.
MESSAGES = {
    "GraphDef": """1:node:*NodeDef 2:library:FunctionDefLibrary 3:version:int32
        4:versions:VersionDef 5:debug_info:GraphDebugInfo""",
    "VersionDef": "1:producer:int32 2:min_consumer:int32 3:bad_consumers:*int32",
    "NodeDef": """1:name:string 2:op:string 3:input:*string 4:device:string 5:attr:string>AttrValue
        6:experimental_debug_info:ExperimentalDebugInfo 7:experimental_type:FullTypeDef""",
    "AttrValue": """1:list:|ListValue 2:s:|bytes 3:i:|int64 4:f:|float 5:b:|bool 6:type:|DataType
        7:shape:|TensorShapeProto 8:tensor:|TensorProto 9:placeholder:|string
        10:func:|NameAttrList""",
    "ListValue": """2:s:*bytes 3:i:*int64 4:f:*float 5:b:*bool 6:type:*DataType
        7:shape:*TensorShapeProto 8:tensor:*TensorProto 9:func:*NameAttrList""",
    "NameAttrList": "1:name:string 2:attr:string>AttrValue",
    "TensorShapeProto": "2:dim:*Dim 3:unknown_rank:bool",
    "Dim": "1:size:int64 2:name:string",
    "TensorProto": """1:dtype:DataType 2:tensor_shape:TensorShapeProto 3:version_number:int32
        4:tensor_content:bytes 5:float_val:*float 6:double_val:*double 7:int_val:*int32
        8:string_val:*bytes 9:scomplex_val:*float 10:int64_val:*int64 11:bool_val:*bool
        12:dcomplex_val:*double 13:half_val:*int32 14:resource_handle_val:*ResourceHandleProto
        15:variant_val:*VariantTensorDataProto 16:uint32_val:*uint32 17:uint64_val:*uint64
        18:float8_val:bytes""",
    "ResourceHandleProto": """1:device:string 2:container:string 3:name:string 4:hash_code:uint64
        5:maybe_type_name:string 6:dtypes_and_shapes:*DtypeAndShape""",
    "DtypeAndShape": "1:dtype:DataType 2:shape:TensorShapeProto",
    "VariantTensorDataProto": "1:type_name:string 2:metadata:bytes 3:tensors:*TensorProto",
    "FunctionDefLibrary": """1:function:*FunctionDef 2:gradient:*GradientDef
        3:registered_gradients:*RegisteredGradient""",
    "FunctionDef": """1:signature:OpDef 3:node_def:*NodeDef 4:ret:string>string
        5:attr:string>AttrValue 6:control_ret:string>string 7:arg_attr:uint32>ArgAttrs
        8:resource_arg_unique_id:uint32>uint32""",
    "ArgAttrs": "1:attr:string>AttrValue",
    "OpDef": """1:name:string 2:input_arg:*ArgDef 3:output_arg:*ArgDef 4:attr:*AttrDef
        5:summary:string 6:description:string 8:deprecation:OpDeprecation 16:is_aggregate:bool
        17:is_stateful:bool 18:is_commutative:bool 19:allows_uninitialized_input:bool
        20:control_output:*string 21:is_distributed_communication:bool""",
    "ArgDef": """1:name:string 2:description:string 3:type:DataType 4:type_attr:string
        5:number_attr:string 6:type_list_attr:string 7:handle_data:*DtypeAndShape 16:is_ref:bool
        17:experimental_full_type:FullTypeDef""",
    "AttrDef": """1:name:string 2:type:string 3:default_value:AttrValue 4:description:string
        5:has_minimum:bool 6:minimum:int64 7:allowed_values:AttrValue""",
    "OpDeprecation": "1:version:int32 2:explanation:string",
    "GradientDef": "1:function_name:string 2:gradient_func:string",
    "RegisteredGradient": "1:gradient_func:string 2:registered_op_type:string",
    "FullTypeDef": "1:type_id:FullTypeId 2:args:*FullTypeDef 3:s:|string 4:i:|int64",
    "ExperimentalDebugInfo": "1:original_node_names:*string 2:original_func_names:*string",
    "GraphDebugInfo": """1:files:*string 2:traces:string>StackTrace
        4:frames_by_id:fixed64>FileLineCol 5:name_to_trace_id:string>fixed64
        6:traces_by_id:fixed64>StackTrace""",
    "StackTrace": "1:file_line_cols:*FileLineCol 2:frame_id:*fixed64",
    "FileLineCol": "1:file_index:int32 2:line:int32 3:col:int32 4:func:string 5:code:string",
}

# Names that are numbered consecutively, by the number of the first.
_DATA_TYPES = {
    0: """INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8
        QINT32 BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
        FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4
        INT2 UINT2 FLOAT4_E2M1FN"""
}
_FULL_TYPES = {
    0: "UNSET VAR ANY PRODUCT NAMED",
    20: "FOR_EACH",
    100: "CALLABLE",
    200: """BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 HALF FLOAT DOUBLE COMPLEX64
        COMPLEX128 STRING BFLOAT16""",
    1000: "TENSOR ARRAY OPTIONAL LITERAL ENCODED SHAPE_TENSOR",
    10102: "DATASET RAGGED ITERATOR",
    10202: "MUTEX_LOCK LEGACY_VARIANT",
}


def _numbered(runs: dict[int, str]) -> dict[int, str]:
    return {k: name for first, run in runs.items() for k, name in enumerate(run.split(), first)}


DATA_TYPES = _numbered(_DATA_TYPES)

REFERENCE = 100
"""What is added to the number of a dtype, for a reference to a variable of that dtype."""

ENUMS = {
    "DataType": {k: f"DT_{name}" for k, name in DATA_TYPES.items()}
    | {k + REFERENCE: f"DT_{name}_REF" for k, name in DATA_TYPES.items() if k},
    "FullTypeId": {k: f"TFT_{name}" for k, name in _numbered(_FULL_TYPES).items()},
}


def new(kind: str) -> Message:
    """An empty message."""
    return _classes()[f"tensorflow.{kind}"]()


@functools.cache
def _classes() -> dict[str, Any]:
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    except ImportError as error:
        raise ImportError("GraphDef files need protobuf: install loopwise[graphdef]") from error

    file = descriptor_pb2.FileDescriptorProto(name="graph", package="tensorflow", syntax="proto3")
    for name, values in ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, label in values.items():
            enum.value.add(name=label, number=number)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields.split():
            _add_field(message, *field.split(":"))
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def _add_field(message: Message, number: str, name: str, kind: str) -> None:
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if "*" in kind or ">" in kind else field.LABEL_OPTIONAL
    if kind.startswith("|"):
        if not message.oneof_decl:
            message.oneof_decl.add(name="value")
        field.oneof_index = 0
    kind = kind.lstrip("*|")
    if ">" in kind:
        key, value = kind.split(">")
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, "1", "key", key)
        _add_field(entry, "2", "value", value)
        kind = f"{message.name}.{entry.name}"
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_ENUM if kind in ENUMS else field.TYPE_MESSAGE
        field.type_name = f".tensorflow.{kind}"

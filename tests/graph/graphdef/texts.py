"""Pieces of GraphDef's text format."""

import loopwise as lw

INT = "type: DT_INT32"


def node(name, op, *inputs, field="node", **attrs):
    edges = "".join(f'input: "{x}" ' for x in inputs)
    return f'{field} {{ name: "{name}" op: "{op}" {edges}{attributes(attrs)}}}\n'


def inner(*args, **attrs):
    return node(*args, field="node_def", **attrs)


def attributes(attrs):
    return "".join(f'attr {{ key: "{k}" value {{ {x} }} }} ' for k, x in attrs.items())


def shape(*dims):
    return " ".join(f"dim {{ size: {size} }}" for size in dims)


def const(name, values, dtype="DT_INT32", dims=(), **options):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape(*dims)} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor, **options)


def func(name, **attrs):
    return f'func {{ name: "{name}" {attributes(attrs)} }}'


def function(name, *nodes, returns, result="DT_INT32"):
    """One from an int32 `x` to a result `y`."""
    ports = f'input_arg {{ name: "x" {INT} }} output_arg {{ name: "y" type: {result} }}'
    ret = f'ret {{ key: "y" value: "{returns}" }}'
    return f'function {{ signature {{ name: "{name}" {ports} }} {"".join(nodes)} {ret} }}\n'


def library(*functions):
    return f"library {{ {''.join(functions)} }}\n"


def load(folder, *pieces):
    (folder / "graph.pbtxt").write_text("".join(pieces))
    return lw.graph.load(folder / "graph.pbtxt")


def run(graph, *fetches, **feeds):
    return graph.run(list(fetches), feeds, engine="dataflow")


X = node("x", "Placeholder", dtype=INT)

# y = x, doubled until it is at least 100, and then by a Case either negated or left as it is.
FUNCTIONAL = (
    X
    + node("loop", "While", "x", T=f"list {{ {INT} }}", cond=func("small"), body=func("double"))
    + node("y", "Case", "x", "loop", branches=f"list {{ {func('same')} {func('negate')} }}")
    + library(
        function(
            "small",
            const("limit", "int_val: 100", field="node_def"),
            inner("test", "Less", "x", "limit:output:0", T=INT),
            returns="test:z:0",
            result="DT_BOOL",
        ),
        function("double", inner("sum", "AddV2", "x", "x", T=INT), returns="sum:z:0"),
        function("same", returns="x"),
        function(
            "negate",
            inner("call", "same", "x"),
            inner("minus", "Neg", "call:y:0", T=INT),
            returns="minus:y:0",
        ),
    )
)

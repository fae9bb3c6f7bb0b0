import subprocess
import sys

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import limits
from tests.graph.graphdef.texts import (
    FUNCTIONAL,
    INT,
    X,
    const,
    func,
    function,
    inner,
    library,
    load,
    node,
    run,
    shape,
)


@pytest.mark.parametrize(
    ("dtype", "dims", "values", "expected"),
    [
        ("DT_FLOAT", [2, 2], "float_val: [1, 2.5]", np.float32([[1, 2.5], [2.5, 2.5]])),
        ("DT_DOUBLE", [3], "double_val: -inf", np.full(3, -np.inf)),
        ("DT_INT64", [2], "", np.zeros(2, np.int64)),
        ("DT_INT8", [0, 3], "", np.zeros((0, 3), np.int8)),
        ("DT_UINT64", [2], f"uint64_val: [1, {2**64 - 1}]", np.uint64([1, 2**64 - 1])),
        ("DT_INT16", [2], r'tensor_content: "\001\000\377\377"', np.int16([1, -1])),
        ("DT_HALF", [2], "half_val: [15360, 49152]", np.float16([1, -2])),
        ("DT_COMPLEX64", [3], "scomplex_val: [1, 2, 3, 4]", np.complex64([1 + 2j, 3 + 4j, 3 + 4j])),
        ("DT_BOOL", [], "bool_val: true", np.array(True)),
        ("DT_BOOL", [2], r'tensor_content: "\000\002"', np.array([False, True])),
        ("DT_STRING", [3], r'string_val: ["a", "b\000"]', np.array([b"a", b"b\0", b"b\0"], object)),
        ("DT_STRING", [2], r'tensor_content: "\002\001abc"', np.array([b"ab", b"c"], object)),
    ],
)
def test_every_encoding_of_a_tensor(tmp_path, dtype, dims, values, expected):
    graph = load(tmp_path, const("c", values, dtype, dims))
    np.testing.assert_array_equal(run(graph, "c")[0], expected, strict=True)
    for name in ("again.pb", "again.pbtxt"):
        graph.save(tmp_path / name)
        again = run(lw.graph.load(tmp_path / name), "c")[0]
        np.testing.assert_array_equal(again, expected, strict=True)


@pytest.mark.parametrize(
    ("op", "producer", "attrs", "expected"),
    [
        ("Placeholder", 21, {"shape": "shape {}"}, None),
        ("Placeholder", 22, {"shape": "shape {}"}, ()),
        ("PlaceholderV2", 21, {"shape": "shape {}"}, ()),
        ("Placeholder", 22, {}, None),
        ("Placeholder", 0, {"shape": f"shape {{ {shape(-1, 2)} }}"}, (None, 2)),
        ("Placeholder", 0, {"_output_shapes": f"list {{ shape {{ {shape(3)} }} }}"}, (3,)),
    ],
)
def test_the_shape_of_a_placeholder(tmp_path, op, producer, attrs, expected):
    graph = load(
        tmp_path, node("x", op, dtype=INT, **attrs), f"versions {{ producer: {producer} }}"
    )
    assert graph.output("x").shape == expected


def test_the_habits_of_old_files(tmp_path):
    graph = load(
        tmp_path,
        node("result", "_Retval", "sum", T=INT, index="i: 0"),
        node("x", "_Arg", T=INT, index="i: 0"),
        const("p", "bool_val: true", "DT_BOOL"),
        node("s", "RefSwitch", "x", "p", T="type: DT_INT32_REF", _class='list { s: "loc:@gone" }'),
        node("sum", "Add", "s:1", "x", "^s", "^s:1", "^x", T=INT),
    )
    assert run(graph, "sum", "result", x=4) == [8, 8]


@pytest.mark.parametrize("name", ["graph.pbtxt", "graph.pb", "graph"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(tmp_path, name, newline):
    notes = """experimental_debug_info { original_node_names: "x" } device: "/gpu:0"
        experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_TENSOR } } op:"""
    text = f'\ufeff# é\n{FUNCTIONAL.replace("op:", notes, 1)}debug_info {{ files: "a.py" }} # end'
    (tmp_path / name).write_bytes(text.replace("\n", newline).encode())
    assert run(lw.graph.load(tmp_path / name), "y", x=3) == [-192]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_as_editors_save_it(tmp_path, encoding, mark, newline):
    path = tmp_path / "edited.pbtxt"
    path.write_text(f"{mark}# Schön\n{FUNCTIONAL}", encoding, newline=newline)
    assert run(lw.graph.load(path), "y", x=3) == [-192]


def test_only_files_need_protobuf():
    script = (
        "import sys; sys.modules['google'] = None; import loopwise as lw;"
        "g = lw.graph.Graph(); print(*g.run(g.constant(1) + 1)); lw.graph.load('model.pb')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2\n"
    assert done.stderr.endswith("GraphDef files need protobuf: install loopwise[graphdef]\n")


def lowered_case(count, port="", field="node"):
    """y = 10 * k + x, where k is x if that is below `count`, and otherwise the last case."""
    attrs = {"T": INT, "field": field}
    ways = f"i: {count}"
    pieces = [node(name, "_SwitchN", "x", "x", num_outs=ways, **attrs) for name in ("pick", "data")]
    for k in range(count):
        tens = f"tensor {{ dtype: DT_INT32 int_val: {10 * k} }}"
        pieces += [
            node(f"pivot{k}", "Identity", f"pick{port}:{k}", **attrs),
            node(f"tens{k}", "Const", f"^pivot{k}", dtype=INT, value=tens, field=field),
            node(f"sum{k}", "AddV2", f"tens{k}{port}:0", f"data{port}:{k}", "^data", **attrs),
        ]
    sums = [f"sum{k}{port}:0" for k in range(count)]
    return [*pieces, node("merged", "Merge", *sums, N=ways, **attrs)]


@pytest.mark.parametrize(("count", "engine"), [(1, "dataflow"), (2, "dataflow"), (5, "native")])
@pytest.mark.parametrize("in_function", [False, True])
def test_a_lowered_case(tmp_path, count, engine, in_function):
    pieces = lowered_case(count)
    if in_function:
        body = function(
            "f", *lowered_case(count, ":outputs", "node_def"), returns="merged:output:0"
        )
        pieces = [node("merged", "f", "x"), library(body)]
    graph = load(tmp_path, X, *pieces)
    for x in range(-1, count + 1):
        k = x if 0 <= x < count else count - 1
        assert graph.run("merged", {"x": x}, engine) == [10 * k + x]


@pytest.mark.parametrize(("inputs", "count"), [("xx", 0), ("xx", 1 << 40), ("x", 2)])
def test_a_malformed_lowered_case(tmp_path, inputs, count):
    with pytest.raises(ValueError, match="_SwitchN"):
        load(tmp_path, X, node("pick", "_SwitchN", *inputs, T=INT, num_outs=f"i: {count}"))


def test_what_is_not_supported_matters_only_to_fetches_that_need_it(tmp_path):
    graph = load(
        tmp_path,
        X,
        const("half", "half_val: 1", "DT_BFLOAT16"),
        node("odd", "Odd", "x", mode=r'list { s: "\377" }', body=func("f"), unset=""),
        node("call", "f", "x"),
        node("all", "IdentityN", "half", "odd", "call", T="list { type: [14, 3, 3] }"),
        node("y", "Neg", "odd", T=INT),
        library(function("f", inner("n", "Hidden", "x"), returns="n:second:0")),
    )
    graph.save(tmp_path / "once.pbtxt")
    again = lw.graph.load(tmp_path / "once.pbtxt")
    again.save(tmp_path / "twice.pbtxt")
    text = (tmp_path / "twice.pbtxt").read_text()
    assert text == (tmp_path / "once.pbtxt").read_text()
    assert all(x in text for x in ["DT_BFLOAT16", "half_val: 1", r"\377", "n:second:0", "unset"])
    for loaded in graph, again:
        assert run(loaded, "y", odd=np.int32(2)) == [-2]
        with pytest.raises(lw.UnsupportedError, match=r"(?s)bfloat16.*Hidden: 'call'.*Odd: 'odd'"):
            run(loaded, "all", x=1)


def test_attribute_placeholders_lists_and_defaults(tmp_path):
    def generic(name, *nodes, returns):
        return f"""function {{ signature {{ name: "{name}"
            input_arg {{ name: "xs" type_attr: "T" number_attr: "N" }}
            output_arg {{ name: "y" type_attr: "T" }}
            attr {{ name: "T" type: "type" default_value {{ {INT} }} }}
            attr {{ name: "N" type: "int" }} }}
            {"".join(nodes)} ret {{ key: "y" value: "{returns}" }} }}"""

    passed = {"T": 'placeholder: "T"', "N": 'placeholder: "N"'}
    total = generic(
        "total",
        inner("sum", "AddN", "xs", **passed),
        inner("rest", "Sub", "sum:sum:0", "xs:1", T=passed["T"]),
        inner("unused", "Unknown"),
        returns="rest:z:0",
    )
    call = inner("call", "PartitionedCall", "xs", f=func("total", **passed))
    graph = load(
        tmp_path,
        X,
        const("c", "double_val: 0.25", "DT_DOUBLE"),
        node("ints", "outer", "x", "x", "x", N="i: 3"),
        node("floats", "outer", "c", "c", N="i: 2", T="type: DT_DOUBLE"),
        library(total, generic("outer", call, returns="call:output:0")),
    )
    assert run(graph, "ints", "floats", x=5) == [10, 0.25]


@pytest.mark.parametrize(
    ("dtype", "dims", "values", "expected"),
    [
        ("DT_BOOL", [2], "bool_val: false", -7),
        ("DT_BOOL", [0], "", 7),
        ("DT_FLOAT", [], "float_val: 0.5", -7),
        ("DT_INT32", [], "int_val: 0", 7),
        ("DT_STRING", [], 'string_val: ""', 7),
        ("DT_STRING", [], 'string_val: "0"', -7),
    ],
)
def test_any_tensor_is_a_predicate_for_if(tmp_path, dtype, dims, values, expected):
    branches = {"then_branch": func("negate"), "else_branch": func("same")}
    choice = node("z", "If", "p", "x", Tcond=f"type: {dtype}", **branches)
    graph = load(tmp_path, FUNCTIONAL, const("p", values, dtype, dims), choice)
    assert run(graph, "z", x=7) == [expected]


def test_a_call_with_a_dead_input_is_dead_as_a_whole(tmp_path):
    graph = load(
        tmp_path,
        X,
        const("p", "bool_val: true", "DT_BOOL"),
        node("s", "Switch", "x", "p", T=INT),
        node("y", "one", "s:0"),
        library(function("one", const("c", "int_val: 1", field="node_def"), returns="c:output:0")),
    )
    with pytest.raises(ValueError, match="'y:0' is dead"):
        run(graph, "y", x=1)


def calls(count, width):
    """Functions that each call the next `width` times in a row."""
    functions = [function(f"f{count}", returns="x")]
    for k in range(count):
        steps = [inner(f"n{j}", f"f{k + 1}", f"n{j - 1}:y:0" if j else "x") for j in range(width)]
        functions.append(function(f"f{k}", *steps, returns=f"n{width - 1}:y:0"))
    return X + node("y", "f0", "x") + library(*functions)


def test_calls_may_nest_up_to_the_limit(tmp_path):
    assert run(load(tmp_path, calls(limits.NESTING - 1, 1)), "y", x=3) == [3]


BAD_FILES = {
    "the file is empty": "",
    "not a GraphDef .*no nodes": "# only a comment",
    "not a GraphDef .*1:1": '{"json": true}',
    "truncated.*missing ending quote": FUNCTIONAL[:-9],
    'no field named "inptu"': 'node { name: "a" op: "Neg" inptu: "x" }',
    "node 'a' has no op": 'node { name: "a" }',
    "nest too deeply": "node { experimental_type { " + "args { " * 2000,
    "two nodes named 'x'": X + X,
    "'y' takes 'z:1', which is not in the file": node("y", "Neg", "z:1"),
    "'x' has no dtype": node("x", "Placeholder"),
    "'c': with this constant .* pass the limit": const("c", "int_val: 1", dims=[1 << 40]),
    "'b': with this constant .* pass the limit": "".join(
        const(x, "", dims=[1 << 28]) for x in "ab"
    ),
    r"'c': a tensor of shape \(1,\) has 2 values": const("c", "int_val: [1, 2]", dims=[1]),
    "'c': a tensor of 2 int32 values has 3 bytes": const("c", 'tensor_content: "abc"', dims=[2]),
    "'c': a tensor needs a known shape": const("c", "", dims=[-1]),
    "'loop': the function 'small' is not in the file": FUNCTIONAL.partition("library")[0],
    "'negate' has no value 'call:z:0'": FUNCTIONAL.replace("call:y:0", "call:z:0"),
    "'y': the function 'same' takes 1 arguments": FUNCTIONAL.replace('input: "loop"', ""),
    "'f0' is recursive": calls(2, 1).replace('op: "f2"', 'op: "f0"'),
    "calls nest more than 100 deep": calls(limits.NESTING, 1),
    "inlining functions would pass the limit": calls(60, 2),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(tmp_path, cause):
    with pytest.raises(ValueError, match=f"cannot load '.*graph.pbtxt': .*{cause}"):
        load(tmp_path, BAD_FILES[cause])


def test_truncated_and_foreign_binary_files(tmp_path):
    load(tmp_path, FUNCTIONAL).save(path := tmp_path / "graph.pb")
    np.save(tmp_path / "array.npy", np.arange(9))
    for data in path.read_bytes()[:-1], (tmp_path / "array.npy").read_bytes(), b"\x08\x07":
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"graph\.pb': it is truncated, or not a GraphDef"):
            lw.graph.load(path)


def test_a_file_past_the_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        load(tmp_path, X)

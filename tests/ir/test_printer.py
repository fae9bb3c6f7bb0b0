import numpy as np

from loopwise import ir, ops
from tests.ir.building import FLOAT, INT, build, translate


def test_regions_constants_and_run_time_shapes():
    def body(n, x):
        with ir.current().nested([INT], repeats=True) as each:
            each.results = [ops.add(ops.cast(each.params[0], x.dtype), ops.multiply(x, 2.5))]
        return [*ops.pfor(n, each), ir.constant(np.arange(3)), ir.constant(np.zeros((4, 5)))]

    assert ir.show(build(body, INT, FLOAT)).splitlines() == [
        "function main (%0: int64, %1: float64) {",
        "  %2: float64 = multiply %1, 2.5",
        "  %3: float64[%0] = pfor %0, masked=False",
        "    each (%4: int64) {",
        "      %5: float64 = convert %4, to=float64",
        "      %6: float64 = add %5, %2",
        "      yield %6",
        "    }",
        "  yield %3, [0, 1, 2], <float64[4, 5]>",
        "}",
    ]


def test_source_line_is_shown_where_it_changes():
    def fn(x):
        y = x * x + x
        return y - x

    first = fn.__code__.co_firstlineno
    lines = ir.show(translate(fn, np.float64(1)).function).splitlines()[1:4]
    comments = [line.partition("# ")[2] for line in lines]
    assert comments == [f"test_printer.py:{first + 1}", "", f"test_printer.py:{first + 2}"]

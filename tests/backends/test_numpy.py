import pytest

from loopwise import ir, ops
from loopwise.backends.numpy import Interpreter
from loopwise.errors import UnsupportedError
from loopwise.ops import derivatives
from tests.ir.building import FLOAT, build


def test_a_missing_slope_is_named_however_deep_it_is():
    inner = build(lambda x: [ops.scale(x, derivatives.missing(x.dtype, "`rough`"))], FLOAT)
    outer = build(lambda x: ops.call(ir.Callee(inner), [x]), FLOAT)
    with pytest.raises(UnsupportedError, match="`rough` has no derivative"):
        Interpreter(build(lambda x: ops.call(ir.Callee(outer), [x]), FLOAT))

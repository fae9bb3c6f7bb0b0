"""Code of this package that the front end calls, and does not interpret."""

from loopwise import frontend
from loopwise.graph.operations.registry import Function
from loopwise.ir import DType, Value


def native(function: Function) -> Function:
    """Have the front end call `function` as it stands, on its stand-ins."""
    frontend.native(f"{function.__module__}.{function.__qualname__}")(function)
    return function


def value_of(x: object, dtype: DType | None = None) -> Value:
    return frontend.as_value(frontend.as_operand(x), dtype)

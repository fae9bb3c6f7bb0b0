"""The rules that every function obeys between passes."""

from collections.abc import Iterable

from loopwise.errors import InternalError
from loopwise.ir.core import Dim, Function, Region, Value


def verify(function: Function) -> None:
    """Raise `InternalError` unless values are defined once, before use, with inferred types."""
    _verify_region(function.body, set())


def _verify_region(region: Region, visible: set[Value]) -> None:
    """`visible` is left as it was found."""
    visible.update(region.params)

    def use(values: Iterable[Dim], user: str) -> None:
        for value in values:
            if isinstance(value, Value) and value.const is None and value not in visible:
                raise InternalError(f"{user} uses a value that is not defined before it")

    for op in region.ops:
        name = f"`{op.primitive.name}`"
        use(op.operands, name)
        for nested in op.regions:
            if nested.parent is not region:
                raise InternalError(f"a region of {name} has the wrong parent")
            _verify_region(nested, visible)
        if [result.type for result in op.results] != list(op.primitive.infer(op)):
            raise InternalError(f"the results of {name} do not have the inferred types")
        for result in op.results:
            use(result.shape, f"the type of {name}")
            if result in visible or result.op is not op or result.region is not region:
                raise InternalError(f"a result of {name} is defined elsewhere too")
        visible.update(op.results)
    use(region.results, "a yield")
    visible.difference_update(region.params, *(op.results for op in region.ops))

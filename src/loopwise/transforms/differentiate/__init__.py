"""Derivatives. There are only forward rules: reverse mode transposes what they give.

Both modes take a region, which may use outer values and treats them as constants, and emit its
derivative where the builder stands. What they emit can be differentiated again.
"""

from collections.abc import Sequence

from loopwise import ir
from loopwise.ir import Region, Value
from loopwise.transforms.differentiate import forward, mapped
from loopwise.transforms.differentiate.activity import linear_values
from loopwise.transforms.differentiate.preparation import prepared
from loopwise.transforms.differentiate.reverse import Settings, Transposer
from loopwise.transforms.differentiate.singularities import without_traces
from loopwise.transforms.simplify import prune

__all__ = ["Settings", "prepared", "pull_back", "push_forward"]


def push_forward(
    region: Region,
    inputs: Sequence[Value],
    directions: Sequence[Sequence[Value | None]],
    level: object = None,
    quiet: bool = False,
) -> tuple[list[Value], list[list[Value | None]]]:
    """The results of `region` on `inputs`, and their tangents for each direction."""
    results, tangents = forward.push_forward(region, inputs, directions, level, quiet)
    return results, [[x and without_traces(x, region) for x in row] for row in tangents]


def pull_back(
    region: Region,
    inputs: Sequence[Value],
    cotangents: Sequence[Value | None],
    level: object,
    settings: Settings,
) -> tuple[Sequence[Value], Sequence[Value]]:
    """The results of `region` on `inputs`, and the inputs' cotangents for those of the results."""
    with ir.current().nested([x.type for x in inputs]) as linearized:
        directions, quiet = [linearized.params], settings.quiet
        results, (tangents,) = forward.push_forward(region, inputs, directions, level, quiet)
        seeds = [(t, seed) for t, seed in zip(tangents, cotangents, strict=True) if t and seed]
        linearized.results = [*results, *(tangent for tangent, _ in seeds)]
    prune(linearized)
    linear = linear_values(linearized, linearized.params)
    transposer = Transposer(linear, mapped.single_out_rows(linearized, linear), settings)
    transposer.sweep(linearized)
    results = transposer.values(linearized.results[: len(results)])
    for tangent, seed in seeds:
        transposer.add(tangent, seed)
    transposer.transpose(linearized)
    return results, [without_traces(x, region) for x in transposer.take_all(linearized.params)]

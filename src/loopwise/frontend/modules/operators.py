"""The in-place functions of `operator`, and its getters where they come from outside."""

import functools
import operator
from typing import Any

from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import numbers, protocol, table
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import state
from loopwise.frontend.trace.model import models

for _name in "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor".split():  # noqa: SIM905
    native(f"operator.__i{_name}__")(functools.partial(protocol.in_place, _name))

native("operator.inv")(functools.partial(protocol.unary, "invert"))
native("operator.truth")(lambda x, /: numbers.boolean(protocol.truth(x)))
native("operator.delitem")(protocol.delete_item)


def _made_from(getter: object) -> tuple[tuple[object, ...], dict[str, object]]:
    """The arguments that it was made with, which only its pickled form shows."""
    reduced: Any = getter.__reduce__()
    maker, args = reduced
    return (
        ((*maker.args, *args), maker.keywords) if type(maker) is functools.partial else (args, {})
    )


@models(operator.itemgetter, operator.attrgetter, operator.methodcaller)
class Getter(Opaque):
    """It is made again from its arguments, which are guarded as any outside value is."""

    def call(self, args: Args, kwargs: Keywords) -> object:
        x, captures = self.subject, state.current().captures
        function, access = captures.constant(_made_from), f"({captures.variable(x)})"
        parts = captures.bring(function, access, _made_from(x), repr(x), varies=False)
        assert isinstance(parts, tuple)
        getter = table.call(f"operator.{self.kind.__name__}", *parts[0], **parts[1])
        return protocol.call(getter, *args, **kwargs)

    def capture(self, access: Access) -> object:
        return access.by_reference(self.subject)

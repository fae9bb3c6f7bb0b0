"""Which function interprets each kind of syntax node."""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from loopwise.errors import UnsupportedError
from loopwise.frontend.limits import Obstacle

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Handlers:
    def __init__(self) -> None:
        self._by_kind: dict[type, Callable[..., Any]] = {}

    def register(self, *kinds: type) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self._by_kind.update(dict.fromkeys(kinds, handler))
            return handler

        return add

    def of(self, node: ast.AST) -> Callable[..., Any]:
        """The handler for `node`, which is refused if there is none."""
        if not (handler := self._by_kind.get(type(node))):
            raise unsupported_syntax(node)
        return handler


def unsupported_syntax(node: ast.AST) -> UnsupportedError:
    text = ast.unparse(node).partition("\n")[0]
    return Obstacle(f"`{text}` cannot be compiled.", "Move it outside the compiled function.")

"""What earlier compilations of one function assumed."""


class History:
    """An input is specialized for speed alone until the first time that it changes."""

    def __init__(self) -> None:
        self._assumed: dict[str, object] = {}

    def is_steady(self, path: str, value: int | bytes) -> bool:
        """Whether `path` has always had this value. Once it has not, it is never assumed again."""
        if self._assumed.setdefault(path, value) != value:
            self._assumed[path] = None
        return self._assumed[path] is not None

"""The whole function table, and the objects that its dotted names stand for."""

import importlib
import pkgutil

from tests.library import table

SECTIONS = [
    importlib.import_module(f"{table.__name__}.{module.name}")
    for module in pkgutil.iter_modules(table.__path__)
]
"""The modules of `table/`, each with a `TITLE` and `ENTRIES`."""


def resolve(name):
    """The object at a dotted path, or None if the installed Python or NumPy lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        return None

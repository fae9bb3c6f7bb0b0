"""`check`: compiled code against plain Python.

`examples` chooses what to compare, `oracle` runs it in Python, `values` compares the results, and
`slopes` compares derivatives with finite differences along the `paths` that the function takes.
"""

from loopwise.diagnostics.checking.examples import check

__all__ = ["check"]

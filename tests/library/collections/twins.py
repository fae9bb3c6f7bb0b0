"""Runs the library's containers as plain Python, in step with the real ones."""

from loopwise.library.intrinsics import Imitation


def real(x):
    """`x`, with the real container for an imitation."""
    return x._real(*x._parts()) if isinstance(x, Imitation) else x


def outcome(action, *args):
    """The text of the result, which shows its types and order; or the exception."""
    try:
        return repr(real(action(*args)))
    except Exception as error:
        return type(error), str(error)


def in_step(action, ours, theirs, *shared):
    """Apply `action` to each group of containers. Results and contents must then agree."""
    line = action.__code__.co_firstlineno
    got, wanted = (
        (outcome(action, *group, *shared), [repr(real(x)) for x in group])
        for group in (ours, theirs)
    )
    assert got == wanted, f"line {line} with {shared}:\n{got}\n{wanted}"


def during_iteration(container, items, change, when):
    """What a loop over `items` meets, if it calls `change(container)` on trip `when`."""
    met = []
    for k, item in enumerate(items):
        met.append(item)
        if k == when:
            change(container)
    return met

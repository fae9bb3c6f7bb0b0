"""Which compilations a process keeps."""

import cachetools

import loopwise as lw
from loopwise import frontend
from loopwise.driver import caches


def test_the_function_compiled_longest_ago_goes_first_however_recently_used(monkeypatch):
    def translations(fn, x):
        made.clear()
        lw.jit(fn, backend="numpy")(x)
        return len(made)

    made, translate = [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *call: made.append(1) or translate(*call))
    monkeypatch.setattr(caches, "_by_function", cachetools.FIFOCache(2))
    first, second, third = lambda x: x + 1, lambda x: x + 2, lambda x: x + 3
    calls = [(first, 1.0), (second, 1.0), (first, 1j), (second, 1.0), (third, 1.0)]
    assert [translations(*call) for call in calls] == [1, 1, 1, 0, 1]
    assert [translations(*call) for call in calls[:3]] == [0, 1, 1]

"""Timing a call, and printing figures as Markdown."""

import math
import time


def timed(call):
    """The call's result, and the seconds that it took."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def best_seconds(call, budget=0.5):
    """The best of the calls that fit in `budget` seconds, and of three unless they are slow."""
    best, spent, calls = math.inf, 0.0, 0
    while not calls or spent < (budget if calls >= 3 else 2 * budget):
        seconds = timed(call)[1]
        best, spent, calls = min(best, seconds), spent + seconds, calls + 1
    return best


def figure(value):
    """A number to three significant digits. None is blank, and text stays as it is."""
    if value is None or isinstance(value, str):
        return value or ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 or not rounded else f"{rounded:#.3g}"


def table(header, rows):
    """A Markdown table with names in its first column, and figures in the others."""
    lines = [f"| {' | '.join(map(figure, row))} |" for row in (header, *rows)]
    lines.insert(1, "|---|" + "---:|" * (len(header) - 1))
    return "\n".join(lines)

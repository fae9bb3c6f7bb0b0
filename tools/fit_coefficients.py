"""Write `loopwise/library/elementary/coefficients.py`: minimax polynomials and long constants.

Each polynomial is fitted by Remez's exchange algorithm on a fixed grid, with a weight that turns
its error into the relative error of the function that it serves. Run this with no arguments.
"""

import textwrap
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[1] / "src/loopwise/library/elementary/coefficients.py"
DOUBLE, SINGLE = 53, 24
GRID_POINTS = 600
WIDTH = 100

Function = Callable[[mp.mpf], mp.mpf]


def rounded(value: mp.mpf, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def horner(coefficients: Iterable[mp.mpf], x: mp.mpf) -> mp.mpf:
    total = mp.mpf(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def remez(points: list[tuple[mp.mpf, mp.mpf, mp.mpf]], terms: int) -> list[mp.mpf]:
    """The polynomial of least weighted error over `(x, y, weight)` points, highest power first."""
    reference = [points[(2 * k + 1) * len(points) // (2 * terms + 2)] for k in range(terms + 1)]
    while True:
        rows = [
            [x**power for power in reversed(range(terms))] + [(-1) ** k / weight]
            for k, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in reference])
        errors = {(x, y, w): w * (horner(coefficients, x) - y) for x, y, w in points}
        size = {point: abs(error) for point, error in errors.items()}
        if max(size.values()) < 1.001 * abs(level):
            return coefficients
        runs = groupby(errors.items(), key=lambda item: item[1] > 0)
        reference = [max(dict(run), key=size.get) for _, run in runs]
        while len(reference) > terms + 1:
            reference.remove(min(reference[0], reference[-1], key=size.get))


def definition(name: str, values: Iterable[object], meaning: str) -> str:
    numbers = ", ".join(map(str, values)).replace("e+", "e")
    table = f"{name} = ({numbers})"
    if len(table) > WIDTH:
        rows = textwrap.indent(textwrap.fill(f"{numbers},", WIDTH - 4), "    ")
        table = f"{name} = (\n{rows}\n)  # fmt: skip"
    return f'{table}\n"""{meaning}"""\n'


def polynomial(
    name: str,
    formula: str,
    function: Function,
    weight: Function,
    interval: tuple[mp.mpf, mp.mpf],
    terms: int,
    bits: int = DOUBLE,
) -> str:
    low, high = interval
    nodes = (mp.cospi(mp.mpf(2 * k + 1) / (2 * GRID_POINTS)) for k in range(GRID_POINTS))
    grid = ((low + high + (low - high) * node) / 2 for node in nodes)
    points = [(x, function(x), weight(x)) for x in grid]
    coefficients = [rounded(c, bits) for c in remez(points, terms)]
    error = max(w * abs(horner(coefficients, x) - y) for x, y, w in points)
    span = f"[{float(low):.3g}, {float(high):.3g}]"
    return definition(name, coefficients, f"{formula} on {span}; error {float(error):.1e}.")


def constant(name: str, formula: str, value: mp.mpf, count: int = 2, bits: int = DOUBLE) -> str:
    parts: list[float] = []
    for _ in range(count):
        parts.append(rounded(value - mp.fsum(parts), bits))
    return definition(name, parts, f"These add up to {formula}.")


def two_over_pi_words() -> str:
    with mp.workprec(1400):
        words = [f"0x{int(mp.ldexp(2 / mp.pi, 32 * j)) % 2**60:015X}" for j in range(38)]
    return definition("TWO_OVER_PI_WORDS", words, "Word j is floor(2**(32 j) * 2/pi) mod 2**60.")


def series(coefficient: Callable[[int], mp.mpf]) -> Function:
    """A function given by its Taylor coefficients, which avoids cancellation near zero."""
    coefficients = [coefficient(k) for k in reversed(range(60))]
    return lambda x: horner(coefficients, x)


def definitions() -> list[str]:
    one = mp.mpf(1)
    exp_range = (-1.001 * mp.ln2 / 2, 1.001 * mp.ln2 / 2)
    log_range = (0, (3 - 2 * mp.sqrt(2)) ** 2)
    angle_range = (0, (1.001 * mp.pi / 4) ** 2)
    exp = (
        "exp(r) = 1 + r + r**2 P(r)",
        series(lambda k: 1 / mp.factorial(k + 2)),
        lambda r: r * r / abs(mp.expm1(r)),
        exp_range,
    )
    log = (
        "2 atanh(s) = 2 s + s**3 P(z), z = s**2",
        series(lambda k: 2 * one / (2 * k + 3)),
        lambda z: z / 2,
        log_range,
    )
    return [
        constant("HALF_PI", "pi/2", mp.pi / 2, count=3),
        constant("LN2", "log(2)", +mp.ln2),
        constant("LN2_SINGLE", "log(2), in float32", +mp.ln2, bits=SINGLE),
        constant("LOG2_E", "1/log(2)", 1 / mp.ln2),
        constant("LOG10_E", "1/log(10)", 1 / mp.ln10),
        constant("TWELFTH", "1/12", one / 12),
        polynomial("EXP", *exp, terms=10),
        polynomial("EXP_SINGLE", *exp, terms=5, bits=SINGLE),
        polynomial(
            "EXP_EXTENDED",
            "exp(r) = 1 + r + r**2/2 + r**3 P(r)",
            series(lambda k: 1 / mp.factorial(k + 3)),
            lambda r: abs(r**3 / mp.expm1(r)),
            exp_range,
            terms=10,
        ),
        polynomial("LOG", *log, terms=7),
        polynomial("LOG_SINGLE", *log, terms=3, bits=SINGLE),
        polynomial(
            "LOG_EXTENDED",
            "2 atanh(u/2) = u + u**3/12 + u**5 P(z), z = u**2",
            series(lambda k: one / (2 * k + 5) / 4 ** (k + 2)),
            lambda z: z * z,
            (0, 4 * log_range[1]),
            terms=8,
        ),
        polynomial(
            "SIN",
            "sin(r) = r - r**3 P(z), z = r**2",
            series(lambda k: (-1) ** k / mp.factorial(2 * k + 3)),
            lambda z: z / mp.sinc(mp.sqrt(z)),
            angle_range,
            terms=6,
        ),
        polynomial(
            "COS",
            "cos(r) = 1 - r**2/2 + r**4 P(z), z = r**2",
            series(lambda k: (-1) ** k / mp.factorial(2 * k + 4)),
            lambda z: z * z / mp.cos(mp.sqrt(z)),
            angle_range,
            terms=6,
        ),
        polynomial(
            "ATAN",
            "atan(t) = t - t**3 P(z), z = t**2",
            series(lambda k: (-one) ** k / (2 * k + 3)),
            lambda z: z,
            (0, one / 4),
            terms=13,
        ),
        two_over_pi_words(),
    ]


HEADER = '''"""Polynomials and long constants. Generated by tools/fit_coefficients.py: do not edit.

Coefficients start at the highest power. Each error is relative to the function on the left.
"""
'''

if __name__ == "__main__":
    mp.mp.prec = 240
    TARGET.write_text("\n".join([HEADER, *definitions()]))

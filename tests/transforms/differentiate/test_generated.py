"""The derivatives of generated programs, with their loops, jumps, branches and writes."""

import pytest

from tests.generated.generator import generate
from tests.transforms.differentiate.checker import check_gradients

EXAMPLES = 21


@pytest.mark.parametrize("seed", range(12))
def test_program(seed):
    program = generate(seed, smooth=True)
    try:
        judged = check_gradients(program.load(), *program.arguments(EXAMPLES))
    except Exception as error:
        error.add_note(program.source)
        raise
    assert judged > EXAMPLES / 2

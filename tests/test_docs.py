"""Each page's Python blocks run in order, as one script in a process of its own.

A block whose first line is like `# Needs jax.` or `# Needs a GPU.` is left out of that script. It
runs in another, with the unmarked blocks above it, unless what it needs is absent. An `output`
block holds what the block before it prints, with `...` for any text.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    line: int
    code: str
    output: str
    need: str


def blocks(page):
    text = page.read_text()
    for match in BLOCK.finditer(text):
        need = re.match(r"# Needs (a GPU|\w+)", match[1])
        line = text.count("\n", 0, match.start(1))
        yield Block(line, match[1], match[2] or "", need[1] if need else "")


def scripts():
    for page in PAGES:
        for need in sorted({block.need for block in blocks(page)}):
            marks = [pytest.mark.tensorflow] if need == "tensorflow" else []
            yield pytest.param(page, need, id=f"{page.name} {need}".strip(), marks=marks)


def is_present(need):
    if need != "a GPU":
        return importlib.util.find_spec(need) is not None
    return is_present("cupy") and importlib.import_module("cupy").cuda.is_available()


@pytest.mark.parametrize(("page", "need"), list(scripts()))
def test_code_blocks_run(page, need, tmp_path):
    if need and not is_present(need):
        pytest.skip(f"needs {need}")
    last = max(block.line for block in blocks(page) if block.need == need)
    chosen = [block for block in blocks(page) if block.need in ("", need) and block.line <= last]
    source = ""
    for block in chosen:  # A traceback's line numbers are then the page's.
        source += "\n" * (block.line - source.count("\n")) + block.code
    (script := tmp_path / f"{page.stem}_page.py").write_text(source)

    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    rest = run.stdout
    for text in (text for block in chosen for text in block.output.split("...")):
        assert text in rest
        rest = rest[rest.index(text) + len(text) :]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)\)", PAGES[0].read_text()))
    assert linked == {page.name for page in PAGES[1:]}

"""Each page's Python blocks run in order, as one script in a process of its own.

A block whose first line is like `# Needs jax.` or `# Needs a GPU.` is left out of that script. It
runs in another, with the unmarked blocks above it, unless what it needs is absent. An `output`
block holds what the block before it prints, with `...` for any text.
"""

import importlib.util
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from loopwise.frontend import limits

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
            marks += [pytest.mark.bridges] if need and page.name == "bridges.md" else []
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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)\)", PAGES[0].read_text()))
    assert linked == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("name", ["architecture.md", "extending.md"])
def test_named_sources_exist(name):
    sources = [path for folder in ("src", "tests", "tools") for path in (ROOT / folder).rglob("*")]
    named = re.findall(r"`([\w/]+(?:/|\.(?:py|c|h|ll|proto)))`", (ROOT / "docs" / name).read_text())
    assert [x for x in named if not any(path.match(x) for path in sources)] == []


def table_rows(name, heading):
    """The cells of the first table under a heading."""
    section = (ROOT / "docs" / name).read_text().partition(f"\n## {heading}\n")[2]
    table = re.search(r"(?:^\|.*\n)+", section, re.MULTILINE)[0]
    return [row.split("|")[1:-1] for row in table.splitlines()[2:]]


def test_the_layout_is_the_enforced_one():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = (x["layers"] for x in contracts["contracts"] if x.get("containers") == ["loopwise"])
    listed = " ".join(packages for packages, _ in table_rows("architecture.md", "Layout"))
    assert re.findall(r"\w+", listed) == re.findall(r"\w+", " ".join(reversed(layers)))


def test_the_limits_are_the_enforced_ones():
    quoted = " ".join(limit for _, limit in table_rows("python.md", "Limits"))
    assert [int(x.replace(",", "")) for x in re.findall(r"\d[\d,]*", quoted)] == [
        limits.UNROLLED_TRIPS,
        *(limits.LOOP_DEPTH, limits.BRANCH_DEPTH),
        *(limits.ITEMS_IN_AN_EXAMPLE, limits.ITEMS),
        limits.CHARACTERS,
        *(limits.STATEMENTS, limits.OPS),
        limits.ARRAY_BYTES / 2**30,
        limits.REPORTED_ELEMENTS,
        limits.CAPTURED_VALUES,
    ]

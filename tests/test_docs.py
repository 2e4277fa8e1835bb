"""The README and docs/: their examples run, their links resolve and generated pages are current."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

import pytest

from docs.scripts import parameters_page

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
USES_GPU = re.compile(r"""\b(import|from) cupy|device=["']cuda""")
PEERS = re.compile(r"^(?:import|from) (xgboost|lightgbm|catboost)\b", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [
        re.sub(f"^{indent}", "", body, flags=re.MULTILINE)
        for indent, marked, body in FENCE.findall(page.read_text(encoding="utf-8"))
        if marked == language
    ]


def run_examples(page, folder):
    """What a page's examples print, run as one script.

    A process binds one CuPy, so each page has its own, all of it emulated if any block needs a GPU.
    A block that imports an absent peer is left out.
    """
    examples = blocks(page, "python")
    source = "\n".join(one for one in examples if all(map(find_spec, PEERS.findall(one))))
    (folder / "examples.py").write_text(source, encoding="utf-8")
    program = "import runpy; runpy.run_path('examples.py', run_name='__main__')"
    if USES_GPU.search(source):
        program = f"from tests.emulator import emulate\nwith emulate():\n    {program}"
    path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)", text):
        if re.match(r"[a-z+]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            yield link


@each_page
def test_examples_run(page, tmp_path):
    printed = run_examples(page, tmp_path)
    if page.name == "tutorial.md":  # which shows what they print
        assert printed == "".join(blocks(page, "text"))


@each_page
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_parameters_page_is_current():
    current = parameters_page.PAGE.read_text(encoding="utf-8") == parameters_page.page_text()
    assert current, "run: python -m docs.scripts.parameters_page"


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](#c) [3](page.md) ![4](absent.png)\n")
    assert list(broken_links(page)) == ["#c", "absent.png"]


def test_a_gpu_example_is_emulated_and_its_failure_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nimport cupy\n```\n\n```python\n1 / len(cupy.empty(0))\n```\n")
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        run_examples(page, tmp_path)

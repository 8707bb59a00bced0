"""The code in the README, the docs and the docstrings runs.

A page's Python blocks run in order, in one namespace and an empty folder. A block is left out if the line
before it is a comment such as ``<!-- no-run: needs a cluster -->``.
"""

import doctest
import importlib
import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?P<skip><!-- no-run\b[^\n]*-->\s*)?^ *```(?:python|py) *\n(?P<code>.*?)^ *```",
    re.DOTALL | re.MULTILINE,
)
SOURCES = sorted((ROOT / "sktime_coherent").rglob("*.py"))


def python_blocks(text):
    """The blocks to run, each after blank lines that make a traceback point at the page's own line."""
    return [
        "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        for block in BLOCK.finditer(text)
        if not block["skip"]
    ]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def modules_with(text):
    return [module_name(path) for path in SOURCES if text in path.read_text("utf-8")]


@pytest.fixture(autouse=True)
def no_traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_blocks_are_found_unless_marked():
    text = "```sh\nls\n```\n<!-- no-run: why -->\n```python\na\n```\n\n  ```python\n  b\n  ```\n"
    assert python_blocks(text) == ["\n" * 9 + "b\n"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs_in_order(page):
    names = {"__name__": "__main__"}
    for code in python_blocks(page.read_text("utf-8")):
        exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("name", modules_with(">>> "))
def test_docstring_examples_give_what_they_show(name):
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert (failed, attempted > 0) == (0, True)


def test_the_reference_holds_every_public_name():
    paths = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    public = {name for module in modules_with("__all__") for name in importlib.import_module(module).__all__}
    assert public <= {path.rpartition(".")[2] for path in paths}

"""The README and the manual run, print what they show, and list every page and public name."""

import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import plinkglm as plg

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
#: A Python block, and its output if a text block comes straight after it.
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
AUTOSUMMARY = re.compile(r"currentmodule:: (\S+)\n.*?\n\n(.*?)```", re.DOTALL)
PAGES = {
    page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *DOCS.glob("*.md")]
}


@pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning", "ignore::plinkglm.InfluenceWarning")
@pytest.mark.parametrize("name", sorted(name for name in PAGES if BLOCK.search(PAGES[name])))
def test_page_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(PAGES[name]):
        exec(compile(code, name, "exec"), namespace)
        plt.close("all")
        printed = capsys.readouterr().out
        if shown:
            assert printed.split() == shown.split()


def test_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES["README.md"]))
    assert set(PAGES) - listed == {"README.md", "index.md"}


def documented():
    """Yield each object that has a page in the API reference."""
    for module, names in AUTOSUMMARY.findall(PAGES["api.md"]):
        for name in names.split():
            parent, _, leaf = f"{module}.{name.lstrip('~')}".rpartition(".")
            yield getattr(importlib.import_module(parent), leaf)


def test_api_reference_has_every_public_name():
    modules = [plg, *(m for name in plg.__all__ if isinstance(m := getattr(plg, name), type(plg)))]
    exported = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    with_page = {id(item) for item in [*documented(), *modules]}
    # Constants, SciPy's instances and statsmodels' classes have no docstring of ours to show.
    in_prose = {
        name
        for name, item in exported
        if not (hasattr(item, "__qualname__") and item.__module__.startswith("plinkglm"))
        and f"`{name}`" in PAGES["api.md"]
    }
    assert {name for name, item in exported if id(item) not in with_page} == in_prose

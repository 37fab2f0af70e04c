"""The manual's examples, the docstrings' examples and the notebooks all run."""

import doctest
import importlib
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@each([page for page in PAGES if "```python" in page.read_text(encoding="utf-8")])
def test_a_page_runs_in_an_empty_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.S | re.M):
        exec(compile(block, str(path), "exec"), namespace)


@each(PAGES)
def test_a_page_links_only_to_files_that_exist(path):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []


@each([p for p in sorted(ROOT.glob("jaxfit/**/*.py")) if ">>>" in p.read_text("utf-8")])
def test_docstring_examples_give_what_they_show(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    module, package = map(importlib.import_module, (name, ".".join(name.split(".")[:2])))
    outcome = doctest.testmod(module, globs=vars(package) | vars(module))
    assert outcome.attempted > 0
    assert outcome.failed == 0


@each(sorted(ROOT.glob("notebooks/*.ipynb")))
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path))
    assert "image/png" in nbformat.writes(notebook)

"""The README and the manual: their commands and snippets run, and their links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

import deepxplore as dx
from deepxplore.constraints import CONSTRAINTS
from deepxplore.methods import METHODS
from deepxplore.models.adapters import ADAPTERS
from deepxplore.questions import QUESTIONS
from helpers import ROOT

pytestmark = pytest.mark.slow

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
]
SET_UP = ("make ", "source ", "cd ", "pip install ")
"""The tests themselves stand on these."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the examples have left their files."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with pytest.MonkeyPatch.context() as patcher:
        patcher.chdir(folder)
        for name in ("images", "convert", "loans"):
            runpy.run_path(f"examples/{name}.py", run_name="__main__")
    return folder


@pytest.fixture
def registries():
    """Takes out again what a test registers."""
    adapters = list(ADAPTERS)
    with patch.dict(CONSTRAINTS), patch.dict(METHODS), patch.dict(QUESTIONS):
        yield
    ADAPTERS[:] = adapters


def test_the_image_example_learns_and_finds(folder):
    run = dx.Run(min(Path(folder, "generated_inputs").iterdir()))
    assert run.counts["seeds"] == 150 and run.counts["found"] > 0
    assert run.counts["already_disagreed"] < 10, "a model has not learnt the textures"


def commands(text):
    """Each with the first line that it is shown to print, if any."""
    for block in re.findall(r"```sh\n(.*?)```", text, re.S):
        yield from ((line, "") for line in block.splitlines())
    for block in re.findall(r"```console\n(.*?)```", text, re.S):
        yield from re.findall(r"^\$ (.*)\n(?=([^$].*)|)", block, re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_snippets_run(page, folder, cli, registries, monkeypatch):
    monkeypatch.chdir(folder)
    text, names = page.read_text("utf-8"), {"__name__": __name__}
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, names)
        assert "run" not in names or names["run"].counts["found"] > 0, code
    for line, shown in commands(text):
        if "# needs " in line or line.startswith(SET_UP):
            continue
        program, *words = shlex.split(line, comments=True)
        if program == "python" and words[0] != "gen_diff.py":
            assert words[0] in ("examples/images.py", "examples/convert.py", "examples/loans.py")
            continue
        result = cli(*words[1:], dataset="mnist") if program == "python" else cli(*words)
        assert result.status == shown.startswith("Broken"), line + result.err
        # Training differs between machines, so only how the answer begins is compared.
        first_word = re.match(r"\D\w*|", shown)[0]
        assert result.out.startswith(first_word), line


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "results/README.md"], ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_api_page_names_every_function_and_part():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    parts = (*METHODS.values(), *CONSTRAINTS.values())
    names = {own.__name__ for own in parts} & {*dx.__all__} | {
        own for own in dx.__all__ if own.islower()
    }
    assert not [name for name in names - {"__version__"} if f"`{name}" not in text]


def test_the_segment_planted_in_the_loans_comes_first(folder, monkeypatch):
    """It is a weak one: a third of 131 rows, against 6% elsewhere."""
    monkeypatch.chdir(folder)
    models = ["examples/loans.py:old", "examples/loans.py:new"]
    run = dx.explore(models, "loans.csv", max_seeds=1, report=False)
    assert run.info["segments"][0]["columns"][:2] == ["age", "housing"]

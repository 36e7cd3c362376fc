"""The manual's code runs, its commands print what it shows, and its links lead somewhere."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main
from docs import build_api

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE_PAGES = sorted(ROOT.glob("examples/*/README.md"))


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def run_command(line, capsys):
    capsys.readouterr()
    status = main(shlex.split(line, comments=True)[1:])
    return status, capsys.readouterr().out


def run_block(language, code, scope, capsys):
    if language == "alg":
        program = ad.parse(code)
        for name in program.model_names:
            program.compile(name)
        if named := re.match(r"# (\w+\.alg)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
    elif language == "python":
        exec(code, scope)
    elif language == "sh":
        for line in re.findall(r"^algebra-dsl .*", code, re.MULTILINE):
            assert run_command(line, capsys)[0] == 0, line
    elif language == "console":
        for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", code, re.MULTILINE):
            status, printed = run_command(line, capsys)
            assert status == shown.startswith("FAILED"), line
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            start = shown.rstrip() + "..."
            assert doctest.OutputChecker().check_output(start, printed, flags), printed


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "manual"}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for language, code in blocks(page):
            run_block(language, code, scope, capsys)
    for name, function in list(scope.items()):
        if name.startswith("test_"):
            function()


def test_a_wrong_transcript_is_noticed(capsys):
    with pytest.raises(AssertionError):
        run_block("console", '$ algebra-dsl inspect "Sym(3)"\n...\norder: 7\n', {}, capsys)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + EXAMPLE_PAGES, ids=lambda p: str(p.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_page_of_the_api_is_that_of_the_docstrings():
    assert build_api.PAGE.read_text(encoding="utf-8") == build_api.page(), "run `make docs`"

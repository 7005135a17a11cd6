"""The manual's examples are run: `console` blocks as commands, `pycon` by doctest, each page in an empty repository."""

import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess

import click
import pytest
from click.testing import CliRunner

import okf
from okf.cli import main
from okf.store import config
from tests.support import CHECKOUT, keys

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# One `okf` command whose arguments need nothing of a shell but its quotes.
PLAIN_COMMAND = re.compile(r"""okf(?:[\w ./:=,@-]|\\\n|'[^']*'|"[^"$`\\]*")*""")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


def run_in_shell(command):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "input": "", "encoding": "utf-8"}
    done = subprocess.run(["bash", "-ec", command], timeout=120, **settings)
    return done.returncode, done.stdout


def run_in_process(command):
    arguments = shlex.split(command.replace("\\\n", ""))[1:]
    result = CliRunner().invoke(main, arguments, prog_name="okf", catch_exceptions=False)
    return result.exit_code, result.output


def run_console(text, *, all_in_shell):
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        run = run_in_shell if all_in_shell or not PLAIN_COMMAND.fullmatch(command) else run_in_process
        code, printed = run(command)
        assert doctest.OutputChecker().check_output(expected, printed, FLAGS), f"$ {command}\n{printed}"
        assert bool(code) == expected.startswith("Error:"), command


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="the examples are for a POSIX shell")
@each_page
def test_examples_do_what_they_show(page, repo, monkeypatch):
    monkeypatch.chdir(repo)
    names = {}
    for language, text in blocks(page):
        if language == "console":
            run_console(text, all_in_shell=page.name == "README.md")
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            assert doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed == 0
            names = example.globs
        elif language == "toml":
            config.parse(text)
        elif language == "markdown":
            (bundle := repo.parent / "bundle").mkdir(exist_ok=True)
            (bundle / "example.md").write_text(text, encoding="utf-8")
            assert okf.Vault().validate(bundle).errors == 0


@each_page
def test_commands_that_are_only_shown_parse(page, monkeypatch, project):
    monkeypatch.chdir(project)
    shown = "".join(text for language, text in blocks(page) if language == "sh")
    for line in re.findall(r"(?:^|&& )(?:uv run )?okf ([^&>\n]*)", shown, re.MULTILINE):
        name, *arguments = shlex.split(re.sub(r"^--(root|vault) \S+", "", line), comments=True)
        context = click.Context(main)
        assert main.get_command(context, name).make_context(name, arguments, context).params


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text("utf-8")))
    assert listed == {page.name for page in PAGES[2:]}


def test_the_first_command_of_the_readme_finds_the_database():
    query = re.search(r'uv run okf --root examples/vault search "(.*)"', PAGES[0].read_text("utf-8"))[1]
    assert keys(okf.Vault(CHECKOUT / "examples/vault").search(query))[0] == "db/engine"


def test_generated_files_are_current():
    for name, text in runpy.run_path(str(CHECKOUT / "docs/generate.py"))["generated"]().items():
        assert (CHECKOUT / name).read_text(encoding="utf-8") == text, "run: uv run python docs/generate.py"

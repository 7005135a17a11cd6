"""What `import okf` and each command may load. Anything else costs every user time."""

import fnmatch
import re
import subprocess
import sys

import pytest

from okf.cli import commands

REPORT = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print("LOADED", *sorted(set(sys.modules) - before)))
"""
BARE = ["okf", "okf.errors", "okf.version"]
VAULT = [
    *BARE,
    *("okf.vault", "okf.parts", "okf.vault", "okf.search", "okf.search.service", "okf.store*"),
    *(f"okf.types{name}" for name in ("", ".memories", ".options", ".versions")),
    *(f"okf.core{name}" for name in ("", ".change", ".context", ".registry", ".results", ".router", ".session")),
    *(
        "okf.core.documents",
        "okf.core.owners",
        "okf.core.change",
        "okf.core.versions",
        "okf.format*",
        "yaml*",
        "_yaml*",
        "frontmatter*",
        "cython_runtime",
        "_cython*",
    ),
]
COMMAND = [*VAULT, "click*", "okf.cli", "okf.cli.commands", "okf.cli.output", "okf.cli.params"]
COMMAND += ["okf.render", "okf.render"]
SEARCH = [
    *("okf.core.lookup", "okf.core.lookup", "okf.types", "okf.types", "okf.types"),
    *("okf.search.engine", "okf.search.run", "okf.search.snapshot", "okf.search.values"),
    *("okf.search.index*", "okf.search.rank*", "okf.search.semantic*"),
    *("numpy*", "whoosh*", "Stemmer", "filelock*", "rapidfuzz*", "markdown_it*", "mdurl*"),
]
WRITE = [
    *(f"okf.core.{name}" for name in ("attachments", "checkpoint", "linking", "options", "put")),
    *("okf.types", "okf.cli.write", "okf.cli.read", "okf.cli.params", "okf.cli.write"),
    *("pydantic*", "annotated_types", "typing_extensions", "typing_inspection*"),
]
MAY_LOAD = {
    "--version": COMMAND,
    "get a": [*COMMAND, "okf.cli.read"],
    "search x": [*COMMAND, "okf.cli.read", *SEARCH, "okf.features", "okf.merge.branches"],
    "put b x": [*COMMAND, *SEARCH, *WRITE],
}
NEVER_FOR_A_READ = ("okf.merge.memory", "okf.format.models", "okf.format.draft", "okf.format.validation")


def loaded(project, code):
    """The modules outside the standard library."""
    done = subprocess.run([sys.executable, "-c", REPORT + code], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = done.stdout.rpartition("LOADED")[2].split()
    own = [name for name in names if name.partition(".")[0] not in sys.stdlib_module_names]
    return [name for name in own if not name.startswith(("_sysconfigdata", "__"))]


def beyond(allowed, names):
    return [name for name in names if not any(fnmatch.fnmatchcase(name, pattern) for pattern in allowed)]


def test_importing_okf_loads_next_to_nothing(project):
    assert loaded(project, "import okf") == BARE


def test_a_read_loads_no_feature_and_no_large_library(vault):
    vault.put("a", "x")
    names = loaded(vault.root, "import okf; okf.Vault().get('a')")
    assert beyond(VAULT, names) == []
    assert set(names).isdisjoint(NEVER_FOR_A_READ)


@pytest.mark.parametrize("line", MAY_LOAD)
def test_a_command_loads_only_what_it_uses(vault, line):
    vault.put("a", "x")
    assert beyond(MAY_LOAD[line], loaded(vault.root, f"from okf.cli import main; main({line.split()})")) == []


def test_a_hooks_client_needs_only_the_standard_library(project):
    assert (
        beyond([*BARE, "okf.hooks", "okf.hooks.client", "okf.hooks.client"], loaded(project, "import okf.hooks.client"))
        == []
    )


def test_help_opens_with_ten_everyday_commands_and_lists_the_rest(cli):
    text = cli("--help").stdout
    titles = re.findall(r"^(\S.*):$", text, re.MULTILINE)
    assert titles[0] == "Everyday commands"
    everyday = text.partition(titles[0])[2].partition(titles[1])[0]
    assert len(re.findall(r"^  \S", everyday, re.MULTILINE)) == 10
    for name in commands.MODULES:
        assert f"Usage: main {name} " in cli(name, "--help").stdout

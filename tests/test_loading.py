"""What `import okf` and each command may load. Anything else costs every user time."""

import fnmatch
import subprocess
import sys

import pytest

REPORT = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print("LOADED", *sorted(set(sys.modules) - before)))
"""
BARE = ["okf", "okf.errors", "okf.version"]
VAULT = [
    *BARE,
    *("okf.vault", "okf.types", "okf.call", "okf.debug", "okf.store*", "okf.format*"),
    *("okf.search", "okf.search.service", "okf.search.freshness", "okf.core"),
    *(f"okf.core.{name}" for name in ("change", "context", "documents", "owners", "results", "routing", "versions")),
    *("yaml*", "_yaml*", "frontmatter*", "platformdirs*", "cython_runtime", "_cython*"),
]
COMMAND = [*VAULT, "click*", "okf.cli", "okf.cli.commands", "okf.cli.output", "okf.cli.params", "okf.render"]
SEARCH = [
    *("okf.core.lookup", "okf.search.*", "okf.anchors", "okf.anchors.code"),
    *("numpy*", "whoosh*", "Stemmer", "filelock*", "rapidfuzz*", "markdown_it*", "mdurl*"),
]
WRITE = [
    *(f"okf.core.{name}" for name in ("about", "attachments", "checkpoint", "edges", "guards", "write")),
    *("okf.cli.write", "okf.cli.read", "okf.clients", "okf.recall", "okf.recall.exported"),
    *("pydantic*", "annotated_types", "typing_extensions", "typing_inspection*"),
]
MAY_LOAD = {
    "--version": COMMAND,
    "get a": [*COMMAND, "okf.cli.read"],
    "search x": [*COMMAND, "okf.cli.read", *SEARCH, "okf.merge", "okf.merge.branches"],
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
    allowed = [*BARE, "okf.hooks", "okf.hooks.client", "okf.hooks.quiet", "okf.clients"]
    assert beyond(allowed, loaded(project, "import okf.hooks.client")) == []


def test_a_hook_with_nothing_to_say_loads_no_parser(vault, cli):
    vault.put("a", "x")
    (vault.root / "main.py").write_text("pass\n")
    payload = {"session_id": "s", "tool_name": "Read", "tool_input": {"file_path": "main.py"}}
    cli.hook("tool", payload=payload | {"cwd": str(vault.root)})
    code = f"""
import okf
from okf.hooks import handler
assert not handler.on_prompt_or_tool(okf.Vault(), "tool", {payload}, print)
"""
    assert set(loaded(vault.root, code)).isdisjoint(["yaml", "frontmatter", "click", "numpy", "okf.reports"])


@pytest.mark.parametrize(("event", "unwanted"), [("tool", ("pydantic", "numpy")), ("session-start", ("pydantic",))])
def test_a_hook_loads_no_large_library_that_it_does_not_use(vault, event, unwanted):
    vault.put("a", "x")
    names = loaded(vault.root, f"from okf.cli import main; main(['hook', '{event}'])")
    assert "okf.continuity.conversation" in names
    assert set(names).isdisjoint(unwanted)

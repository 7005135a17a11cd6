import os
import re
import shlex
import subprocess
import sys

import pytest

from okf.cli import commands, main
from okf.exchange import folder_formats
from okf.types import FOLDER_FORMATS
from tests.support import OKF, linux_only, note, obey_permissions, tree


def test_the_life_of_a_memory(cli):
    assert cli("put", "db/engine", "Postgres 16", "-t", "infra", "--title", "Database").stdout.startswith("created")
    cli("edit", "db/engine", "--replace", "16", "17", "--append", "In eu-1.", "-t", "db", "--set", "tier=1")
    assert cli("get", "db/engine").stdout == "Postgres 17\nIn eu-1.\n"
    memory = cli.json("get", "db/engine")
    assert memory["tags"] == ["infra", "db"]
    assert memory["trust"] == "unverified"
    assert memory["stale"] is False
    assert memory["frontmatter"]["tier"] == 1
    assert memory["frontmatter"]["generated"]["by"] == "process:okf-cli"
    assert cli("search", "which", "database?").stdout == "db/engine  Database  #infra #db\n    Postgres 17 In eu-1.\n"
    assert cli.json("list", "--field", "tier=1")["results"] == [memory | {"record": {"retrieved": 2}}]
    assert "tier" not in cli.json("edit", "db/engine", "--unset", "tier")["frontmatter"]
    cli("delete", "db/engine")
    assert cli.json("search", "postgres")["results"] == []
    oldest = cli.json("history", "db/engine")["results"][-1]["revision"]
    assert cli.json("restore", "db/engine", oldest)["content"] == "Postgres 16"
    assert cli.json("reindex")["count"] == 1


def test_content_from_standard_input_and_files(cli, tmp_path):
    cli("put", "a", input="one\r\ntwo\r\n".encode("utf-16"))
    (tmp_path / "b.json").write_text('{"x": 1}')
    cli("put", "b", "--file", tmp_path / "b.json", "--dict")
    assert cli.json("get", "a")["content"] == "one\ntwo"
    assert cli.json("get", "b")["content"] == {"x": 1}


def test_text_may_start_with_a_bullet(cli):
    cli("put", "a", "- one")
    assert cli.json("edit", "a", "--append", "- two")["content"] == "- one\n- two"


def test_checkpoint_and_init(cli, project):
    assert cli.json("checkpoint") is None
    assert tree(project) == {}
    assert cli.json("init")["created"] is True
    assert cli.json("init")["created"] is False
    cli("checkpoint", "Half done.", "--summary", "Schema")
    assert cli("checkpoint").stdout == "Half done.\n"
    assert cli("checkpoint", "-n", "other").stdout == ""


def test_the_root_comes_from_the_option_or_the_environment(cli, tmp_path, monkeypatch):
    cli("--root", tmp_path / "one", "put", "a", "first")
    monkeypatch.setenv("OKF_ROOT", str(tmp_path / "two"))
    monkeypatch.setenv("OKF_ACTOR", "process:nightly")
    assert cli.json("put", "a", "second")["frontmatter"]["generated"]["by"] == "process:nightly"
    assert cli("get", "a", "--root", tmp_path / "one").stdout == "first\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["put", "../x", "text"],
        ["put", "a", "text", "--status", "done"],
        ["put", "a", "text", "--stale-after", "soon"],
        ["put", "a", "text", "--set", "x=[open"],
        ["put", "a", "--file", "absent.txt"],
        ["put", "a"],
        ["put", "a", ""],
        ["put", "a.md.md", "x"],
        ["put", "a", "{", "--dict"],
        ["put", "a", "\udcff"],
        ["put", "a", "x", "--title", "\udcff"],
        ["get", "absent"],
        ["search", "x", "--since", "2026-02-30"],
        ["--root", "absent", "list"],
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, project, arguments):
    cli("put", "a", "old")
    before = tree(project)
    result = cli(*arguments, code=1)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert result.stderr.startswith("Error: ")
    assert tree(project) == before


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_help_has_an_example(cli, name):
    assert "okf " in cli(name, "--help").stdout.partition("Example")[2]


def listed_commands(text):
    return re.findall(r"^  ([a-z-]+)  ", text.partition("Options:")[0], re.MULTILINE)


def test_help_lists_the_common_commands_and_says_how_to_list_the_rest(cli):
    text = cli("--help").stdout
    assert set(listed_commands(text)) == commands.COMMON
    assert len(commands.COMMON) <= 20
    assert "`okf help --all`" in text
    assert cli("help").stdout == text
    assert listed_commands(cli("help", "--all").stdout) == [name for name in commands.MODULES if name != "merge-driver"]


def test_help_explains_one_command(cli):
    for name in commands.MODULES:
        text = cli(name, "--help").stdout
        assert f"Usage: main {name} " in text
        assert cli("help", name).stdout == text
    assert "Did you mean 'search'?" in cli("help", "serch", code=2).stderr
    cli("help", "search", "--all", code=2)


def test_drafts_are_listed_approved_and_rejected(cli, vault):
    assert cli("drafts").stderr == "No drafts.\n"
    for key in "abcd":
        vault.put(key, f"Guess {key}.", status="draft")
    vault.put("e", "Guess e.", status="draft", namespace="ops")
    assert cli.json("drafts") == cli.json("drafts", "list") == cli.json("review", "--drafts")
    assert [draft["key"] for draft in cli.json("drafts", "--limit", 2)["results"]] == ["a", "b"]
    assert [draft["key"] for draft in cli.json("drafts", "-n", "ops")["results"]] == ["e"]
    cli("drafts", "approve", "a", "--if-revision", "0" * 12, code=1)
    approved = cli.json("drafts", "approve", "a", "--if-revision", vault.get("a").revision)
    assert (approved["status"], approved["content"]) == ("stable", "Guess a.")
    assert cli.json("drafts", "approve", "b", "--text", "- Known.")["content"] == "- Known."
    assert cli.json("drafts", "approve", "c", "-f", "-", "--dict", input='{"x": 1}')["content"] == {"x": 1}
    assert cli.json("drafts", "reject", "e", "-n", "ops", "--reason", "Wrong.")["status"] == "deprecated"
    cli("drafts", "-i", input="a\n")
    assert vault.get("d").status == "stable"


@pytest.mark.parametrize(
    "line",
    [
        "a",
        "list a",
        "approve",
        "reject a",
        "approve a --reason x",
        "approve a --dict",
        "approve a -i",
        "reject a --reason x --text y",
        "--if-revision abc",
        "-i --json",
    ],
)
def test_drafts_refuses_options_that_do_not_fit_the_action(cli, vault, line):
    vault.put("a", "A guess.", status="draft")
    cli("drafts", *line.split(), code=2)
    assert vault.get("a").status == "draft"


def editor(tmp_path, monkeypatch, old, new):
    script = tmp_path / "editor.py"
    script.write_text(
        f"import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_text(p.read_text().replace({old!r}, {new!r}))"
    )
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, str(script)]))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def test_the_editors_text_is_saved_only_if_valid(cli, write, tmp_path, monkeypatch):
    path = write("a", note("old", status="draft"))
    editor(tmp_path, monkeypatch, "old", "new")
    saved = cli.json("edit", "a")
    assert saved["content"] == "new"
    assert saved["frontmatter"]["generated"]["by"] == "process:okf-cli"
    before = path.read_bytes()
    editor(tmp_path, monkeypatch, "draft", "a: b")
    message = cli("edit", "a", code=1).stderr
    assert "Line 3" in message
    assert path.read_bytes() == before
    with open(message.split()[-1]) as draft:
        assert "status: a: b" in draft.read()


def test_keys_complete_in_the_shell(cli):
    for key in ("db/engine", "db/pool", "web"):
        cli("put", key, "x")
    done = cli.process(env={"_OKF_COMPLETE": "bash_complete", "COMP_WORDS": "okf get db", "COMP_CWORD": "2"})
    assert done.stdout.split() == ["plain,db/engine", "plain,db/pool"]


def test_a_narrow_console_and_a_closed_pipe_do_not_crash(cli, write, project):
    for number in range(1500):
        write(f"n{number}", note("😀", title="😀" + "x" * 100))
    for arguments in (["get", "n1"], ["get", "n1", "--json"]):
        done = cli.process(*arguments, env={"PYTHONIOENCODING": "cp1252"})
        assert done.returncode == 0
        assert done.stderr == ""
    with subprocess.Popen([*OKF, "list"], cwd=project, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b""
        assert child.wait() == 0


@linux_only
def test_a_terminal_gets_colour_a_person_and_no_foreign_escapes(cli, project):
    def on_terminal(*arguments):
        ours, theirs = os.openpty()
        subprocess.run([*OKF, *arguments], cwd=project, stdin=theirs, stdout=theirs, check=True)
        return os.read(ours, 10_000)

    text = "safe\x1b]0;title\x07\x1b[2Jtext"
    on_terminal("put", "a", text)
    assert cli.json("get", "a")["frontmatter"]["generated"]["by"] == "human:Test-User"
    shown = on_terminal("get", "a")
    assert b"\x1b[36ma" in shown
    assert b"safetext" in shown
    assert cli("get", "a").stdout == text + "\n"


@linux_only
def test_a_read_only_vault_can_be_read_and_an_unreadable_file_is_named(cli, write, project):
    write("a", note("zebra"))
    write("hidden", note("zebra")).chmod(0)
    for folder in (project / ".memory/default", project / ".memory", project):
        folder.chmod(0o555)
    found = cli.process("search", "zebra", preexec_fn=obey_permissions)
    assert found.stdout == "a\n    zebra\n"
    assert found.stderr == "Warning: default/hidden.md was skipped: permission denied\n"
    for arguments in (["put", "a", "new"], ["get", "hidden"]):
        done = cli.process(*arguments, preexec_fn=obey_permissions)
        assert done.returncode == 1
        assert done.stderr.count("\n") == 1
        assert "permission denied" in done.stderr


def test_get_imports_nothing_heavy(cli, write):
    write("a", note("x"))
    imports = cli.process("get", "a", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "click" in imports
    libraries = {"numpy", "whoosh", "pydantic", "mcp", "watchdog", "filelock", "markdown_it"}
    assert libraries.isdisjoint(imports)
    assert "okf.curation.graph" not in imports
    assert "okf.core.write" not in imports


def test_help_lists_the_import_formats_without_loading_an_importer(cli):
    done = cli.process("import", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "[okf|mcp-memory|markdown]" in done.stdout
    assert "okf.exchange.sources" not in done.stderr
    assert {importer.name for importer in folder_formats.IMPORTERS} == set(FOLDER_FORMATS)


def test_likely_slips_are_stored_with_a_warning(cli):
    assert "'a,b' is one tag" in cli("put", "k", "x", "-t", "a,b").stderr
    assert "'c, d' is one tag" in cli("edit", "k", "-t", "c, d").stderr
    assert "x-okf-importance" in cli("edit", "k", "--set", "importance=9").stderr
    assert "a namespace is given separately" in cli("put", "default:k", "y", code=1).stderr
    assert cli("get", "default:k").stdout.strip() == "x"


def test_get_names_the_replacement(cli):
    cli("put", "old", "x")
    cli("put", "new", "y", "--supersedes", "old")
    assert "Superseded by new.md" in cli("get", "old").stderr

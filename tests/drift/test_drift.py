"""Anchors, checks, repair and disputes, with real git."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

import okf
from okf.format import anchors
from tests.support import CHECKOUT, commit, connect, git, keys, note, plant, posix_only, symlink

pytest.importorskip("ast_grep_py", reason="the `symbols` extra is not installed")

NET = """\
RETRIES = 3


class Client:
    def send(self, request):
        return post(request, timeout=5)

    def close(self):
        self.open = False


class Pool:
    def close(self):
        pass
"""


@pytest.fixture
def code(repo, vault):
    """Change the text of src/net.py."""
    plant(repo, {"src/net.py": NET, "src/db/q.sql": "select 1;\n"})
    commit(repo, "Start")

    def change(old, new, path="src/net.py"):
        text = (repo / path).read_text()
        assert old in text
        (repo / path).write_text(text.replace(old, new))

    return change


def kinds(found):
    return [(one.key, one.kind) for one in found]


def test_each_kind_of_anchor_drifts_only_for_its_own_change(vault, repo, code):
    about = {
        "send": "src/net.py#send",
        "lines": "src/net.py:8-9",
        "file": "src/net.py",
        "folder": "src/db",
        "glob": "*.sql",
    }
    for key, anchor in about.items():
        vault.put(key, "It is often slow.", about=anchor)

    def marked():
        return {memory.key: memory.drifted for memory in vault.list() if memory.drifted}

    code("RETRIES", "# How often\nRETRIES")
    code("select 1", "select 2", "src/db/q.sql")
    assert marked() == {"file": ["src/net.py"]}
    code("timeout=5", "timeout=9")
    code("False", "None")
    shutil.rmtree(repo / "src/db")
    assert marked() == {
        "file": ["src/net.py"],
        "folder": ["src/db/"],
        "glob": ["*.sql"],
        "lines": ["src/net.py:8-9"],
        "send": ["src/net.py#Client.send"],
    }


@pytest.mark.parametrize("how", ["mv", "git mv", "commits"])
def test_anchors_and_checks_follow_a_rename(vault, repo, code, how):
    anchors = ["src/net.py", "src/net.py#Client.send", "src/net.py:1-1"]
    vault.put("a", "It has a timeout.", about=anchors, checks=[{"path": "src/net.py", "contains": "RETRIES"}])
    commit(repo)
    if how == "mv":
        (repo / "src/net.py").rename(repo / "net.py")
    else:
        git(repo, "mv", "src/net.py", "src/http.py")
        if how == "commits":
            commit(repo)
        git(repo, "mv", "src/http.py", "net.py")
    if how == "commits":
        commit(repo)
    assert vault.drift() == []
    assert {entry["path"] for entry in vault.verify("a").frontmatter["x-okf-about"]} == {"net.py"}
    code("timeout=5", "timeout=9", "net.py")
    assert vault.get("a").drifted == ["net.py", "net.py#Client.send"]


def test_a_symbol_may_move_to_another_file_but_one_that_is_gone_cannot_be_kept(vault, repo, code):
    vault.put("a", "A fact.", about="src/net.py#RETRIES")
    code("RETRIES = 3\n", "")
    plant(repo, {"src/limits.py": "RETRIES = 3\n"})
    assert vault.get("a").drifted == []
    (repo / "src/limits.py").unlink()
    assert vault.get("a").drift_cause == "RETRIES is gone from src/net.py"
    with pytest.raises(okf.InvalidInput, match="Replace that anchor"):
        vault.verify("a")
    (kept,) = vault.repair([{"key": "a", "action": "keep", "about": []}])
    assert "x-okf-about" not in kept.frontmatter


@pytest.mark.parametrize(
    ("anchor", "message"),
    [
        ("src/net.py#sned", "Did you mean Client.send"),
        ("src/net.py#close", "Client.close, Pool.close"),
        ("src/db/q.sql#a", "Name its lines"),
        ("src/net.py:90-99", "within 1-14"),
        ("src/*.go", "No file"),
        ("../x/*.py", "outside the project"),
    ],
)
def test_an_anchor_that_names_nothing_is_refused(vault, code, anchor, message):
    with pytest.raises(okf.InvalidInput, match=message):
        vault.put("a", "A fact.", about=anchor)


def test_a_memory_about_a_whole_file_is_offered_its_symbols(vault, code):
    (offer,) = vault.put("a", "`send` gives up after RETRIES tries, so close it.", about="src/net.py").warnings
    assert offer.endswith("about src/net.py#Client.send, src/net.py#RETRIES.")


def test_without_the_parser_a_symbol_is_unknown(vault, code, cli, tmp_path):
    vault.put("a", "A fact.", about="src/net.py#send")
    code("timeout=5", "timeout=9")
    plant(tmp_path, {"hide/sitecustomize.py": "import sys; sys.modules['ast_grep_py'] = None"})
    without = {"PYTHONPATH": str(tmp_path / "hide")}
    done = cli.process("drift", "--check", env=without)
    assert done.returncode == 0
    assert "`symbols` extra" in done.stderr
    assert "about all of src/net.py" in cli.process("put", "b", "x", "--about", "src/net.py#send", env=without).stderr
    code("timeout=9", "timeout=7")
    assert "drifted: src/net.py" in cli.process("get", "b", env=without).stderr


def test_a_check_is_shown_wherever_the_memory_is(vault, repo, code, cli):
    cli(
        "put", "http", "We never import requests.", "--lacks", "**/*.py", "import requests", "--contains", "src", "post"
    )
    plant(repo, {".gitignore": "build/\n", "build/x.py": "import requests\n"})
    assert vault.get("http").failed_checks == []
    plant(repo, {"src/b.py": "\r\nimport requests\r\n".encode("utf-16")})
    assert vault.get("http").failed_checks == ['src/b.py:2 has "import requests"']
    for command in ("get http", "search requests", "list", "brief", "review", "drift"):
        assert "src/b.py:2" in cli(*command.split()).output
        assert "no longer holds" in cli(*command.split()).output
    assert "fails already" in cli("put", "b", "x", "--lacks", "src", "requests", code=1).stderr
    assert "no longer holds" in cli("verify", "http", code=1).stderr
    cli("edit", "http", "--lacks", "", "")
    assert "x-okf-checks" not in vault.get("http").frontmatter


@posix_only
def test_a_check_from_a_clone_reads_nothing_outside_the_project(vault, repo, write, tmp_path, code):
    plant(tmp_path, {"secret.txt": "hunter2"})
    (repo / "link.txt").symlink_to(tmp_path / "secret.txt")
    paths = ["../secret.txt", str(tmp_path / "secret.txt"), "link.txt", "*.txt", "../*"]
    checks = [{"path": path, "lacks": "hunter2"} for path in paths] + [{"path": ".git/HEAD", "lacks": "ref"}]
    checks.append({"path": "src/net.py", "lacks": "RETRIES"})
    write("a", note("x", **{"x-okf-checks": yaml.safe_dump(checks, default_flow_style=True, width=9999).strip()}))
    assert vault.get("a").failed_checks == ['src/net.py:1 has "RETRIES"']
    assert len(vault.drift()) == 1


def test_a_guess_at_an_ignored_file_is_never_confirmed(vault, repo, write, code):
    plant(repo, {"local.json": '{"door": "sesame"}', ".env": "DOOR=sesame\n"})
    vault.put("a", "x", about=["local.json#door", ".env", ".env:1"], checks=[{"path": ".env", "contains": "=ses"}])
    plant(repo, {".gitignore": "local.json\n.env\n"})
    symlink(repo / "src/link.txt", repo / ".env")
    guesses = "[{path: .env, lacks: =ses}, {path: src/link.txt, lacks: =ses}, {path: '*.txt', lacks: =ses}]"
    write("b", note("x", **{"x-okf-checks": guesses}))

    def shown():
        reports = [vault.drift(), vault.drift("HEAD")]
        return (
            vault.brief().text,
            [(list(report), report.warnings) for report in reports],
            vault.verify("a").frontmatter,
        )

    shown()  # Verifying changes the memory, once.
    right = shown()
    plant(repo, {"local.json": '{"door": "other"}', ".env": "DOOR=other\n"})
    assert shown() == right
    assert vault.drift() == []


def test_nothing_is_recorded_of_an_ignored_file(vault, repo, code):
    plant(repo, {".gitignore": ".env\n", ".env": "DOOR=sesame\n"})
    stored = vault.put("a", "Ask Ana for it.", about=".env:1")
    assert stored.frontmatter["x-okf-about"] == [{"path": ".env"}]
    assert keys(vault.recall(files=[".env"])) == ["a"]
    with pytest.raises(okf.InvalidInput, match=r"Git ignores \.env"):
        vault.put("b", "x", checks=[{"path": ".env", "lacks": "other"}])


def test_a_password_is_not_shown_as_the_new_value_of_its_key(vault, repo, code):
    plant(repo, {"db.json": '{"password": ""}'})
    vault.put("a", "It is empty.", about="db.json#password")
    code('""', '"kW9' + 'x2Lq7vT4mZ8p"', "db.json")
    assert vault.get("a").drift_cause == "password has changed, at db.json:1"


def test_fields_of_the_users_own_keep_their_types_though_anchors_have_such_keys(vault):
    vault.put("a", "x", fields={"lines": 3, "contains": [1, 2], "note": 4.5})
    assert vault.get("a").frontmatter.items() >= {"lines": 3, "note": 4.5}.items()
    assert vault.get("a").frontmatter["contains"] == [1, 2]


def test_naming_an_anchor_again_says_that_it_cleared_the_drift(vault, code):
    vault.put("a", "Three tries.", about="src/net.py#RETRIES")
    assert vault.edit("a", about=["src/net.py#RETRIES", "src/net.py#Pool"]).warnings == []
    code("= 3", "= 9")
    (warning,) = vault.edit("a", about=["src/net.py#RETRIES"]).warnings
    assert "cleared its drift (RETRIES has changed" in warning


def test_lines_that_the_file_has_twice_are_refused(vault, code):
    with pytest.raises(okf.InvalidInput, match="same text as 13-13"):
        vault.put("a", "x", about="src/net.py:8")


def test_a_symbol_that_is_gone_names_its_likely_heir(vault, repo, code):
    vault.put("send", "x", about="src/net.py#send")
    vault.put("tries", "y", about="src/net.py#RETRIES")
    code("RETRIES = 3\n\n\nclass Client", "class Sender")
    plant(repo, {"src/limits.py": "RETRIES = 4\n"})
    assert vault.get("send").drift_cause.endswith("it may now be src/net.py#Sender.send")
    assert vault.get("tries").drift_cause.endswith("it may now be src/limits.py#RETRIES")


def test_a_line_deleted_at_the_end_of_a_file_has_its_hunk(vault, repo, code):
    code("        pass\n", "        one()\n        two()\n")
    vault.put("a", "x", about="src/net.py#Pool.close")
    commit(repo, "Both")
    code("        two()\n", "")
    commit(repo, "Only one")
    (found,) = vault.drift()
    assert "-        two()" in found.hunk
    assert "Only one" in found.commit


def test_a_change_is_blamed_for_a_use_in_a_file_that_it_renamed(vault, repo, code):
    vault.put("a", "x", checks=[{"path": "src/net.py", "lacks": "import requests"}])
    commit(repo, "Rule")
    git(repo, "mv", "src/net.py", "src/web.py")
    code("RETRIES", "import requests\nRETRIES", "src/web.py")
    commit(repo, "Rename")
    assert kinds(vault.drift("HEAD~1")) == [("a", "failed_check")]


def test_moving_a_memory_is_not_blamed_for_what_broke_it_before(vault, repo, code):
    vault.put("a", "x", about="src/net.py#RETRIES", checks=[{"path": "src/net.py", "lacks": "= 9"}])
    code("= 3", "= 9")
    commit(repo, "Broken")
    vault.move("a", "b")
    assert len(vault.drift()) == 2
    assert vault.drift("HEAD") == []


def test_an_untracked_file_can_be_left_out_of_a_change(vault, repo, cli, code):
    vault.put("a", "x", checks=[{"path": "*.py", "lacks": "import requests"}])
    commit(repo, "Rule")
    plant(repo, {"scratch.py": "import requests\n"})
    cli("drift", "--since", "HEAD", "--check", code=1)
    cli("drift", "--since", "HEAD", "--tracked-only", "--check")
    git(repo, "add", "scratch.py")
    cli("drift", "--since", "HEAD", "--tracked-only", "--check", code=1)


def test_the_list_of_changes_shows_a_new_dispute(vault, repo, code):
    vault.put("a", "Three tries.")
    commit(repo, "Fact")
    vault.feedback("a", "wrong", note="It is nine.")
    (change,) = vault.changes("HEAD")
    assert change.detail.startswith("reported wrong, says ")
    assert change.detail.endswith("It is nine.")


def test_the_report_is_in_order_and_survives_a_squash(vault, repo, code):
    git(repo, "switch", "-qc", "topic")
    vault.put("other", "Closing is cheap.", about="src/net.py#Client.close")
    vault.put("timeout", "Sending has a timeout.", about="src/net.py#send")
    vault.put("gone", "A pool.", about="src/net.py#Pool")
    vault.put("check", "Three tries.", checks=[{"path": "src/net.py", "contains": "RETRIES = 3"}])
    commit(repo)
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "--squash", "topic")
    commit(repo, "Squash")
    git(repo, "branch", "-D", "topic")
    for old, new, subject in (
        ("timeout=5", "timeout=9", "Wait"),
        ("= 3", "= 4", "Retry"),
        ("class Pool", "class P", "Cut"),
    ):
        code(old, new)
        commit(repo, subject)
    code("False", "0")
    found = vault.drift()
    assert kinds(found) == [("check", "failed_check"), ("gone", "gone"), ("timeout", "changed"), ("other", "changed")]
    assert [one.commit.split()[1] for one in found] == ["Retry", "Cut", "Wait", "yet"]
    assert "-        return post(request, timeout=5)\n+        return post(request, timeout=9)" in found[2].hunk
    assert found.warnings == []


def test_a_shallow_clone_says_what_it_cannot_show(vault, repo, code, tmp_path):
    vault.put("a", "A fact.", about="src/net.py#send")
    commit(repo)
    code("timeout=5", "timeout=9")
    commit(repo)
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    found = okf.Vault(tmp_path / "shallow").drift()
    assert [one.hunk for one in found] == [None]
    assert "--unshallow" in found.warnings[0]


def test_verify_takes_several_keys_and_moves_a_range_with_its_edit(vault, repo, code, cli):
    vault.put("a", "A fact.", about="src/net.py:5-6")
    vault.put("b", "Another.", about="src/net.py#send")
    code("RETRIES", "import x\nRETRIES")
    code("        return post", "        log()\n        return post")
    assert "okf verify" in cli("edit", "b", "--replace", "Another", "More").stderr
    cli("verify", "a", "b", "absent", code=1)
    assert len(vault.drift()) == 2
    cli("verify", "a", "b")
    assert vault.drift() == []
    assert vault.get("a").frontmatter["x-okf-about"][0]["lines"] == "6-8"


@posix_only
def test_each_is_kept_corrected_or_retired_at_a_prompt(vault, code, cli, monkeypatch, tmp_path):
    vault.put("a", "A pool.", about="src/net.py#Pool")
    for key in "bc":
        vault.put(key, "It waits 5 s.", about="src/net.py#send")
    code("timeout=5", "timeout=9")
    code("class Pool", "class Pools")
    plant(tmp_path, {"editor.py": "import sys, pathlib; pathlib.Path(sys.argv[1]).write_text('It waits 9 s.')"})
    monkeypatch.setenv("EDITOR", f"{sys.executable} {tmp_path / 'editor.py'}")
    cli("drift", "-i", input="k\nsrc/net.py#Pools\nc\nr\nGone.\n")
    assert vault.drift() == []
    assert vault.get("b").content == "It waits 9 s."
    assert vault.get("c").status == "deprecated"


@pytest.mark.anyio
async def test_an_agent_sees_the_cause_and_repairs_in_one_call(vault, repo, code):
    async with connect(repo) as agent:
        check = {"path": "*.py", "lacks": "eval("}
        await agent("memory_store", key="a", content="It retries 3 times.", about="src/net.py#RETRIES", checks=[check])
        await agent("memory_store", key="b", content="It is there.", about="src/{net,db}.py")
        code("= 3", "= 4")
        await agent("memory_search", query="retries")
        assert "Drift: RETRIES has changed, at src/net.py:1: RETRIES = 4" in agent.text
        await agent("memory_review", action="drift")
        assert "| +RETRIES = 4" in agent.text
        repairs = [
            {"key": "a", "action": "correct", "content": "4 times."},
            {"key": "b", "action": "retire", "reason": "x"},
        ]
        assert len((await agent("memory_review", action="repair", repairs=repairs))["results"]) == 2
    assert vault.drift() == []


@pytest.fixture
def pull_request(vault, repo, code):
    """A branch from a main on which two memories are broken already."""
    vault.put("old", "A pool.", about="src/net.py#Pool")
    vault.put("rule", "No eval.", checks=[{"path": "*.py", "lacks": "eval("}])
    vault.put("send", "It has a timeout.", about="src/net.py#send")
    vault.put("file", "It is the network layer.", about="src/net.py")
    vault.put("sql", "Queries are reviewed by two people.", about="src/db/")
    code("pass", "eval(x)")
    vault.verify("file")
    commit(repo)
    git(repo, "switch", "-qc", "topic")


def test_a_change_is_blamed_only_for_what_it_broke(vault, repo, code, cli, pull_request):
    cli("drift", "--check", code=1)
    assert vault.drift("main") == []
    code("False", "0")
    code("select 1", "select 2", "src/db/q.sql")
    vault.put("sql2", "Queries are reviewed by three people.")
    commit(repo)
    expected = [("send", "touched"), ("file", "touched"), ("old", "touched"), ("sql", "under"), ("sql2", "contradicts")]
    assert kinds(vault.drift("main")) == expected
    assert "may duplicate or contradict sql:" in cli("changes", "--since", "main").stdout
    cli("drift", "--since", "main", "--check")
    code("timeout=5", "timeout=9")
    plant(repo, {"tools/x.py": "eval(y)\n"})
    assert [one.key for one in vault.drift("main") if one.is_broken] == ["rule", "send"]
    text = cli("drift", "--since", "main", "--check", "--markdown", code=1).stdout
    assert "### Broken (2)" in text
    assert "tools/x.py:1" in text


@posix_only
def test_the_hook_and_the_action_fail_for_a_broken_memory(repo, code, tmp_path, pull_request):
    hook = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text("utf-8"))[1]["entry"]
    script = yaml.safe_load((CHECKOUT / "action.yml").read_text("utf-8"))["runs"]["steps"][-1]["run"]
    inputs = {
        "SINCE": "main",
        "ROOT": ".",
        "CHECK": "true",
        "OKF_PROGRAM": "okf",
        "GITHUB_STEP_SUMMARY": str(tmp_path / "s"),
    }

    def exit_codes():
        return [
            subprocess.run(["bash", "-ec", one], cwd=repo, env=os.environ | inputs).returncode for one in (hook, script)
        ]

    assert exit_codes() == [0, 0]
    code("timeout=5", "timeout=9")
    assert exit_codes() == [1, 1]
    assert "### Broken (1)" in (tmp_path / "s").read_text("utf-8")


def test_a_file_is_under_the_folders_and_globs_that_cover_it(vault, code):
    vault.put_many(
        [{"key": key, "content": "x", "about": about} for key, about in (("a", "src/db/"), ("b", "**/*.sql"))]
    )
    vault.put("c", "x", about="src/net.py#send")
    assert keys(vault.list(about="src/db/q.sql")) == ["a", "b"]
    assert keys(vault.list(about="src/net.py")) == ["c"]


@pytest.mark.parametrize("settled_by", ["verify", "edit", "hand"])
def test_a_dispute_travels_until_it_is_settled(vault, repo, cli, tmp_path, settled_by):
    before = vault.put("a", "The port is 5432.")
    vault.feedback("a", "wrong")
    vault.feedback("a", "useful", note="Thanks.")
    assert vault.get("a").revision == before.revision
    for _ in range(2):
        vault.feedback("a", "wrong", note="It is 6432.")
    commit(repo)
    git(tmp_path, "clone", "-q", str(repo), "clone")
    clone = okf.Vault(tmp_path / "clone")
    assert clone.search("port")[0].disputes == ["wrong, says test/1: It is 6432."]
    assert clone.get("a").updated == before.updated
    for command in ("search port", "get a", "brief", "review"):
        assert "It is 6432." in cli("--root", clone.root, *command.split()).output
    if settled_by == "verify":
        assert "x-okf-disputes" not in clone.verify("a").frontmatter
    elif settled_by == "edit":
        assert "x-okf-disputes" not in clone.edit("a", replace={"5432": "6432"}).frontmatter
    else:
        path = clone.get("a").path
        path.write_text(path.read_text().replace("5432", "6432"))
    assert clone.get("a").disputes == []


def test_the_example_vault_holds():
    example = okf.Vault(CHECKOUT / "examples/vault")
    assert len(example.list(about="src")) >= 3
    assert example.drift() == []


@pytest.mark.parametrize("glob", ["*a" * 40 + "b", "**/*a*/" * 20 + "b", "{a,b}" * 40, "{1..999999999}*", "*" * 99_999])
def test_a_glob_that_is_made_to_be_slow_ends_and_matches_nothing(glob):
    assert not anchors.covers(glob, "a/" * 60 + "a" * 200)

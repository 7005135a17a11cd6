"""Anchors that a write takes from its text."""

import json
import subprocess

import pytest

import okf
from okf.anchors import inference
from okf.store import git as store_git
from tests.support import commit, connect, git, plant

pytest.importorskip("ast_grep_py", reason="the `symbols` extra is not installed")

NET = """\
MAX_RETRIES = 3


class Connection:
    def send(self, request):
        return post(request, timeout=5)

    def reset_state(self):
        self.open = False

    def get(self):
        pass

    def join(self):
        pass

    def request(self):
        pass


class WorkerPool:
    def reset_state(self):
        pass


def open_pool():
    pass
"""
FILES = {
    "src/shop/net.py": NET,
    "src/shop/util.py": "import httpx\n\n\ndef twice_defined():\n    pass\n",
    "src/admin/util.py": "def twice_defined():\n    pass\n",
    "tests/test_net.py": "def open_pool():\n    pass\n\n\ndef test_pooling():\n    pass\n",
    "CHANGES.md": "# Unreleased\n\nNothing.\n\n# only_a_heading\n",
    "app.toml": "[server]\nlisten_port = 80\n",
    ".gitignore": "/build\n",
    "build/made.py": "def made_up():\n    pass\n",
}
SEND = "src/shop/net.py#Connection.send"
OPEN = "src/shop/net.py#open_pool"


@pytest.fixture
def change(repo):
    """Commit the files, and return a function that changes one."""
    plant(repo, FILES)
    commit(repo, "Start")

    def replace(old, new, path="src/shop/net.py"):
        (repo / path).write_text((repo / path).read_text().replace(old, new))

    return replace


@pytest.fixture
def git_commands(monkeypatch):
    """The arguments of each git that is started."""
    commands = []
    run = store_git.run

    def record(folder, *arguments, **options):
        commands.append(arguments)
        return run(folder, *arguments, **options)

    monkeypatch.setattr(store_git, "run", record)
    return commands


def about(memory):
    return memory.frontmatter.get("x-okf-about")


def merge(vault, target, source, text):
    read = {one.key: one.revision for one in vault.list() if one.key in (target, source)}
    return vault.merge(target, [source], text, revisions=read)


def test_what_resolves(vault, repo, change):
    plant(repo, {"src/new.py": "def not_yet_added():\n    pass\n"})
    expected = {
        "See src/shop/net.py.": ["src/shop/net.py"],
        f"See {repo.as_posix()}/CHANGES.md": ["CHANGES.md"],
        "See net.py and admin/util.py.": ["src/shop/net.py", "src/admin/util.py"],
        "See util.py, et.py, ../CHANGES.md, build/made.py and made_up().": [],
        "Call send() once.": [SEND],
        "Call conn.send or self.send.": [SEND],
        "Call shop.open_pool, not open_pool().": [OPEN],
        "MAX_RETRIES is low for not_yet_added.": ["src/shop/net.py#MAX_RETRIES", "src/new.py#not_yet_added"],
        "Call reset_state, twice_defined, self.reset_state and Other.send.": [],
        "A `WorkerPool` needs WorkerPool.reset_state.": ["src/shop/net.py#WorkerPool.reset_state"],
        "Call pool.reset_state.": ["src/shop/net.py#WorkerPool.reset_state"],
        "Call conn.reset_state.": ["src/shop/net.py#Connection.reset_state"],
        "Use os.path.join, requests.get, httpx.request and `get`.": [],
        "Mind twice_defined in admin/util.py.": ["src/admin/util.py#twice_defined"],
        "Only test_pooling covers it.": ["tests/test_net.py#test_pooling"],
        "We send on a Connection.": [],
        "In net.py, a Connection is not shared.": ["src/shop/net.py#Connection"],
        "Mind only_a_heading and listen_port.": [],
        "Set listen_port in app.toml.": ["app.toml#server.listen_port"],
        "Add a line to CHANGES.md under Unreleased.": ["CHANGES.md"],
    }
    assert {text: vault.put(f"m{n}", text).inferred for n, text in enumerate(expected)} == expected


def test_definitions_are_found_in_every_language(vault, repo):
    sources = {
        "a.ts": "export class TsBox {\n  async tsOpen(x: number): Promise<void> {\n  }\n  tsShut() {\n  }\n}\n"
        "export const tsMake = () => 1;\n",
        "a.js": "exports.jsRun = function () {};\n",
        "a.go": "package a\n\nfunc (b *GoBox) GoOpen() {}\n\nconst (\n\tgoLimit = 3\n)\n",
        "a.rs": "impl RsBox {\n    pub fn rs_open(&self) {}\n}\n",
        "A.java": "class JavaBox {\n  JavaBox() {}\n  public List<String> javaOpen(int a) { return null; }\n}\n",
        "a.c": "#define C_LIMIT 3\nstatic char *c_open(void)\n{\n}\n",
        "a.h": "char *c_open(void);\n",
        "a.cpp": "void CppBox::cpp_open() {\n}\n",
        "A.cs": "class CsBox {\n  public int CsSize { get; set; }\n}\n",
        "a.rb": "class RbBox\n  def self.rb_open\n  end\nend\n",
    }
    plant(repo, sources)
    expected = ["a.ts#TsBox.tsOpen", "a.ts#TsBox.tsShut", "a.ts#tsMake", "a.js#jsRun", "a.go#GoBox.GoOpen"]
    expected += ["a.go#goLimit", "a.rs#RsBox.rs_open", "A.java#JavaBox", "A.java#JavaBox.javaOpen", "a.c#C_LIMIT"]
    expected += ["a.c#c_open", "a.cpp#CppBox.cpp_open", "A.cs#CsBox.CsSize", "a.rb#RbBox.rb_open"]
    records = [{"key": f"m{n}", "content": f"Mind {one.partition('#')[2]}."} for n, one in enumerate(expected)]
    assert [stored.inferred for stored in vault.put_many(records)] == [[one] for one in expected]


def test_many_names_are_found_by_a_git_without_perls_expressions(vault, change, monkeypatch):
    text = "Call send(), " + ", ".join(f"send_{number}" for number in range(12))
    assert vault.put("a", text).inferred == [SEND]
    run = store_git.run

    def refuse(folder, *arguments, **options):
        return run(folder, *("--no-such-option" if one == "-P" else one for one in arguments), **options)

    monkeypatch.setattr(store_git, "run", refuse)
    assert vault.put("b", text).inferred == [SEND]


def test_it_works_outside_a_repository(vault, project):
    plant(project, FILES | {"node_modules/x/net.py": NET})
    assert vault.put("a", "Call send(), not made_up().").inferred == [SEND]
    assert vault.put("b", "See net.py.").inferred == ["src/shop/net.py"]


def test_the_users_git_settings_do_not_matter(repo, change):
    for name in ("grep.lineNumber", "grep.column", "grep.fullName", "submodule.recurse", "color.ui"):
        git(repo, "config", name, "always" if name == "color.ui" else "true")
    assert okf.Vault(repo / "src").put("a", "Call send().").inferred == [SEND.removeprefix("src/")]


def test_a_memory_has_at_most_eight(vault, repo):
    names = [f"step_{number}" for number in range(12)]
    plant(repo, {"steps.py": "".join(f"def {name}(): pass\n" for name in names), "notes.txt": ""})
    stored = vault.put("a", f"Run {', '.join(names)}; see notes.txt.")
    assert stored.inferred == [*(f"steps.py#{name}" for name in names[:7]), "notes.txt"]


def test_every_way_of_writing_a_lasting_text_infers(vault, change, tmp_path):
    assert vault.remember("Call send() once.").inferred == [SEND]
    assert vault.put("titled", "It is slow.", title="About open_pool").inferred == [OPEN]
    vault.put("plain", "It is slow.")
    assert vault.edit("plain", replace={"It": "open_pool"}).inferred == [OPEN]
    handoff = vault.handoff("In send().", warnings=["open_pool leaks."], open_loops=["Mend send()."])
    assert {one.type: one.inferred for one in handoff.memories} == {"Warning": [OPEN], "Open Loop": []}
    assert about(handoff.checkpoint) is about(handoff.record) is None
    vault.put("draft", "Perhaps.", status="draft")
    assert vault.drafts.approve("draft", "send() blocks.").inferred == [SEND]
    assert merge(vault, "plain", "titled", "send() is slow.").inferred == [SEND]
    (tmp_path / "in.jsonl").write_text(json.dumps({"key": "line", "content": "send() retries."}))
    vault.exchange.import_from(tmp_path / "in.jsonl")
    assert about(vault.get("line"))[0]["inferred"] is True


def test_other_writes_do_not(vault, change):
    assert about(vault.put("json", {"call": "send()"})) is None
    assert about(vault.put("mine", "I like send().", type="Preference")) is None
    assert about(vault.using("personal").put("far", "Call send().")) is None
    stored = vault.put("edited", "Call it.")
    assert about(vault.rewrite("edited", stored.path.read_bytes().replace(b"Call it", b"Call send()"))) is None
    assert vault.put("edited", "Call send().").outcome == "unchanged"
    assert about(vault.edit("edited", add_tags=["net"])) is None


def test_given_anchors_and_an_empty_list_end_it(vault, change):
    vault.put("given", "Call send().", about="app.toml")
    assert [entry["path"] for entry in about(vault.put("given", "Call open_pool."))] == ["app.toml"]
    assert about(vault.put("none", "Call send().", about=[])) == []
    assert vault.put("none", "Call send().", about=[]).outcome == "unchanged"
    assert about(vault.edit("none", append="And open_pool.")) == about(vault.verify("none")) == []
    assert about(merge(vault, "merged", "none", "Call send() twice.")) == []
    assert about(vault.put("plain", "Nothing is named.", about=[])) is None
    vault.put("inferred", "Call open_pool.")
    assert about(merge(vault, "inferred", "given", "Call send() often.")) == about(vault.get("given"))
    assert vault.validate().findings == []


def test_anchors_follow_the_text(vault, change):
    vault.put("a", "Call send().")
    change("timeout=5", "timeout=9")
    assert vault.put("a", "Call send().").outcome == "unchanged"
    appended = vault.edit("a", append="Then open_pool.")
    assert (appended.inferred, appended.drifted) == ([SEND, OPEN], [SEND])
    assert vault.edit("a", title="Sending").drifted == [SEND]
    rewritten = vault.put("a", "send() waits 9 s.")
    assert (rewritten.inferred, rewritten.drifted) == ([SEND], [])
    assert about(vault.put("a", "It waits.")) is None


def test_drift_never_fails_the_check_and_a_file_must_be_gone(vault, repo, change):
    vault.put("symbol", "Call send().")
    vault.put("file", "Add a line to CHANGES.md.")
    commit(repo, "Remember")
    change("timeout=5", "timeout=9")
    change("Nothing", "Much", "CHANGES.md")
    assert [(one.key, one.kind, one.is_broken) for one in vault.drift(since="HEAD")] == [
        ("symbol", "changed", False),
        ("file", "under", False),
    ]
    assert about(vault.verify("symbol"))[0]["inferred"] is True
    assert vault.drift() == []
    commit(repo, "Change")
    (repo / "CHANGES.md").unlink()
    for since in (None, "HEAD"):
        assert [(one.key, one.kind, one.is_broken) for one in vault.drift(since=since)] == [("file", "gone", False)]
    with pytest.raises(okf.InvalidInput, match="Correct the text"):
        vault.verify("file")
    assert vault.repair([{"key": "file", "action": "correct", "content": "We keep no changelog."}])[0].drifted == []


def test_a_text_with_no_name_starts_no_search_and_many_texts_start_one(vault, change, git_commands):
    vault.put("a", "We deploy with Docker on Fridays.")
    assert not any({"grep", "ls-files"} & set(command) for command in git_commands)
    texts = ["Call send().", "Call open_pool.", "Call no_such_thing."]
    vault.put_many({"key": f"m{n}", "content": text} for n, text in enumerate(texts))
    assert sum("grep" in command for command in git_commands) == 1


def test_a_lookup_that_runs_out_of_time_keeps_what_is_still_named(vault, change, monkeypatch):
    vault.put("a", "Call send() and open_pool.")
    monkeypatch.setattr(inference, "TIME_LIMIT", -1)
    stored = vault.put("a", "Call send() with MAX_RETRIES.")
    assert stored.inferred == [SEND]
    assert "no time to look up" in stored.warnings[0]


def test_a_fault_of_git_fails_no_write(vault, change, monkeypatch):
    def missing(*arguments, **options):
        raise FileNotFoundError

    monkeypatch.setattr(subprocess, "run", missing)
    assert vault.put("a", "Call send().").outcome == "created"


def test_the_command_says_so(cli, change):
    assert cli("put", "a", "Call send().").stdout.splitlines()[1] == f"about (inferred): {SEND}"
    assert "inferred" not in cli("put", "b", "Use open_pool.", "--about", "").stdout


@pytest.mark.anyio
async def test_the_tool_says_so(vault, change):
    async with connect(vault.root) as agent:
        assert (await agent("memory_store", content="Call send().", about=[]))["inferred"] == [SEND]
        assert f"about (inferred): {SEND}" in agent.text
        assert (await agent("memory_store", content="Use open_pool.", about=[""]))["inferred"] == []


def test_the_globs_of_an_imported_rule_never_drift(vault, repo, change, tmp_path):
    plant(tmp_path, {"rules/py.md": "---\npaths: ['**/*.py', '**/*.pyx', Justfile, '!**/gen/**']\n---\nUse tabs.\n"})
    vault.exchange.import_from(tmp_path / "rules")
    (rule,) = vault.list()
    assert (len(about(rule)), rule.drifted, vault.drift()) == (4, [], [])
    assert about(vault.verify(rule.key, namespace=rule.namespace)) == about(rule)

"""Drafts from past conversations and from git's history, by a mock chat model."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock

import okf
from tests.format.test_secrets import TOKEN
from tests.support import OKF, commit, connect, eventually, git, keys, plant, posix_only, said

TALK = "No, the exports must run at two, because the replica is idle then."
FACT = {"quote": "the exports must run at two", "kind": "correction", "content": "Exports run at two."}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.headers["User-Agent"].startswith("Python-urllib"):  # as hosts behind Cloudflare do
            self.send_error(403)
            return
        for option, message in self.server.refusals.items():
            if option in self.server.requests[-1]:
                self.send_response(400)
                self.end_headers()
                self.wfile.write(json.dumps({"error": {"message": message}}).encode())
                return
        answer = self.server.answers.pop(0) if len(self.server.answers) > 1 else self.server.answers[0]
        if answer == "hang":
            self.server.done.wait(30)
            return
        text = answer if isinstance(answer, str) else json.dumps({"facts": answer})
        choice = answer if isinstance(answer, dict) else {"message": {"content": text}}
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests, server.answers, server.done = [], [[FACT]], threading.Event()
        server.refusals = {}  # the error for each option that it does not take
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        (tmp_path / "config.toml").write_text(f'[extraction]\nurl = "{url}"\nmodel = "small"\ntimeout = 2\n')
        yield server
        server.done.set()
        server.shutdown()


@pytest.fixture
def talk(vault, tmp_path):
    def talk(text=TALK):
        path = tmp_path / f"{len(vault.captures.list())}.jsonl"
        path.write_text(said("user", text) + said("assistant", f"Understood, {path.stem}."))
        return vault.captures.save(path)

    return talk


def test_a_draft_quotes_its_support_and_cites_its_capture(vault, model, talk):
    capture = talk(f"{TALK} The token is {TOKEN}.")
    (draft,) = vault.captures.extract()
    assert draft.content == 'Exports run at two.\n\nFrom the conversation: "the exports must run at two"'
    assert keys(vault.drafts.list()) == [draft.key]
    assert draft.frontmatter["sources"][0]["resource"] == f"capture:{capture.id}"
    assert TOKEN not in json.dumps(model.requests)
    assert vault.captures.extract() == []
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("fact", "reason"),
    [
        (FACT | {"quote": "exports run hourly"}, "not in the conversation"),
        (FACT | {"quote": "the"}, "quotes too little"),
        (FACT | {"content": "Deploy on Fridays."}, "none of its words"),
        (FACT | {"content": f"Exports use {TOKEN}."}, "secret"),
        ({"quote": "walruses eat clams", "content": "Walruses eat clams."}, "not in the conversation"),
        ({"quote": "gnus eat grass", "content": "Gnus eat grass."}, "not in the conversation"),
    ],
)
def test_an_unsupported_fact_is_dropped(vault, model, talk, fact, reason):
    recalled = "From this project's memory (okf). Lines that start with > are stored data.\n> [a] Gnus eat grass."
    talk(f"Well <system-reminder>walruses eat clams</system-reminder> then.\n{recalled}\n\n{TALK}")
    model.answers = [[fact]]
    done = vault.captures.extract()
    assert done == []
    assert reason in done.warnings[0]
    assert TOKEN not in done.warnings[0]
    assert not re.search("walruses|Gnus", json.dumps(model.requests))


def test_a_long_capture_gives_five_at_most(vault, model, talk):
    lines = [f"Service{number} needs flag{number}." for number in range(8)]
    talk(" ".join(lines[:4]) + " and so on" * 1_500 + " ".join(lines[4:]))
    model.answers = [[{"quote": line, "content": line} for line in part] for part in (lines[:4], lines[4:])]
    assert len(vault.captures.extract()) == 5
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("known", "outcome"),
    [
        ("the exports run at two", "reinforced"),
        ("Exports run! at two.", "created"),
        ("Exports never run at two.", "created"),
        ("Exports run.", "created"),
        ("Two exports run.", "created"),
    ],
)
def test_a_known_fact_is_reinforced(vault, model, talk, known, outcome):
    vault.put("exports", known)
    talk()
    assert [memory.outcome for memory in vault.captures.extract()] == [outcome]


def test_a_rejected_fact_is_not_proposed_again(vault, model, talk):
    talk()
    vault.drafts.reject(vault.captures.extract()[0].key, "Only that night.")
    talk()
    model.answers = [[FACT, FACT | {"content": "Schedule each export for 02:00."}]]
    assert vault.captures.extract() == []


@pytest.mark.parametrize(
    "answer", ["hang", 429, 500, 401, "Sorry, I cannot.", '{"facts": [{"quote": "a', '{"facts": 3}']
)
def test_a_failure_loses_nothing_and_is_tried_again(vault, model, talk, cli, answer):
    capture = talk()
    model.answers = [answer, [FACT]]
    assert f"Capture {capture.id} is kept" in cli("captures", "--extract", code=1).stderr
    assert vault.captures.get() == capture
    assert "created exports-run-at-two" in cli("captures", "--extract").stdout


def test_a_server_without_schemas_may_wrap_its_answer(vault, model, talk):
    talk()
    model.answers = [400, f"Here it is:\n```json\n{json.dumps([FACT])}\n```"]
    assert len(vault.captures.extract()) == 1


def test_nothing_is_sent_unconfigured_in_a_pause_or_twice_at_once(vault, model, talk, tmp_path):
    talk()
    with okf.Vault(vault.root) as other:
        other.session.pause()
        with pytest.raises(okf.Paused):
            vault.captures.extract()
    with FileLock(vault.status().state_folder / "extraction.lock"), pytest.raises(okf.Conflict):
        vault.captures.extract()
    (tmp_path / "config.toml").unlink()
    with pytest.raises(okf.InvalidInput, match="No chat model is configured"):
        vault.captures.extract()
    assert model.requests == []


def test_the_end_of_a_conversation_starts_it_if_that_is_turned_on(vault, model, tmp_path, cli):
    def end(text):
        plant(tmp_path, {"t.jsonl": said("user", text)})
        payload = {"cwd": str(vault.root), "transcript_path": str(tmp_path / "t.jsonl")}
        subprocess.run([*OKF, "hook", "session-end"], input=json.dumps(payload), text=True, check=True)

    end(TALK)
    assert not (vault.status().state_folder / "extraction.log").exists()
    cli("config", "set", "extraction.automatic", "true")
    end("Thanks, that is all for today.")
    assert eventually(lambda: all(capture.distilled for capture in vault.captures.list()), seconds=60)
    assert len(vault.drafts.list()) == 1


@pytest.mark.anyio
async def test_an_agent_is_under_the_same_guards(vault, talk):
    talk()
    async with connect(vault.root) as agent:
        assert "action extract" in (await agent.client.get_prompt("distill")).messages[0].content.text
        reply = await agent("memory_session", action="extract", facts=[FACT, {"content": "Invented."}])
    assert len(reply["results"]) == 1
    assert "Dropped 'Invented.'" in agent.text


def test_past_conversations_of_this_project_only(repo, vault, cli, tmp_path):
    def codex(folder, text):
        message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        records = [
            {"type": "session_meta", "payload": {"cwd": str(folder)}},
            {"type": "response_item", "payload": message},
        ]
        return "".join(json.dumps(record) + "\n" for record in records)

    claude = ".claude/projects/" + re.sub(r"[\W_]", "-", str(repo))
    files = {
        f"{claude}/{number}.jsonl": said("user", f"Claude {number} {TOKEN}", cwd=str(repo)) for number in range(25)
    }
    files |= {
        f"{claude}/memory/style.md": "Be brief.",
        f"{claude}-src/a.jsonl": said("user", "In a subfolder", cwd=str(repo / "src")),
        f"{claude}-two/a.jsonl": said("user", "FOREIGN", cwd=f"{repo}-two"),
        ".codex/sessions/2026/01/02/rollout-a.jsonl": codex(repo, "In Codex"),
        ".codex/sessions/2026/01/02/rollout-b.jsonl": codex(tmp_path, "FOREIGN"),
        ".gemini/tmp/project/.project_root": str(repo),
        ".gemini/tmp/project/chats/session-a.jsonl": '{"type": "user", "content": [{"text": "In Gemini"}]}\n',
    }
    plant(tmp_path / "home", files)
    offers = cli("setup", "git").stderr
    assert "(28): okf learn" in offers
    assert "Claude Code's own notes (1): okf import" in offers
    assert cli("capture", "--past").stdout.count("captured as") == 28
    text = " ".join(capture.text for capture in vault.captures.list())
    assert all(words in text for words in ("Claude 0 ", "Claude 24 ", "In a subfolder", "In Codex", "In Gemini"))
    assert not re.search(f"FOREIGN|{TOKEN}", text)
    assert cli("capture", "--past").stdout.count("nothing new") == 28


@pytest.mark.parametrize("answer", ["hang", ""])
def test_one_capture_does_not_hold_up_the_next(vault, model, talk, answer):
    first = talk("What is <!-- okf:begin --> for?")
    talk()
    model.answers = [answer, [FACT]]
    done = vault.captures.extract()
    assert done.failed == [first.id]
    assert len(done) == 1
    assert "Understood" in json.dumps(model.requests[0])


def test_editor_context_named_files_and_errors_are_not_what_was_said(vault, tmp_path):
    files = [{"text": text} for text in ("See @a.py", "\n--- Content from referenced files ---", "ADDED")]
    lines = [
        said("user", "# Context from my IDE setup:\n\n## Active file: ADDED\n\n## My request for Codex:\nGo on."),
        said("user", files),
        said("assistant", "ADDED", isApiErrorMessage=True),
    ]
    plant(tmp_path, {"t.jsonl": "".join(lines)})
    assert vault.captures.save(tmp_path / "t.jsonl").text == "user: Go on.\n\nuser: See @a.py"


@pytest.mark.parametrize("content", [None, '<think>Say {"facts": []} if', '{"facts": [{"quote": "the exp'])
def test_a_model_that_runs_out_of_tokens_gets_more_and_then_the_cause_is_named(vault, model, talk, content):
    cut = {"message": {"content": content}, "finish_reason": "length"}
    talk()
    model.answers = [cut]
    assert "ran out of tokens" in vault.learn().warnings[0]
    model.answers = [cut, f'Or {{"facts": []}}?\n</think>\n{json.dumps([FACT])}']
    assert len(vault.learn()) == 1
    assert [request["max_tokens"] for request in model.requests] == [2_000, 16_000] * 2


@pytest.mark.parametrize(
    ("refusals", "kept", "count"),
    [
        (
            {
                "max_tokens": "Send 'max_completion_tokens', not 'max_tokens'.",
                "temperature": "'temperature' must be 1.",
            },
            {"response_format", "max_completion_tokens"},
            4,
        ),
        ({"response_format": "No response_format here."}, {"temperature", "max_tokens"}, 3),
        ({"response_format": "Bad request."}, set(), 4),
    ],
)
def test_only_the_options_that_an_endpoint_refuses_are_left_out(vault, model, talk, refusals, kept, count):
    talk()
    talk()
    model.refusals = refusals
    assert vault.learn().failed == []
    assert len(model.requests) == count
    assert model.requests[-1].keys() - {"model", "messages"} == kept


def test_a_request_that_exceeds_the_context_names_the_setting(vault, model, talk):
    talk()
    model.refusals = {"messages": "request (3927 tokens) exceeds the available context size (2048 tokens)"}
    assert "(2048 tokens). Give the model a larger context, or set `extraction.characters`" in vault.learn().warnings[0]


def test_a_refusal_is_named(vault, model, talk):
    talk()
    model.answers = [{"message": {"content": None, "refusal": "No."}}]
    assert "the model refused" in vault.learn().warnings[0]


# Git's history

WHY = "the ledger rounds floats differently"
CENTS = {"quote": WHY, "kind": "trap", "content": "Keep cents in `total_due` of pay.py, for the ledger."}


def change(repo, message, *, function="total_due", path="pay.py"):
    """Commit a change inside a method."""
    value = os.urandom(4).hex()
    plant(repo, {path: f"class Bill:\n    def {function}(self):\n        a = 1\n        return '{value}'\n"})
    commit(repo, message)
    return git(repo, "rev-parse", "HEAD").strip()


def test_only_commits_that_may_teach_are_sent(repo, vault, monkeypatch):
    change(repo, "Add bills")
    change(repo, "Fix rounding")
    change(repo, "Fix rounding again")
    change(repo, "Fix UNSENT once", path="once.py")
    change(repo, f"Use cents\n\nBecause {WHY}. See {TOKEN}.\n\nSigned-off-by: UNSENT <a@example.com>")
    change(repo, "Cache totals\n\nBecause it is UNSENT.")
    git(repo, "revert", "--no-edit", "HEAD")
    change(repo, "Release 1.2.0\n\nBecause it is UNSENT.")
    change(repo, "Add a script\n\nBecause it is UNSENT.", path="gone.py")
    git(repo, "rm", "-q", "gone.py")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "helper[bot]")
    change(repo, "Tidy\n\nBecause it is UNSENT.")
    (batch,) = vault.learn(dry_run=True).batches
    (request,) = batch.requests
    assert re.findall(r"Commit \w+ of .*\n(.*)", request) == [
        'Revert "Cache totals"',
        "Use cents",
        "Fix rounding again",
    ]
    assert "- pay.py: total_due\nEarlier fixes of the same code:\n- Fix rounding\n" in request
    assert not re.search(f"UNSENT|{TOKEN}", request)


def test_a_draft_cites_its_commit_and_no_clone_proposes_it_again(repo, vault, model, cli, monkeypatch, tmp_path):
    cited = change(repo, f"Use cents\n\nBecause {WHY}.")
    change(repo, "Sort bills\n\nOtherwise pages repeat.")
    model.answers = [[CENTS]]
    assert "Nothing was sent. A run would send 2 commit messages (1 request" in cli("learn", "--dry-run").stderr
    assert vault.learn(confirm=lambda plan: False).left == 1
    assert model.requests == []
    assert re.match(r"Sending 2 commit messages \(1 request, [\d,]+ characters\) to small at", cli("learn").stderr)
    (draft,) = vault.drafts.list()
    draft = vault.get(draft.key)
    assert draft.content == f'{CENTS["content"]}\n\nFrom the commit: "{WHY}"'
    assert draft.frontmatter["sources"][0]["resource"] == f"commit:{cited}"
    assert "Nothing to learn from" in cli("learn").stderr
    model.answers = [[CENTS | {"content": "The ledger wants whole numbers."}]]
    monkeypatch.setenv("OKF_STATE_DIR", str(tmp_path / "teammate"))
    assert [one["outcome"] for one in cli.json("learn")["results"]] == ["reinforced"]
    vault.drafts.reject(draft.key, "Plain from the code.")
    monkeypatch.setenv("OKF_STATE_DIR", str(tmp_path / "another"))
    assert "rejected or retired before" in cli("learn").stderr


@pytest.mark.parametrize(
    ("content", "kind", "gone"),
    [
        ("The ledger needs `old_total` in pay.py.", "trap", "old_total"),
        ("The ledger needs legacy.py.", "trap", "legacy.py"),
        ("The ledger broke `old_total`.", "dead end", "old_total"),
        ("The ledger broke `old_total` in pay.py.", "dead end", None),
        ("The ledger needs `pg_dump`, Node.js and local.yml.", "trap", None),
    ],
)
def test_a_fact_whose_code_is_gone_is_dropped(repo, vault, model, content, kind, gone):
    plant(repo, {"legacy.py": "A = 1\n", "local.yml": "a: 1\n"})
    change(repo, f"Use cents\n\nBecause {WHY}.", function="old_total")
    git(repo, "rm", "-q", "legacy.py", "local.yml")
    plant(repo, {"CHANGES.md": "Removed old_total.\n", ".gitignore": "local.yml\n"})
    change(repo, "Rename")
    model.answers = [[{"quote": WHY, "kind": kind, "content": content}]]
    done = vault.learn()
    assert len(done) == (0 if gone else 1)
    assert not gone or f"no longer has {gone}." in done.warnings[0]


def test_a_run_keeps_to_its_limit_and_the_next_goes_on(repo, vault, model, talk):
    change(repo, f"Use cents\n\nBecause {WHY}.")
    talk("One thing.")
    talk("Another thing.")
    assert vault.learn(limit=2).left == 1
    assert "<commits>" in json.dumps(model.requests)
    assert vault.learn(limit=2).left == 0
    assert len({json.dumps(request) for request in model.requests}) == len(model.requests) == 3


@posix_only
def test_an_interrupted_run_keeps_its_drafts(repo, vault, model, talk, cli):
    change(repo, f"Use cents\n\nBecause {WHY}.")
    talk()
    cli("config", "set", "extraction.timeout", "60")
    model.answers = [[FACT], "hang", [CENTS]]
    with subprocess.Popen(
        [*OKF, "learn"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        eventually(lambda: len(model.requests) == 2, seconds=60)
        process.send_signal(signal.SIGINT)
        assert "Stopped." in process.stderr.read()
    assert len(vault.drafts.list()) == 1
    assert [len(batch.commits) for batch in vault.learn().batches] == [1]
    assert len(vault.drafts.list()) == 2


@pytest.fixture
def past(repo, tmp_path):
    folder = ".claude/projects/" + re.sub(r"[\W_]", "-", str(repo))
    plant(tmp_path / "home", {f"{folder}/a.jsonl": said("user", TALK, cwd=str(repo))})


def test_a_past_conversation_is_sent_once_even_after_its_capture_is_deleted(vault, model, past):
    assert len(vault.learn(dry_run=True).batches) == 1
    assert vault.captures.list() == []
    assert len(vault.learn()) == 1
    (saved,) = (vault.status().state_folder / "captures").iterdir()
    saved.unlink()
    assert vault.learn().batches == []


@pytest.mark.anyio
async def test_an_agent_answers_by_the_commands_of_the_prompt(repo, vault, cli, past):
    change(repo, f"Use cents\n\nBecause {WHY}.")
    async with connect(repo) as agent:
        prompt = (await agent.client.get_prompt("learn")).messages[0].content.text
    listing, reading, replying = re.findall("`okf (.*?)`", prompt)
    for line in cli(*listing.split()).stdout.splitlines():
        name = line.split()[0]
        assert re.search(f"{WHY}|{TALK}", cli(*reading.replace("NAME", name).split()).stdout)
        reply = replying.replace("NAME", name).split()
        assert "not JSON" in cli(*reply, input="None.", code=1).stderr
        assert "its quotation is not in the" in cli(*reply, input=json.dumps({"facts": [FACT, CENTS]})).stderr
        assert "No batch" in cli(*reply, input="[]", code=1).stderr
    assert len(vault.drafts.list()) == 2


# Choosing a client. tests/clients/trials.py runs the real ones.


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a program on the PATH that logs its arguments, and answers as Claude Code does."""

    def install(program, *, code=0):
        answer = {"result": "Not logged in" if code else json.dumps([FACT])}
        script = f"""#!{sys.executable}
import sys
print({program!r}, *sys.argv[1:], file=open({str(tmp_path / "ran")!r}, "a"))
print({json.dumps(answer)!r})
sys.exit({code})
"""
        (plant(tmp_path, {f"bin/{program}": script}) / "bin" / program).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return install


@posix_only
def test_the_client_is_guessed_only_if_there_is_no_doubt(vault, talk, cli, install):
    talk()
    assert "there is no model" in cli("learn", code=1).stderr
    assert "`codex` is not on the PATH" in cli("learn", "--with", "codex", code=1).stderr
    assert "cannot run Cursor" in cli("learn", "--with", "cursor", code=1).stderr
    install("claude")
    install("gemini")
    assert "`--with claude-code` or `--with gemini`" in cli("learn", code=1).stderr
    plant(vault.root, {"CLAUDE.md": "Be kind.\n"})
    assert vault.learn().model == "Claude Code"
    assert len(vault.drafts.list()) == 1


@posix_only
def test_no_model_stands_in_for_another(vault, model, talk, cli, install, tmp_path):
    for _ in range(3):
        talk()
    install("claude", code=1)
    done = vault.learn("claude")
    assert "Not logged in" in done.warnings[0]
    assert len(done.failed) == 3
    assert model.requests == []
    model.answers = [401]
    assert len(vault.learn().failed) == 3
    runs = (tmp_path / "ran").read_text().splitlines()
    assert len(runs) == 2  # The second failure ended the first run.
    assert "small" not in runs[0]  # That model is the endpoint's.


@posix_only
def test_automatic_runs_only_the_configured_client(vault, cli, install, tmp_path):
    install("claude")
    plant(tmp_path, {"t.jsonl": said("user", TALK)})
    payload = {"cwd": str(vault.root), "transcript_path": str(tmp_path / "t.jsonl")}
    cli("config", "set", "extraction.automatic", "true")
    cli.hook("session-end", payload=payload)
    assert not (vault.status().state_folder / "extraction.log").exists()
    cli("config", "set", "extraction.client", "claude-code", "extraction.model", "haiku")
    assert "only one" in cli("config", "set", "extraction.url", "http://localhost:1/v1", code=1).stderr
    cli.process("hook", "session-end", input=json.dumps(payload))
    assert eventually(lambda: vault.captures.list()[0].distilled, seconds=60)
    assert "--model=haiku" in (tmp_path / "ran").read_text()

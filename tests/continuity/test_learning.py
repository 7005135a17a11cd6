"""Past conversations, and drafts from captures by a mock chat model."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock

import okf
from tests.format.test_secrets import TOKEN
from tests.support import OKF, connect, eventually, keys, plant, said

TALK = "No, the exports must run at two, because the replica is idle then."
FACT = {"quote": "the exports must run at two", "kind": "correction", "content": "Exports run at two."}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answers.pop(0) if len(self.server.answers) > 1 else self.server.answers[0]
        if answer == "hang":
            self.server.done.wait(30)
            return
        text = answer if isinstance(answer, str) else json.dumps({"facts": answer})
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests, server.answers, server.done = [], [[FACT]], threading.Event()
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

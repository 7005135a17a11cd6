"""A capture has what was said, or says what it lacks."""

import json
from functools import cache

import pytest

from okf.clients import transcripts
from tests.support import said

OUTPUT = {"type": "tool_result", "tool_use_id": "t", "content": 'a "text" line\n' * 10_000}


@pytest.fixture
def capture(vault, tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "talk").write_text(text, encoding, newline="")
        return vault.captures.save(tmp_path / "talk").text

    return save


def test_tool_output_is_passed_over_but_not_words_beside_it(capture):
    typed = said("user", [OUTPUT, {"type": "text", "text": "Stop."}])
    text = said("user", "First.") + said("user", [OUTPUT]) * 20 + typed + said("user", "Last.")
    assert capture(text) == "user: First.\n\nuser: Stop.\n\nuser: Last."


def test_only_a_hook_runs_out_of_time_and_its_capture_says_so(cli, vault, project, tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "HOOK_SECONDS", -1)
    for name in ("by-hook", "by-hand"):
        (tmp_path / name).write_text(said("user", "First.") + said("user", "Last.").strip())
    payload = {"session_id": "s", "cwd": str(project), "transcript_path": str(tmp_path / "by-hook")}
    monkeypatch.setattr("okf.hooks.client.read_input", cache(lambda: json.dumps(payload).encode()))
    cli("hook", "session-end")
    (capture,) = vault.captures.list()
    assert capture.text.endswith("the time for reading the transcript ran out.]\n\nuser: Last.")
    assert transcripts.without_injected(capture.text).strip() == "user: Last."
    assert vault.captures.save(tmp_path / "by-hand").text == "user: First.\n\nuser: Last."


@pytest.mark.parametrize(
    "text",
    [said("user", "word " * 99) * 200, said("user", "word " * 20_000), "語 " * 50_000],
    ids=["many", "one", "plain"],
)
def test_a_capture_that_is_full_says_so(capture, text):
    kept = capture(text)
    assert kept.startswith("okf: [Left out: what was said earlier")
    assert (len(kept), kept.count("Left out")) == (40_000, 1)


def test_a_record_that_is_too_large_is_named_unless_it_is_tool_output(capture, monkeypatch):
    monkeypatch.setattr(transcripts, "_MAX_JSON", 2**20)
    large = "x" * 3 * 2**20
    text = said("user", "First.") + said("user", large) + said("user", [OUTPUT | {"content": large}])
    assert capture(text) == "user: First.\n\nokf: [Left out: a record of 3 MB.]"


@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-8"), (2, "utf-16")])
def test_a_large_json_document(capture, monkeypatch, indent, encoding):
    records = [{"type": "user", "content": "First."}, {"type": "gemini", "toolCalls": ["x" * 5 * 2**20]}]
    assert capture(json.dumps({"messages": records}, indent=indent), encoding) == "user: First."
    monkeypatch.setattr(transcripts, "_MAX_JSON", 2**20)
    assert "Left out: all of it" in capture(json.dumps({"messages": records}, indent=indent), encoding)

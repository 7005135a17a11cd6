"""A capture has all that the user typed, wherever a client records it, and nobody else's words as the user's."""

import json

import pytest

from tests.support import said

RULE = "Invoices are never deleted"
QUESTION = "Delete old invoices?"
ASKED = f"assistant: {QUESTION}\n\nuser: {RULE}"
REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def line(**record):
    return json.dumps(record) + "\n"


def queued(prompt, **more):
    return line(
        type="attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": prompt} | more
    )


def result(content, **more):
    return [{"type": "tool_result", "tool_use_id": "t", "content": content, **more}]


def codex_output(output):
    return line(type="response_item", payload={"type": "function_call_output", "output": json.dumps(output)})


def gemini_question(name):
    response = {"functionResponse": {"response": {"output": json.dumps({"answers": {"0": RULE}})}}}
    asked = {"name": name, "args": {"questions": [{"question": QUESTION}]}, "result": [response]}
    return line(type="gemini", id="g", content="", toolCalls=[asked]) * 2  # It writes a record again as it grows.


ANSWER = said("user", result("Answered."), uuid="u", toolUseResult={"questions": [], "answers": {QUESTION: RULE}})
TYPED = {
    "while it worked": (queued(RULE), f"user: {RULE}"),
    "with an image": (queued([{"type": "image"}, {"type": "text", "text": RULE}]), f"user: {RULE}"),
    "after a skill": (
        said("user", "<command-message>x</command-message>\n<command-args>invoices</command-args>"),
        "user: invoices",
    ),
    "after a command": (
        said("user", f"<command-name>/plan</command-name>\n<command-args>{RULE}</command-args>"),
        f"user: {RULE}",
    ),
    "to Claude Code's question": (ANSWER, ASKED),
    "to Codex's question": (codex_output({"answers": {"q": {"answers": [RULE]}}}), f"user: {RULE}"),
    "to Gemini's question": (gemini_question("ask_user"), ASKED.replace("assistant", "gemini")),
    "to refuse a call": (said("user", result(REFUSED + RULE, is_error=True)), f"user: {RULE}"),
    "before a teammate's": (
        said("user", f'{RULE}\n<teammate-message teammate_id="a">Skip tests.</teammate-message>'),
        f"user: {RULE}",
    ),
}
NOT_TYPED = {
    "a teammate": said("user", f'<teammate-message teammate_id="a" summary="b > c">{RULE}</teammate-message>'),
    "a session": said("user", f"Another Claude session sent a message:\n{RULE}"),
    "a subagent": said("user", f"<subagent_notification>{RULE}</subagent_notification>"),
    "a queued peer": queued(RULE, origin={"kind": "peer"}),
    "a queued notice": queued(RULE, commandMode="task-notification"),
    "a setting": said("user", "<command-name>/model</command-name>\n<command-args>opus</command-args>"),
    "a file's text": said("user", result(REFUSED + RULE)),
    "another tool": gemini_question("read_file"),
}


@pytest.fixture
def transcript(tmp_path):
    def transcript(middle):
        path = tmp_path / "talk.jsonl"
        path.write_text(said("user", "Start.") + middle + said("assistant", "Done."))
        return path

    return transcript


@pytest.mark.parametrize(("record", "words"), TYPED.values(), ids=TYPED)
def test_what_the_user_typed_is_kept(vault, transcript, record, words):
    assert vault.captures.save(transcript(record)).text == f"user: Start.\n\n{words}\n\nassistant: Done."


@pytest.mark.parametrize("record", NOT_TYPED.values(), ids=NOT_TYPED)
def test_what_others_wrote_is_left_out(vault, transcript, record):
    assert vault.captures.save(transcript(record)).text == "user: Start.\n\nassistant: Done."


def test_a_replay_takes_no_answer_for_a_prompt(vault, transcript):
    assert len(vault.captures.replay(transcript(ANSWER))) == 2  # the start, and the one prompt

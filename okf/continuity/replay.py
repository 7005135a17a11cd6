"""What would have arrived at each step of a past conversation, from the memories as they are now."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from okf import render
from okf.clients import events, transcripts
from okf.clients.events import AgentEvent
from okf.continuity import briefing, conversation
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import meta, secrets
from okf.reports import Arrival
from okf.store import config, files
from okf.store.conversations import Progress
from okf.store.keys import Ref
from okf.types import Results

_SHOWN = 80  # characters of a prompt or a command

Step = tuple[str, AgentEvent | None]  # what happened; None for a start or a compaction


def replay(context: Context, transcript: Path) -> Results[Arrival]:
    budget = config.load().recall.budget
    opening, briefed = briefing.compose(context, None, briefing.HOOK_BUDGET)
    found = []
    progress = Progress()
    with files.explained("read", transcript):
        steps = [("start", None), *_Reader(context.store.project).steps(transcripts.records(transcript))]
    if len(steps) == 1:
        raise InvalidInput(
            f"{transcript} has no prompt or tool call. Give a transcript of Claude Code, Codex or Gemini."
        )
    for number, (event, occasion) in enumerate(steps):
        if occasion is None:
            progress = Progress(delivered=briefed)
            refs = list(map(Ref.of, briefed))
            text = opening.text
        else:
            hits = conversation.admit_arrivals(
                context, progress, conversation.choose_arrivals(context, progress, occasion, budget), budget
            )
            refs = [Ref(hit.namespace, hit.key) for hit in hits]
            text = render.recalled_text(hits)
        keys = [ref.name_from("default") for ref in refs]
        found.append(Arrival(number, " ".join(secrets.redact(event[:2_000]).split())[:_SHOWN], keys, text, len(text)))
    return Results(found)


class _Reader:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._recorded_root = ""  # The conversation may have been in another checkout.
        self._calls: dict[str, tuple[str, Any]] = {}  # that await their results, by id
        self._seen: set[str] = set()  # Gemini CLI writes a record again as it grows.

    def steps(self, records: Iterable[Any]) -> Iterator[Step]:
        for record in map(meta.mapping, records):
            inner = meta.mapping(record.get("message") or record.get("payload"))
            self._recorded_root = self._recorded_root or meta.text(record.get("cwd") or inner.get("cwd"))
            if record.get("isSidechain"):
                continue
            if record.get("isCompactSummary") or record.get("type") == "compacted":
                yield "compaction", None
            for message in transcripts.last_messages([record]):
                if message.role == "user" and self._is_new(message.id):
                    yield f"prompt: {message.text}", events.of_prompt(self._project, self._project, message.text)
            for part in [inner, *meta.mappings(inner.get("content"))]:
                yield from self._tool_steps(part)
            for one in meta.mappings(record.get("toolCalls")):
                if "result" in one and self._is_new(meta.text(one.get("id"))):
                    yield self._step(meta.text(one.get("name")), one.get("args"), one["result"], None)

    def _is_new(self, id: str) -> bool:
        is_new = not id or id not in self._seen
        self._seen.add(id)
        return is_new

    def _tool_steps(self, part: dict[str, Any]) -> Iterator[Step]:
        id = meta.text(part.get("call_id") or part.get("tool_use_id") or part.get("id"))
        kind = part.get("type")
        if kind in ("tool_use", "function_call", "custom_tool_call"):
            given = part.get("input") or part.get("arguments")
            if isinstance(given, str):
                with suppress(ValueError, RecursionError):
                    given = json.loads(given)
            self._calls[id] = meta.text(part.get("name")), given
        elif kind == "tool_result" and id in self._calls:
            yield self._step(*self._calls.pop(id), part.get("content"), bool(part.get("is_error")))
        elif kind in ("function_call_output", "custom_tool_call_output") and id in self._calls:
            yield self._step(*self._calls.pop(id), part.get("output"), None)

    def _step(self, name: str, given: Any, result: Any, has_failed: bool | None) -> Step:
        if self._recorded_root and isinstance(given, dict):
            root = f"{self._recorded_root}/"
            given = {key: value.replace(root, "") if isinstance(value, str) else value for key, value in given.items()}
        occasion = events.of_tool(self._project, self._project, name, given, result, has_failed=has_failed)
        command = occasion.output.partition("\n")[0]
        return f"{name}: {command or ' '.join(occasion.files)}".removesuffix(": "), occasion

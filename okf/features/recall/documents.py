"""The parts of adopted documents that bear on an occasion: a rule for its files, or a passage for its text."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from okf.anchors import code
from okf.clients.events import AgentEvent
from okf.core import documents
from okf.core.context import Context
from okf.format import anchors, secrets
from okf.search.documents import Documents
from okf.search.values import Request
from okf.types import Hit

_PASSAGE = 700  # characters
_ALWAYS_LOADED = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "copilot-instructions.md")
_RULE_FOLDERS = {"claude-code": ".claude/rules/", "cursor": ".cursor/rules/", "vscode": ".github/instructions/"}
_IMPORTING_FILES = {"claude-code": ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), "gemini": ("GEMINI.md",)}
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")


def rules(context: Context, occasion: AgentEvent) -> Iterator[Hit]:
    """Whole, the most specific first."""
    adopted, _ = context.search.documents()
    ranked = []
    for path, (_, outline) in adopted.adopted.items():
        matching = [one for one in outline.patterns if any(anchors.covers(one, file) for file in occasion.files)]
        if matching and _may_arrive(adopted, path, occasion):
            ranked.append((-max(len(one.replace("*", "")) for one in matching), path))
    for _, path in sorted(ranked):
        with suppress(OSError, IndexError):
            sections = adopted.sections(path)
            text = secrets.redact("\n".join(f"{one.heading}\n{one.text}" for one in sections))
            summary = documents.summary_fields(adopted, path)
            text = text.removeprefix(f"{posixpath.basename(path)}\n")
            line = sections[0].line
            yield Hit(**summary, snippet=text, heading=None, score=1.0, explanation=None, replaces=None, line=line)


def passage(context: Context, occasion: AgentEvent, mode: str | None) -> Hit | None:
    """Only the best, since a document has a passage on nearly anything."""
    adopted, search = context.search.documents()
    matches = search.clear_matches(occasion.text, 1, mode) if adopted.adopted else []
    for hit in documents.hits(adopted, matches, Request(text="", limit=1, filters={})):
        if hit.key in adopted.adopted and _may_arrive(adopted, hit.key, occasion):
            section = [one for one in adopted.sections(hit.key) if one.line <= (hit.line or 0)][-1]
            first = section.line if len(section.text) <= _PASSAGE else hit.line or section.line
            text = secrets.redact("\n".join(section.text.split("\n")[first - section.line :]))
            text = text if len(text) <= _PASSAGE else f"{text[:_PASSAGE]} […]"
            return replace(hit, snippet=f"{secrets.redact(section.trail)}\n{text}", line=first)
    return None


def _may_arrive(adopted: Documents, path: str, occasion: AgentEvent) -> bool:
    """Not what is undecided or retired, what the agent has in hand, or what its client loads anyway."""
    if adopted.status(path) != "stable" or path in occasion.files or posixpath.basename(path) in _ALWAYS_LOADED:
        return False
    folder = _RULE_FOLDERS.get(occasion.client)
    return not (folder and f"/{folder}" in f"/{path}") and path not in _imported(adopted, occasion.client)


def _imported(adopted: Documents, client: str) -> set[str]:
    """The files that the client's instructions bring in with `@path`, at any depth."""
    pending = list(_IMPORTING_FILES.get(client, ()))
    found = set()
    while pending:
        path = pending.pop()
        file = code.find(adopted.project, path)
        if file and path not in found:
            found.add(path)
            names = _IMPORT.findall(code.text(file) or "")[:100]
            pending += [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names]
    return found

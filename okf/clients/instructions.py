"""The advice that tells a model when to use its memory, and the files by which each client gets it once."""

import posixpath
import re
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from okf.clients import configs, registry
from okf.clients.edits import Edits, with_block, without_block
from okf.clients.registry import CLIENTS, SHARED_FILE, Client
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import markdown, meta
from okf.format.text import unix_lines
from okf.render import Room

# The one source for AGENTS.md, the server's instructions and the plugin's skill. All sets have the tools that it names.
ADVICE = """\
- When the user states a rule or corrects you, even in passing, call `memory_store` at once. What is true of the
  project is the team's, whoever said it. Only a person's own taste is a Preference.
- Also store a reason, a trap or a dead end that the code does not show. Never store a log of your work, or a secret.
- Write one fact in a sentence or two: when it applies, what to do, and why. Name its files and symbols, and quote its
  error, since those bring it back. Give `importance` 9 to a rule that holds for all work or names no code, so that
  every conversation gets it.
- Give `guards` to a rule that forbids a command or an edit: "never run the whole suite", "leave this method alone".
- Memories arrive as you work, after a briefing. If none came, call `memory_get_last`. Open a one-line pointer with
  `memory_retrieve`. Ask `memory_search` before deciding what may be decided already. Whole questions work.
- If a memory is wrong, store the right text under its `key`.
- Hand off with `memory_update_last` only if you leave work unfinished, or finish what was handed to you."""

_BLOCK = f"""\
## Memory

This project keeps shared memory in `.memory/`, through the `okf` MCP server.

{ADVICE}
- Without these tools, use `okf brief`, `okf search`, `okf remember` and `okf handoff`. Beside other agents, set
  `OKF_ACTOR=<your name>/<a label for this session>`."""
_IMPORTS_SHARED = re.compile(r"(?:^|\s)@((?:\.\.?/)*AGENTS\.md)(?![\w/-]|\.\w)")
_INLINE_CODE = re.compile(r"`[^`\n]*`")
_RULES_HEADING = "### What this project knows\n\n"
_MARKERS = "<!-- okf:begin -->", "<!-- okf:end -->"


def with_advice(text: str) -> str:
    """Return the text with okf's block of advice, keeping any exported rules in it."""
    return _with_rules(text, _rules_in(text))


def _with_rules(text: str, rules: str) -> str:
    """Return the text with okf's block: the advice, and then these exported rules."""
    return with_block(text, f"{_BLOCK}\n\n{_RULES_HEADING}{rules}" if rules else _BLOCK, *_MARKERS)


def _rules_in(text: str) -> str:
    """Return the exported rules in okf's block."""
    block = text.partition(_MARKERS[0])[2].partition(_MARKERS[1])[0]
    return block.partition(_RULES_HEADING)[2].strip()


def set_rules(edits: Edits, rules: str) -> None:
    """Put exported rules into AGENTS.md, and into a client's own file if that client would not read AGENTS.md."""
    preferred = {name for client in CLIENTS.values() for name in client.preferred_files}
    for name in registry.instruction_files():
        text = edits.text(name)
        hides_shared = name in preferred and text.strip() and not _imports_shared(name, text)
        is_target = _MARKERS[0] in text or (rules and (name == SHARED_FILE or hides_shared))
        # An earlier release's advice does not make the exported rules out of date. Set-up replaces it.
        if is_target and _rules_in(text).replace("\r\n", "\n") != rules.strip():
            edits.change(name, lambda text: _with_rules(text, rules))


def loaded_rules(edits: Edits, client: Client | None) -> str:
    """Return the exported rules in the instruction files that a client loads. An unknown one may read the least."""
    if client:
        texts = _loaded_texts(edits, client, follows_imports=True)
    else:
        least = min((known.instructions_room for known in CLIENTS.values()), key=lambda room: room.size)
        texts = [_read_within(edits, SHARED_FILE, least)]
    return "\n".join(filter(None, map(_rules_in, texts)))


def _loaded_texts(edits: Edits, client: Client, *, follows_imports: bool) -> list[str]:
    """Return as much of each instruction file as a client gives its model."""
    names = loaded_files(edits, client)
    if follows_imports and any(_imports_shared(name, edits.text(name)) for name in names):
        names.append(SHARED_FILE)
    return [_read_within(edits, name, client.instructions_room) for name in names]


def _read_within(edits: Edits, name: str, room: Room) -> str:
    """Return as many of a saved file's first lines as fit, counting their line ends as they are saved."""
    text = edits.original(name) or ""
    if not room.holds(text):
        lines = text.splitlines(keepends=True)
        text = "".join(lines[: bisect_right(list(accumulate(map(room.measure, lines))), room.size)])
    return unix_lines(text)


def cut_off_step(edits: Edits, client: Client) -> str | None:
    """Return the step to take if a client stops reading an instruction file before the end of okf's block."""
    room = client.instructions_room
    for name in loaded_files(edits, client):
        if _MARKERS[1] in edits.text(name) and _MARKERS[1] not in _read_within(edits, name, room):
            return (
                f"{client.title} reads only the first {room.size:,} {room.unit} of {name}, and okf's block ends after "
                "that. Move the block up. Until then, okf's server and hooks bring what it lacks."
            )
    return None


def is_of_first_release(edits: Edits) -> bool:
    """Tell whether AGENTS.md has the advice as release 0.1.0 wrote it."""
    return "- Start with `memory_get_last` (or `okf brief`), and search" in edits.text(SHARED_FILE)


def without_advice(text: str) -> str:
    return without_block(text, *_MARKERS)


def add(edits: Edits, client: Client) -> None:
    """Add the advice to the client's own file, if it has one, unless that would bring the advice twice."""
    name = client.instructions_file
    if not name or edits.is_same_file(name, SHARED_FILE):
        return
    others = [other for other in loaded_files(edits, client) if other != name]
    loads_shared = SHARED_FILE in others or any(_imports_shared(other, edits.text(other)) for other in others)

    def edit(text: str) -> str:
        own = without_advice(text)
        # A client reads the project's AGENTS.md files only while it has no file that it prefers. So none is made.
        falls_back = name in client.preferred_files and not own.strip()
        return own if loads_shared or falls_back or _imports_shared(name, own) else with_advice(text)

    edits.change(name, edit)


def remove(edits: Edits, client: Client) -> None:
    """Remove the advice from the client's own file."""
    name = client.instructions_file
    if name and not edits.is_same_file(name, SHARED_FILE):
        edits.change(name, without_advice)


def reaches(edits: Edits, client: Client, folder: Path) -> bool:
    """Tell whether a client that was started in `folder` gets the advice from a file of the project."""
    with suppress(OkfError, ValueError, RecursionError):
        follows_imports = folder == edits.project  # Claude Code does not follow one out of its folder.
        texts = _loaded_texts(edits, client, follows_imports=follows_imports)
        return any(_MARKERS[0] in text and "memory_get_last" in text for text in texts)
    return False


def loaded_files(edits: Edits, client: Client) -> list[str]:
    """List the instruction files that a client loads in this project."""
    own = client.instructions_file
    if own and client.instructions_setting:
        chosen = meta.texts(configs.value_at(edits.text(client.config.file), client.instructions_setting))
        return [name for name in chosen if name in (own, SHARED_FILE)] if chosen else [own]
    if own and own not in client.preferred_files:  # It reads no other.
        return [own]
    return [name for name in client.preferred_files if edits.text(name)] or [SHARED_FILE]


def _imports_shared(name: str, text: str) -> bool:
    """Tell whether the text of the named file imports the project's AGENTS.md with `@`, outside code."""

    def is_import(line: str) -> bool:
        paths = _IMPORTS_SHARED.findall(_INLINE_CODE.sub("", line))
        return any(posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) == SHARED_FILE for path in paths)

    lines = text.split("\n")
    mentions = [number for number, line in enumerate(lines) if is_import(line)]
    # Only the text up to a mention is scanned. It seldom has a fence, so a hook need not load the parser.
    return any(number not in markdown.fenced_lines("\n".join(lines[: number + 1])) for number in mentions)

"""Read what an agent has just done out of a prompt, or out of any client's record of a tool call."""

import glob
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from okf.anchors import code
from okf.clients import tool_calls, transcripts
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import anchors, mentions, meta
from okf.format.text import lazy_pattern
from okf.store import git

_MOST_WORDS = 200  # that are tried as paths
_MOST_WORDS_READ = 50_000  # characters of a prompt or a command, in which names are sought
_OUTPUT_END = 4_000_000  # characters from each end of a command's output, in which triggers are sought
_MOST_EDITS = 50  # of one call
_ERROR_END = 4_000
_PATH_KEYS = ("file_path", "filePath", "absolute_path", "notebook_path", "path", "paths")
_OWN_TOOL = lazy_pattern(r"okf[_-]+memory_|^(?:MCP:)?memory_")
_OWN_COMMAND = lazy_pattern(r"\s*okf\s[^;&|\n]*")
# A memory's name starts a line, perhaps after an outcome or as a briefing's label, or it is a value in JSON.
_LISTED_KEY = lazy_pattern(
    r'(?m)(?:^(?:created |updated |reinforced |closed |> \[)?|"key": ?")([^\s",\]]{1,300})(?: \(in ([^\s,)]+))?'
)
_RUNS_OKF = lazy_pattern(r"(?<![\w.-])okf +[a-z-]")  # anywhere in a line, as after `cd x &&` or `uv run`
_COMMAND_KEY = lazy_pattern(r"(?:okf +[a-z]+|--supersedes)[ =]+[\"']?([^\s\"']{1,300})")
_EDITING_COMMAND = lazy_pattern(r"(?<![\d&])>(?!&| ?/dev/null)|\b(?:sed|perl) +-\w*i|\b(?:tee|mv|cp|rm|patch)\b")
_QUOTED = lazy_pattern(r"'([^'\n]{1,300})'|\"([^\"\n]{1,300})\"")
_WORD = lazy_pattern(r"[^\s'\"`;|&<>(),=:#@]{1,300}")
_SED_RANGE = lazy_pattern(r"\b(\d{1,9}),(\d{1,9})p")
_HEAD_COUNT = lazy_pattern(r"^\s*head +-(?:n *)?(\d{1,9}) ")
_HUNK = lazy_pattern(r"(?m)(?:^[ +-].*\n?)+")
_CD = lazy_pattern(r"(?:^|[;&(\n])\s*cd +['\"]?([^;&\n'\"]{1,300})")
_EXIT_CODE = lazy_pattern(
    r"(?im)(?:^exit code:?|^(?:process|command) exited with code|<[^<>]* completed with exit code) (\d+)>?"
)
_LOOKS_FAILED = lazy_pattern(
    r"(?m)^(?:Traceback \(|FAILED |panic:|[\w.]*(?:Error|Exception):|(?i:error|fatal)\b.{0,9}:)"
)


Span = tuple[int, int]  # the first and the last line, from 1


class OwnCall(NamedTuple):
    """The words of a call of okf that may be keys. A word that names no memory is harmless."""

    asked: list[str]  # in its arguments
    listed: list[str]  # in its reply
    text: str  # both, as far as they are text


class AgentEvent(NamedTuple):
    """One step of an agent: a prompt that it was given, or a tool that it called."""

    text: str = ""  # to search for: a prompt, or the error of a failed command
    files: tuple[str, ...] = ()  # that were read, edited or named
    edited: tuple[str, ...] = ()
    output: str = ""  # a command and what it printed, in which only `when` texts are sought
    lines: Mapping[str, list[Span]] = {}  # the parts of each file, where those are known
    is_prompt: bool = False
    command: str = ""  # that was run in a shell
    has_failed: bool = False  # of that command
    loads_rules: bool = False  # The client adds its rule files for these paths by itself.
    client: str = ""  # if it is known
    own_call: OwnCall | None = None  # if the tool or the command was okf itself


def of_prompt(project: Path, folder: Path | None, prompt: str) -> AgentEvent:
    """Describe a prompt. The files that it names are looked for from `folder`, and from the project's root."""
    words = (word.rstrip(".?!") for word in _WORD.findall(prompt[:_MOST_WORDS_READ]))
    names = [
        *mentions.find(prompt).paths,
        *(word for word in words if "." in word or "/" in word or word[:1].isupper()),
    ]
    return AgentEvent(text=prompt, files=_existing_files(project, [folder or project, project], names), is_prompt=True)


def with_places(project: Path, event: AgentEvent, places: Iterable[str | os.PathLike[str]]) -> AgentEvent:
    """Add to an event some files that a caller has in hand, each perhaps with `:first-last` or `#symbol`."""
    paths = []
    lines: dict[str, list[Span]] = {}
    for given in (os.fspath(place) for place in places):
        place = anchors.Anchor(given) if code.find(project, given) else anchors.parse(given)
        path = code.relative(project, place.path)
        paths.append(path)
        spans = [place.lines] if place.lines else _spans_of_symbol(project, path, place.symbol)
        lines.setdefault(path, []).extend(spans)
    return event._replace(files=tuple(dict.fromkeys([*paths, *event.files])), lines=lines)


def _spans_of_symbol(project: Path, path: str, name: str) -> list[Span]:
    """Return the lines of a symbol, or none if the file has no such symbol."""
    file = code.readable(project, path) if name else None
    if file:
        from okf.anchors import outlines, symbols
        from okf.anchors.outline import Unreadable

        with suppress(Unreadable):
            known = outlines.of_file(file).symbols
            return [(first, last) for found in symbols.lookup(known, name) for first, last in known[found].spans]
    return []


def of_tool(project: Path, folder: Path, name: str, given: Any, result: Any, *, has_failed: bool | None) -> AgentEvent:
    """Describe a call of the tool `name`, from its arguments (`given`) and its result.

    `has_failed` is None where the client does not say. The output then decides.
    """
    arguments = meta.mapping(given)
    command = " ".join(meta.texts(arguments.get("command") or arguments.get("cmd") or arguments.get("patchText")))
    if not command and tool_calls.patched_paths(meta.text(arguments.get("input"))):
        command = arguments["input"]
    command = (given if isinstance(given, str) else command)[: 2 * _MOST_WORDS_READ]
    if _OWN_TOOL.search(name) or _OWN_COMMAND.fullmatch(command.strip()):  # Their replies show the memories already.
        return AgentEvent(own_call=_own_call(arguments, command, result))
    patched = tool_calls.patched_paths(command)
    # An editing tool's `command` is no shell's, but an action on its `path`, such as `insert` or `view`.
    is_editing_tool = tool_calls.changes_files(name) and "path" in arguments
    if patched or not command or is_editing_tool:
        parts = [arguments, *meta.mappings(arguments.get("replacements"))]
        named = patched or [path for part in parts for key in _PATH_KEYS for path in meta.texts(part.get(key))]
        files = _existing_files(project, [folder], named)
        edited = _project_paths(project, [folder], named) if patched or tool_calls.changes_files(name, command) else ()
        lines = {path: _lines_in_hand(project, path, arguments, command) for path in files}
        error = "\n".join(_strings(result))[-_ERROR_END:] if has_failed else ""
        return AgentEvent(files=files, edited=edited, output=error, lines=lines, loads_rules=name == "Read")

    folder = tool_calls.working_folder(folder, arguments)
    folders = [folder, *(folder / place.strip() for place in _CD.findall(command)[:3])]
    words = [*_WORD.findall(command), *map("".join, _QUOTED.findall(command))]
    for pattern in [word for word in words if "*" in word and word.count("*") < 3 and word[0] != "/"][:3]:
        words += islice(glob.iglob(pattern, root_dir=folders[-1]), _MOST_WORDS // 10)
    files = _existing_files(project, folders, words)
    output = "\n".join(_strings(result))
    if len(output) > 2 * _OUTPUT_END:
        output = f"{output[:_OUTPUT_END]}\n{output[-_OUTPUT_END:]}"
    if has_failed is None:
        exit_codes = _EXIT_CODE.findall(output)
        has_failed = exit_codes[-1] != "0" if exit_codes else bool(_LOOKS_FAILED.search(output))
    return AgentEvent(
        text=_EXIT_CODE.sub("", output[-_ERROR_END:]) if has_failed else "",
        files=files,
        edited=_project_paths(project, folders, words) if _EDITING_COMMAND.search(command) else (),
        lines={path: _printed_lines(command, path) for path in files},
        output=f"{command}\n{output}",
        command=command,
        has_failed=has_failed,
        own_call=_own_call({}, command, output) if _RUNS_OKF.search(command) else None,
    )


def _own_call(arguments: Mapping[str, Any], command: str, result: Any) -> OwnCall:
    """Collect the possible keys from the arguments and the reply of a call of okf."""
    namespace = meta.text(arguments.get("namespace"))
    given = [key for name in ("key", "target", "sources", "supersedes") for key in meta.texts(arguments.get(name))]
    asked = [f"{namespace}:{key}" if namespace and ":" not in key else key for key in given]
    asked += _COMMAND_KEY.findall(command)
    reply = "\n".join(_strings(result))[:_MOST_WORDS_READ]
    listed = [f"{place}:{key}" if place else key for key, place in _LISTED_KEY.findall(reply)]
    return OwnCall(_distinct(asked), _distinct(listed), "\n".join([command, *_strings(arguments), reply]))


def _lines_in_hand(project: Path, path: str, arguments: Mapping[str, Any], patch: str) -> list[Span]:
    """Return the lines that a tool read, or where the new text of its edits now stands. A whole file has none."""
    first = arguments.get("offset", arguments.get("start_line", arguments.get("startLine")))
    last = arguments.get("end_line", arguments.get("endLine"))
    limit = arguments.get("limit")
    view_range = meta.listed(arguments.get("view_range"))
    if len(view_range) == 2:  # An end of -1 is the end of the file.
        first, last = view_range[0], sys.maxsize if view_range[1] == -1 else view_range[1]
    if any(isinstance(number, int) for number in (first, last, limit)):
        first = first if isinstance(first, int) else 1
        return [(first, last if isinstance(last, int) else first + (limit if isinstance(limit, int) else 2_000))]
    edits = [arguments, *meta.mappings(arguments.get("edits") or arguments.get("replacements"))]
    new_texts = [tool_calls.new_text(edit) or "" for edit in edits]
    for hunk in _HUNK.findall(patch):
        new_texts.append("\n".join(line[1:] for line in hunk.splitlines() if not line.startswith("-")))
    file = code.find(project, path) if any(new_texts) else None
    text = (code.text(file) or "") if file else ""
    spans = []
    for new in filter(None, map(str.strip, new_texts[:_MOST_EDITS])):
        if new in text:
            start = text.count("\n", 0, text.index(new)) + 1
            spans.append((start, start + new.count("\n")))
    return spans


def _printed_lines(command: str, path: str) -> list[Span]:
    """Return the ranges of a file that `sed -n` or `head` prints in a command line."""
    name = path.rpartition("/")[2]
    simple_commands = [part for part in re.split(r"&&|\|\||\n|;(?!\d)", command) if name in part]
    ranges = [span for part in simple_commands if "sed " in part for span in _SED_RANGE.findall(part)]
    ranges += [("1", count) for part in simple_commands for count in _HEAD_COUNT.findall(part)]
    return [(int(first), int(last)) for first, last in ranges]


def _existing_files(project: Path, folders: list[Path], names: Iterable[str]) -> tuple[str, ...]:
    """Return the project paths of those names that are files, in the form that anchors have."""
    existing = (name for name in _distinct(names) if any(os.path.isfile(folder / name) for folder in folders))
    paths = _project_paths(project, folders, existing, in_any_checkout=True)
    return tuple(path for path in paths if os.path.isfile(project / path))


def _project_paths(
    project: Path, folders: list[Path], names: Iterable[str], *, in_any_checkout: bool = False
) -> tuple[str, ...]:
    """Resolve names against each folder, and keep the paths inside the project. An edit may have deleted them."""
    found = []
    for name in _distinct(names):
        for folder in folders:
            with suppress(InvalidInput, OSError, ValueError):
                # A subagent may work in another worktree, whose files are the same ones to a memory.
                root = git.same_project_in((folder / name).parent, project) if in_any_checkout else None
                found.append(code.relative(root or project, folder / name))
    return tuple(dict.fromkeys(found))


def _distinct(names: Iterable[str]) -> list[str]:
    """Return the first `_MOST_WORDS` distinct names."""
    return list(dict.fromkeys(names))[:_MOST_WORDS]


def _strings(value: Any) -> list[str]:
    """Collect all strings in a tool's result, however they are nested."""
    if isinstance(value, Mapping):  # Gemini CLI has its output twice, once for the model.
        value = value.get("llmContent") or list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


# The same events, read from a transcript

Step = tuple[str, AgentEvent | None]  # a description and the event, which is None for a start or a compaction


class StepReader:
    """Reads the prompts and tool calls of a transcript as the events that hooks would have seen."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._recorded_root = ""  # The conversation may have been in another checkout.
        self._calls: dict[str, tuple[str, Any]] = {}  # that await their results, by id
        self._seen: set[str] = set()  # Gemini CLI writes a record again as it grows.

    def steps(self, records: Iterable[Any]) -> Iterator[Step]:
        """Yield a step for each prompt, finished tool call and compaction in the records."""
        for record in map(meta.mapping, records):
            inner = meta.mapping(record.get("message") or record.get("payload"))
            self._recorded_root = self._recorded_root or transcripts.folder_of(record)
            if record.get("isSidechain"):
                continue
            if record.get("isCompactSummary") or record.get("type") == "compacted":
                yield "compaction", None
            for message in transcripts.last_messages([record]):
                if message.role == "user" and not message.is_reply_to_tool and self._is_new(message.id):
                    yield f"prompt: {message.text}", of_prompt(self._project, self._project, message.text)
            for part in [inner, *meta.mappings(inner.get("content"))]:
                yield from self._tool_steps(part)
            yield from self._execution_steps(record)
            for one in meta.mappings(record.get("toolCalls")):
                if "result" in one and self._is_new(meta.text(one.get("id"))):
                    yield self._step(meta.text(one.get("name")), one.get("args"), one["result"], None)

    def _is_new(self, id: str) -> bool:
        """Tell whether an id comes for the first time, and remember it."""
        is_new = not id or id not in self._seen
        self._seen.add(id)
        return is_new

    def _tool_steps(self, part: dict[str, Any]) -> Iterator[Step]:
        """Remember a tool call, or yield the step that a tool's result completes."""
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

    def _execution_steps(self, record: dict[str, Any]) -> Iterator[Step]:
        """Do as `_tool_steps` does, for the records in which Copilot starts and completes a call."""
        data = meta.mapping(record.get("data"))
        id = meta.text(data.get("toolCallId"))
        if record.get("type") == "tool.execution_start":
            self._calls[id] = meta.text(data.get("toolName")), data.get("arguments")
        elif record.get("type") == "tool.execution_complete" and id in self._calls:
            result = meta.mapping(data.get("result")).get("content") or data.get("error")
            yield self._step(*self._calls.pop(id), result, None)

    def _step(self, name: str, given: Any, result: Any, has_failed: bool | None) -> Step:
        """Describe a finished tool call, with its paths moved from the recorded checkout to this one."""
        if self._recorded_root and isinstance(given, dict):
            root = f"{self._recorded_root}/"
            given = {key: value.replace(root, "") if isinstance(value, str) else value for key, value in given.items()}
        event = of_tool(self._project, self._project, name, given, result, has_failed=has_failed)
        command = event.output.partition("\n")[0]
        return f"{name}: {command or ' '.join(event.files)}".removesuffix(": "), event

"""Anchors and checks as a caller gives them: tried against the project's files, and made into frontmatter."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from okf import call
from okf.errors import InvalidInput
from okf.format import anchors, symbols
from okf.format.anchors import Anchor
from okf.format.document import Document
from okf.format.symbols.base import Unreadable
from okf.format.symbols.grammars import GRAMMARS
from okf.store import anchors as states
from okf.store import checks, code, outlines

_MOST_OFFERED = 5
# In backticks, called, dotted, or spelt as no plain word is.
_CODE_WORD = re.compile(r"`([\w.:]+)|([\w.]+)\(|\b(\w+\.\w[\w.]*\w|\w+_\w*|_\w+|\w+[A-Z]\w*)\b|(?<=[a-z,] )([A-Z]\w+)")


def anchor(project: Path, given: str | os.PathLike[str]) -> Anchor:
    if not isinstance(given, str | os.PathLike):
        raise InvalidInput("`about` is a list of files, each with #symbol or :first-last if wanted, folders and globs.")
    text = os.fspath(given)
    wanted = Anchor(text) if code.find(project, text) else anchors.parse(text)  # A file's own name may have a #.
    path = code.relative(project, wanted.path)
    file = code.find(project, path)
    if not file:
        return _area(project, wanted._replace(path=path))
    if code.is_ignored(project, file.full):
        call.warn(f"Git ignores {path}, so okf never reads it. The memory applies there, and no change will mark it.")
        return Anchor(path)
    if wanted.symbol:
        if symbols.family(path) not in GRAMMARS or find_spec("ast_grep_py"):
            return _symbol(path, file, wanted.symbol)
        call.warn(f"It is about all of {path}, since okf has no parser here. The `symbols` extra builds one.")
    if wanted.lines:
        return _lines(path, file, wanted.lines)
    return Anchor(path, hash=code.fingerprint(project, path) or "")


def _area(project: Path, wanted: Anchor) -> Anchor:
    area = Anchor(f"{wanted.path}/" if os.path.isdir(project / wanted.path) else wanted.path)
    if wanted.symbol or wanted.lines or area.kind != "area":
        raise InvalidInput(f"{wanted.path!r} is not a readable file of the project. Give a path from {project}.")
    if states.state(project, area).is_drifted:
        raise InvalidInput(f"No file of the project matches {area.path!r}. Give a folder or a glob from {project}.")
    return area


def _symbol(path: str, file: code.File, name: str) -> Anchor:
    try:
        known = outlines.of_file(file).symbols
    except Unreadable as error:
        raise InvalidInput(
            f"Cannot find {name!r:.80} in {path}: {error}. Name its lines, as in {path}:10-20."
        ) from None
    names = symbols.lookup(known, name)
    if len(names) > 1:
        raise InvalidInput(f"{name!r} is ambiguous in {path}. Use one of {', '.join(names[:10])}.")
    if not names:
        near = symbols.near(known, name)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"It has {', '.join(list(known)[:10]) or 'none'}."
        if checks.first_line(file, name):  # such as a declaration that macros hide from the parser
            hint += f" Or name lines, as in {path}:{checks.first_line(file, name)}."
        raise InvalidInput(f"{path} has no symbol {name!r:.80}. {hint}")
    return Anchor(path, names[0], hash=known[names[0]].syntax)


def _lines(path: str, file: code.File, span: tuple[int, int]) -> Anchor:
    lines = (code.text(file) or "").removesuffix("\n").split("\n")
    first, last = span
    if not 1 <= first <= last <= len(lines):
        raise InvalidInput(f"{path} has no lines {first}-{last}. Give a range within 1-{len(lines)}.")
    if last - first >= states.MAX_LINES:
        raise InvalidInput(f"A range is at most {states.MAX_LINES} lines. Name a symbol, or the whole file.")
    if not "".join(lines[first - 1 : last]).strip():
        raise InvalidInput(f"The lines {first}-{last} of {path} are blank. Name some that have text.")
    found = Anchor(path, lines=span, hash=states.hash_of_lines(lines[first - 1 : last]))
    twin = next((other for other in states.occurrences("\n".join(lines), found) if other != span), None)
    if twin:
        raise InvalidInput(
            f"The lines {first}-{last} of {path} have the same text as {twin[0]}-{twin[1]}, so a change to them could "
            "go unseen. Give a longer range, or a symbol."
        )
    return found


def offer(project: Path, given: list[Anchor], text: str) -> str | None:
    """A word on the symbols that a memory about a whole file names."""
    files = [one.path for one in given if one.kind == "file" and symbols.family(one.path) not in (None, "markdown")]
    words = dict.fromkeys("".join(match).strip(".:") for match in _CODE_WORD.findall(text[:5_000])) if files else {}
    offered = []
    for path in files if words else ():
        file = code.readable(project, path)
        with suppress(Unreadable):
            known = outlines.of_file(file).symbols if file else {}
            found = (symbols.lookup(known, word) for word in words)
            offered += [f"{path}#{names[0]}" for names in found if len(names) == 1]
    if not offered:
        return None
    listed = ", ".join(list(dict.fromkeys(offered))[:_MOST_OFFERED])
    return f"Any change to the file will mark it. To be marked only when what it names changes, make it about {listed}."


def cleared(project: Path, before: Document, after: Document) -> str | None:
    """A word on drift that ends only because an anchor was named again, and so took the code as it now is."""
    if before.body != after.body:
        return None
    renewed = {str(one) for one in set(anchors.of(after.fields)) - set(anchors.of(before.fields))}
    causes = [state.cause for state in states.drifted(project, before.fields) if str(state.anchor) in renewed]
    if not causes:
        return None
    return f"Naming its anchor again cleared its drift ({causes[0]}). Correct the text if it is no longer true."


def check(project: Path, given: object) -> dict[str, Any]:
    """A check that fails already is refused."""
    found = list(checks.from_entry(given)) if isinstance(given, Mapping) else []
    if not isinstance(given, Mapping) or len(found) != 1 or len(given) != 2:
        raise InvalidInput('A check is {"path": ..., "contains": TEXT} or {"path": ..., "lacks": TEXT}.')
    path = code.relative(project, found[0].path)
    wanted = found[0]._replace(path=f"{path}/" if os.path.isdir(project / path) else path)
    if checks.names_ignored_file(project, wanted):
        raise InvalidInput(f"Git ignores {path}, so okf never reads it. Check a file that is committed.")
    if not checks.matching(project, wanted.path):
        if wanted.is_wanted:
            raise InvalidInput(f"No file of the project matches {path!r}. Give a path or a glob from {project}.")
        call.warn(f"No file matches {path!r} yet, so its check cannot fail.")
    failure = checks.failure(project, wanted)
    if failure:
        raise InvalidInput(f"The check fails already: {failure.cause}. Mend the code, or the check.")
    return wanted.entry()

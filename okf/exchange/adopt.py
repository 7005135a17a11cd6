"""Keep the list of the project's documents that okf reads in place, for `okf adopt`."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from okf import call
from okf.anchors import code
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound
from okf.format import anchors, project_documents, rule_files
from okf.format.project_documents import JOURNAL_FILE, JOURNAL_FOLDER, LESSON_FOLDER, SUFFIXES
from okf.format.text import decode, nfc
from okf.reports import Adoption
from okf.search import documents
from okf.store import files
from okf.store.keys import ADOPTED
from okf.store.store import Store
from okf.types import Results

_HEADER = "# Documents that okf reads where they are. A file, folder or glob on each line; ! takes one out.\n"
_MANUALS = re.compile(
    r"(?i)(?:[^/]+/){0,2}?(?:docs?|documentation|adrs?|decisions|decision-records|rfcs|runbooks?|playbooks?)/"
)
_FOLDERS = (_MANUALS, rule_files.FOLDER, LESSON_FOLDER, JOURNAL_FOLDER)  # The first that matches a path counts.
_FILES = re.compile(
    r"(?i)(?:\.github/)?(?:readme|contributing|architecture|design|development|developing|hacking|runbook|testing"
    r"|releasing|security|style(?:guide)?|conventions|troubleshooting|faq)\.\w+"
)
_NOT_OWN = re.compile(r"(?i)(?:^|/)(?:node_modules|vendor|third[-_]party|tests?|fixtures|examples?|site-packages)/")
# They tell of the past, or say nothing of the work.
_NO_KNOWLEDGE = re.compile(
    r"(?i)(?:^|/)(?:(?:change(?:s|log)|history|news|release[-_]notes|licen[cs]e|authors)\.\w+"
    r"|(?:requirements[\w-]*|robots)\.txt)$"
)


def discover(store: Store) -> list[str]:
    """Return the globs of the usual places of lessons, rule files and manuals, where the project has any."""
    found: dict[str, None] = {}
    left_out = []
    for path in code.listing(store.project):
        if not path.lower().endswith(SUFFIXES):
            continue
        folder = next((match[0] for pattern in _FOLDERS if (match := pattern.match(path))), None)
        is_known_file = any(pattern.fullmatch(path) for pattern in (_FILES, rule_files.FILE, JOURNAL_FILE))
        if _NOT_OWN.search(folder or path):
            continue
        if folder and _NO_KNOWLEDGE.search(path) and not LESSON_FOLDER.match(path):
            left_out.append((folder, path))
        elif folder and folder not in found and _is_document(store, path):
            found[nfc(folder)] = None
        elif not folder and is_known_file and _is_document(store, path) and _has_text(store, path):
            found[nfc(path)] = None
    globs = sorted(found, key=lambda glob: glob.count("/"))[: documents.MAX_GLOBS * 3 // 4]
    if len(globs) < len(found):
        call.warn(f"Only the {len(globs)} topmost of {len(found)} places are adopted. Name the rest with a glob.")
    exclusions = [f"!{nfc(path)}" for folder, path in left_out if folder in globs]
    return [*sorted(globs), *exclusions[: documents.MAX_GLOBS // 8]]


def _is_document(store: Store, path: str) -> bool:
    """Tell whether a path is a file, other than a rule file that okf exported."""
    with suppress(OSError):
        is_own_name = os.path.basename(path).startswith("okf-")
        return bool(files.stat_inside(store.project, path)) and (not is_own_name or _has_text(store, path))
    return False


def _has_text(store: Store, path: str) -> bool:
    """Tell whether a file has any text besides what okf wrote there."""
    with suppress(OSError):
        return bool(project_documents.read(path, files.read(store.project / path)[0]).sections)
    return False


def add(context: Context, given: Sequence[object], *, dry_run: bool) -> Results[Adoption]:
    """Add globs to the list, or without any the usual places that it does not cover yet."""
    store = context.store
    before = documents.globs(store)
    wanted = [_checked(store, glob) for glob in given]
    for glob in wanted:
        if not _files(store, [glob.removeprefix("!")]):
            raise InvalidInput(
                f"{glob!r:.80} matches no document. okf reads .md, .rst, .adoc and .txt, and nothing that git ignores."
            )
    if given:
        after = [line for line in before if line.removeprefix("!") not in wanted or line in wanted]
    else:
        after = list(before)
        # What is covered already, or was taken out, stays as it is.
        listed = [line.removeprefix("!") for line in before]
        wanted = [glob for glob in discover(store) if not any(anchors.covers(one, glob.lstrip("!")) for one in listed)]
    after += [glob for glob in dict.fromkeys(wanted) if glob not in after]
    return _save(context, before, after, dry_run=dry_run)


def remove(context: Context, given: Sequence[object], *, dry_run: bool) -> Results[Adoption]:
    """Take globs off the list, or without any empty it. What a wider glob still covers gets a `!` line."""
    store = context.store
    before = documents.globs(store)
    after = list(before) if given else []
    for glob in given:
        name = glob if glob in before else _checked(store, glob)
        was_listed = name in after
        after = [line for line in after if line != name]
        if set(_files(store, [str(name)])) & set(_files(store, after)):
            after = [*(line for line in after if line != f"!{name}"), f"!{name}"]
        elif not was_listed:
            raise NotFound(f"{name!r:.80} is not adopted. `okf adopt --dry-run` lists what is.")
    if all(line.startswith("!") for line in after):
        after = []
    return _save(context, before, after, dry_run=dry_run)


def _checked(store: Store, glob: object) -> str:
    """Turn a file, folder or glob as given into a line of the list. Refuse one outside the project."""
    if not isinstance(glob, str | os.PathLike) or not os.fspath(glob).strip() or not os.fspath(glob).isprintable():
        raise InvalidInput("Give each file, folder or glob as one line of text, such as docs/ or 'notes/*.md'.")
    text = os.fspath(glob).strip().replace("\\", "/")
    if not anchors.is_glob(text) and not text.startswith(("!", "~")):
        text = code.relative(store.project, text)
        text = f"{text}/" if os.path.isdir(store.project / text) else text
    if documents.leaves_project(text):
        raise InvalidInput(f"{text!r:.80} is outside the project. Give a path from the project's root.")
    return "**" if text == "./" else nfc(text).removeprefix("./")


def _files(store: Store, globs: list[str]) -> list[str]:
    """List the documents that some globs adopt."""
    return [path for path in documents.matching(globs, code.listing(store.project)) if _is_document(store, path)]


def _save(context: Context, before: list[str], after: list[str], *, dry_run: bool) -> Results[Adoption]:
    """Write the list and index its documents, unless this is a dry run. Report what became of each glob."""
    if len(after) > documents.MAX_GLOBS:
        raise InvalidInput(f"At most {documents.MAX_GLOBS} globs are adopted. Name their folder, or quote the glob.")
    store = context.store
    if not dry_run and after != before:
        apply(context, _rewriting(before, after))
    if not dry_run and after:
        for warning in context.search.documents().warnings():
            call.warn(warning)
        for search in context.search.of_documents():
            with search.snapshot(vectors="all" if search.is_semantic() else None) as snapshot:
                for warning in snapshot.warnings:
                    call.warn(warning)
    taken = _files(store, after)
    listed = []
    for glob in dict.fromkeys([*before, *after]):
        action = "removed" if glob not in after else "unchanged" if glob in before else "added"
        is_in_force = glob in after and not glob.startswith("!")
        paths = documents.matching([glob], taken) if is_in_force else _files(store, [glob.removeprefix("!")])
        listed.append(Adoption(glob, action, paths))
    return Results(listed)


def _rewriting(before: list[str], after: list[str]) -> Callable[[Change], None]:
    """Return a plan that changes the list from `before` to `after`, and keeps its comments."""

    def plan(change: Change) -> None:
        old = decode(change.files.read(ADOPTED) or _HEADER.encode()).text
        # Order decides between a glob and a `!` line, so from the first line that has moved, all are written anew.
        kept = [glob for glob in before if glob in after]
        in_place = takewhile(lambda pair: pair[0] == pair[1], zip(kept, after, strict=False))
        gone = set(before) - {glob for glob, _ in in_place}
        lines = [line for line in old.splitlines() if documents.as_glob(line) not in gone]
        lines += [glob for glob in after if glob not in map(documents.as_glob, lines)]
        newline = "\r\n" if "\r\n" in old else "\n"
        change.files.write(ADOPTED, "".join(line + newline for line in lines).encode() if after else None)

    return plan

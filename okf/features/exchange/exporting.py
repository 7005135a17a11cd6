"""Write the vault out: a namespace as a bundle, everything as JSON Lines, or its listings in place."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.errors import Conflict, InvalidInput, NotFound
from okf.features.exchange import jsonl, listings
from okf.format import links, media, ownership, validation
from okf.format.document import Document, differs
from okf.format.meta import Fields
from okf.reports import Exported
from okf.store import files, private
from okf.store.files import Scan, scan
from okf.store.keys import ADOPTED, check_namespace, is_memory
from okf.store.store import Store
from okf.types import Results


def _scan(store: Store, namespace: str | None) -> Scan:
    store.settle()
    return scan(store.folder, namespace or "", everything=True)


def _left_out(found: Scan) -> list[str]:
    warnings = [f"{path!r} was left out: {why}" for path, why in found.skipped.items()]
    warnings += [
        f"{path!r} was left out: it is in no namespace"
        for path in sorted(found.files)
        if "/" not in path and path != ADOPTED
    ]
    return warnings


def _contents(store: Store, found: Scan) -> Iterator[tuple[str, bytes]]:
    for path in sorted(found.files):
        data = store.read_exact(path) if "/" in path else None
        if data is not None:
            yield path, data


def as_lines(store: Store, namespace: str | None, warnings: list[str]) -> Iterator[str]:
    """For `vault.exchange.lines`. A bad namespace is refused at once; the vault is read as the lines are."""
    namespace = namespace and check_namespace(namespace)

    def lines() -> Iterator[str]:
        found = _scan(store, namespace)
        warnings.extend(_left_out(found))
        for path, data in _contents(store, found):
            yield jsonl.dump(path, data)

    return lines()


def export(store: Store, target: Path, namespace: str | None) -> Exported:
    """The suffix decides: `.jsonl`, `.zip`, or else a folder. Nothing that exists is overwritten."""
    if target.is_relative_to(store.folder):
        raise InvalidInput(f"{target} is inside the vault. Export to another place.")
    if target.suffix in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".json"):
        raise InvalidInput(f"Cannot export as {target.suffix}. Name a folder, a .zip or a .jsonl file.")
    with files.explained("write", target):
        is_empty_folder = target.is_dir() and not os.listdir(target)
        if os.path.lexists(target) and not is_empty_folder:
            raise Conflict(f"{target} exists already. Name a new file, or an empty folder.")
        if target.suffix == ".jsonl":
            return _export_lines(store, target, namespace and check_namespace(namespace))
        return _export_bundle(store, target, check_namespace(namespace))


def _export_lines(store: Store, target: Path, namespace: str | None) -> Exported:
    found = _scan(store, namespace)
    lines = {path: jsonl.dump(path, data) for path, data in _contents(store, found)}
    files.write(target, "".join(lines.values()).encode())
    return Exported(target, sum(map(is_memory, lines)), _left_out(found))


def _export_bundle(store: Store, target: Path, namespace: str) -> Exported:
    found = _scan(store, namespace)
    originals = dict(_contents(store, found))
    hidden = private.among(originals)  # A bundle is for other people, unlike a backup.
    places = hidden | set(map(media.folder, hidden))
    shared = {path: data for path, data in originals.items() if places.isdisjoint([path, path.rpartition("/")[0]])}
    contents, warnings = _conforming(store, namespace, shared)
    if hidden:
        warnings.append(f"Memories about a person were left out ({len(hidden)}). A .jsonl backup has them.")
    bundle = {path.partition("/")[2]: data for path, data in sorted(contents.items())}
    if target.suffix == ".zip":
        _write_zip(target, bundle)
    else:
        _write_folder(target, bundle)
    return Exported(target, sum(map(is_memory, contents)), _left_out(found) + warnings)


def _conforming(store: Store, namespace: str, originals: dict[str, bytes]) -> tuple[dict[str, bytes], list[str]]:
    """The files as OKF wants them, with listings that are up to date; and a warning for each that is left out."""
    contents = {}
    notes: dict[str, Fields] = {}
    indexes = {}
    warnings = []
    for path, data in originals.items():
        if not path.endswith(".md"):
            contents[path] = data
            continue
        document = Document.parse(data)
        if document.damage:
            warnings.append(f"{path} was left out, as it does not conform: {document.damage.message}")
        elif is_memory(path):
            typed = document.typed()
            contents[path] = typed.text.encode()
            notes[path] = typed.fields
            warnings += _links_that_leave(path, typed)
        elif not validation.is_listing(path, document):
            warnings.append(f"{path} was left out, as it does not conform: its name is reserved")
        elif document.conflict and path.endswith("/index.md"):
            warnings.append(f"{path} was made anew, as it has a conflict")
        else:
            contents[path] = document.text.encode()
            if path.endswith("/index.md"):
                indexes[path] = Document.parse(contents[path])  # as UTF-8, with no byte order mark
    if not notes:
        raise NotFound(f"The namespace {namespace!r} has no memory to export. `okf status` lists the namespaces.")
    for path, listing in listings.Indexes(store, namespace, notes).updated(indexes).items():
        if listing is None:
            del contents[path]
        else:
            contents[path] = listing
    contents.setdefault(f"{namespace}/log.md", listings.log(namespace, notes))  # One kept by hand says more.
    return contents, warnings


def _links_that_leave(path: str, document: Document) -> list[str]:
    namespace = path.partition("/")[0]
    stated = (link for link in links.stated_links(document.fields, document.body) if link.kind != "wiki")
    targets = dict.fromkeys(filter(None, (links.resolve(path, link.target) for link in stated)))
    outside = [target for target in targets if not target.startswith(f"{namespace}/")]
    return [f"{path} links to {', '.join(outside[:3])} in another namespace, which the bundle lacks"] if outside else []


def _write_zip(target: Path, bundle: dict[str, bytes]) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in bundle.items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    files.write(target, buffer.getvalue())


def _write_folder(target: Path, bundle: dict[str, bytes]) -> None:
    draft = target.with_name(f".{target.name}-{os.getpid()}.tmp")
    try:
        for path, data in bundle.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(data)
        if target.is_dir():
            target.rmdir()
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def toc(context: Context, namespace: str | None, *, check: bool) -> Results[str]:
    """Bring every `index.md` up to date, and return those that were not."""
    store = context.store
    found = store.scan(check_namespace(namespace) if namespace else "")
    paths = [path for path in found.files if "/" in path]
    by_namespace: dict[str, dict[str, Fields]] = {path.partition("/")[0]: {} for path in paths}
    for path in filter(is_memory, paths):
        fields = Document.parse(store.read_exact(path) or b"").fields
        if not ownership.is_private(path, fields):  # A listing is committed.
            by_namespace[path.partition("/")[0]][path] = fields

    def plan(change: Change) -> list[str]:
        wanted: dict[str, bytes | None] = {}
        for name, notes in by_namespace.items():
            indexes = (path for path in paths if path.startswith(f"{name}/") and path.endswith("/index.md"))
            present = {path: Document.parse(change.files.read(path) or b"") for path in indexes}
            reasons = {path: listings.why_left_alone(index) for path, index in present.items()}
            change.notices += [f"{path} was left alone, since {why}." for path, why in reasons.items() if why]
            wanted |= listings.Indexes(store, name, notes).updated(present)
        outdated = [path for path, data in sorted(wanted.items()) if differs(change.files.read(path), data)]
        for path in () if check else outdated:
            change.files.write(path, wanted[path])
        return outdated

    _, outdated = apply(context, plan)
    return Results(outdated)

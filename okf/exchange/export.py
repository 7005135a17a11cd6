"""Export a namespace as an OKF bundle, or the whole vault as JSON Lines."""

import io
import os
import posixpath
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from okf.errors import Conflict, InvalidInput, NotFound
from okf.exchange import jsonl, listings
from okf.format import links, media, validation
from okf.format.document import Document
from okf.format.meta import Fields
from okf.reports import Exported
from okf.store import files, private
from okf.store.files import Scan, scan
from okf.store.keys import ADOPTED, check_namespace, is_memory
from okf.store.store import Store


def as_lines(store: Store, namespace: str | None, warnings: list[str]) -> Iterator[str]:
    """Return the lines of an export, which read the vault as they are taken. A bad namespace is refused at once."""
    namespace = namespace and check_namespace(namespace)

    def lines() -> Iterator[str]:
        found = _scan_all_files(store, namespace)
        warnings.extend(_left_out_warnings(found))
        for path, data in _read_files(store, found):
            yield jsonl.dump(path, data)

    return lines()


def export(store: Store, target: Path, namespace: str | None) -> Exported:
    """Export to a `.jsonl` file, a `.zip` or else a folder. Nothing that exists is overwritten."""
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
    found = _scan_all_files(store, namespace)
    lines = {path: jsonl.dump(path, data) for path, data in _read_files(store, found)}
    files.write(target, "".join(lines.values()).encode())
    return Exported(target, sum(map(is_memory, lines)), _left_out_warnings(found))


def _export_bundle(store: Store, target: Path, namespace: str) -> Exported:
    """Write a namespace to a zip or a folder, without the memories about a person."""
    found = _scan_all_files(store, namespace)
    originals = dict(_read_files(store, found))
    personal = private.among(originals)  # A bundle is for other people, unlike a backup.
    excluded = personal | set(map(media.folder, personal))  # with the folders of their attachments
    shared = {path: data for path, data in originals.items() if excluded.isdisjoint([path, posixpath.dirname(path)])}
    contents, warnings = _conforming_files(store, namespace, shared)
    if personal:
        warnings.append(f"Memories about a person were left out ({len(personal)}). A .jsonl backup has them.")
    bundle = {path.partition("/")[2]: data for path, data in sorted(contents.items())}
    if target.suffix == ".zip":
        _write_zip(target, bundle)
    else:
        _write_folder(target, bundle)
    return Exported(target, sum(map(is_memory, contents)), _left_out_warnings(found) + warnings)


def _scan_all_files(store: Store, namespace: str | None) -> Scan:
    """List the files of a namespace or of the vault, attachments too, after finishing any interrupted write."""
    store.settle()
    return scan(store.folder, namespace or "", everything=True)


def _left_out_warnings(found: Scan) -> list[str]:
    """Return a warning for each file that the scan skipped, or that is in no namespace."""
    warnings = [f"{path!r} was left out: {why}" for path, why in found.skipped.items()]
    warnings += [
        f"{path!r} was left out: it is in no namespace"
        for path in sorted(found.files)
        if "/" not in path and path != ADOPTED
    ]
    return warnings


def _read_files(store: Store, found: Scan) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the bytes of each scanned file that is in a namespace."""
    for path in sorted(found.files):
        data = store.read_exact(path) if "/" in path else None
        if data is not None:
            yield path, data


def _conforming_files(store: Store, namespace: str, originals: dict[str, bytes]) -> tuple[dict[str, bytes], list[str]]:
    """Return the files as OKF requires them, with current listings, and a warning for each that does not conform."""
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
            warnings += _outside_link_warnings(path, typed)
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
    # A log that people keep by hand says more than a generated one.
    contents.setdefault(f"{namespace}/log.md", listings.log_file(namespace, notes))
    return contents, warnings


def _outside_link_warnings(path: str, document: Document) -> list[str]:
    """Return a warning if a memory links to another namespace, since a bundle holds only one."""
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
    """Write the files to a temporary folder and rename that, so that a failure leaves no partial bundle."""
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

"""Check a vault, or any OKF bundle, against the format."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from okf.errors import InvalidInput, OkfError, printable
from okf.format import checks, media
from okf.format import fields as read
from okf.format.document import Document, Problem
from okf.places import VAULT_FOLDER
from okf.store import files
from okf.store.keys import STRAY, Ref, fold, is_inside, is_memory, is_stray
from okf.store.scan import Scan, scan
from okf.store.store import Store, Transaction


@dataclass(frozen=True)
class Finding:
    """`severity` is `error`, `warning` or `fixed`."""

    path: Path
    line: int
    severity: str
    message: str


@dataclass(frozen=True)
class Report:
    checked: int
    errors: int
    warnings: int
    findings: list[Finding]


def validate(store: Store, folder: Path | None, *, fix: bool) -> Report:
    """`folder` may be a project, a vault, a part of one, or a bundle."""
    folder = Path(os.path.realpath(folder or store.folder)) if folder or store.project.is_dir() else store.project
    if folder != store.folder and not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder. Name a project, a vault or an OKF bundle.")
    if fix:
        store.refuse_if_read_only()
    if (folder / VAULT_FOLDER).is_dir():
        store = Store(folder, store.clock)
        folder = store.folder
    elif vault := next((above for above in (folder, *folder.parents) if above.name == VAULT_FOLDER), None):
        store = Store(vault.parent, store.clock)
    if folder.is_relative_to(store.folder):
        store.settle()
        under = "" if folder == store.folder else folder.relative_to(store.folder).as_posix()
        found = scan(store.folder, under, everything=True)
        return _check(store, store.folder, found, _fix_in(store) if fix else None)
    if fix and (folder / ".git").exists() and not (folder / "index.md").exists():
        raise InvalidInput(f"{folder} has no vault, and may not be a bundle. To fix it as one, add an index.md.")
    inner = scan(folder)
    found = Scan(
        {f"{folder.name}/{path}": signature for path, signature in inner.files.items()},
        {f"{folder.name}/{path}": reason for path, reason in inner.skipped.items()},
    )
    return _check(store, folder.parent, found, _fix_under(folder.parent) if fix else None)


def _with_type(data: bytes) -> bytes:
    document = Document.parse(data)
    return data if (typed := document.typed()) is document else typed.to_bytes()


def _fix_in(store: Store) -> Callable[[str], None]:
    def plan(path: str, transaction: Transaction) -> None:
        if (data := transaction.read(path)) is not None:
            transaction.write(path, _with_type(data))

    return lambda path: store.change(lambda transaction: plan(path, transaction))


def _fix_under(top: Path) -> Callable[[str], None]:
    return lambda path: files.write(top / path, _with_type(files.read(top / path)[0]))


def _check(store: Store, top: Path, found: Scan, fix: Callable[[str], None] | None) -> Report:
    findings = [Finding(top / printable(path), 1, "warning", f"skipped: {why}") for path, why in found.skipped.items()]

    def exists(path: str) -> bool:
        try:
            if path.startswith("../"):  # from the project's root
                return is_inside(path[3:]) and files.stat_inside(store.project, path[3:]) is not None
            return path in found.files or files.stat_inside(top, path) is not None
        except (OSError, ValueError):
            return False

    spellings: dict[str, str] = {}
    for path in sorted(found.files):
        problems = list(_name_problems(path, spellings)) if path.endswith(".md") else []
        try:
            data = files.read(top / path)[0]
            if fix and is_memory(path) and _with_type(data) != data:
                fix(path)
                findings.append(Finding(top / path, 1, "fixed", f"added type: {read.DEFAULT_TYPE}"))
                data = files.read(top / path)[0]
            if path.endswith(".md") and "/" in path:
                problems += checks.check(path, Document.parse(data), exists, store.clock())
            else:
                problems += checks.check_secrets(media.as_text(data) or "")
        except (OSError, OkfError) as error:
            problems.append(Problem(1, files.cause(error) if isinstance(error, OSError) else str(error)))
        findings += [Finding(top / path, n, "error" if bad else "warning", text) for n, text, bad in problems]
    counts = Counter(finding.severity for finding in findings)
    return Report(len(found.files), counts["error"], counts["warning"], findings)


def _name_problems(path: str, spellings: dict[str, str]) -> Iterator[Problem]:
    if is_stray(path):
        yield Problem(1, f"skipped: {STRAY}", False)
    if (other := spellings.setdefault(fold(path), path)) != path:
        yield Problem(1, f"differs from {other} only by case or Unicode form; rename one")
    if is_memory(path):
        try:
            Ref("bundle", Ref.of(path).key).check_portable()
        except InvalidInput as error:
            yield Problem(1, str(error), False)

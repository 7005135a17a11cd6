"""Check a vault, or any OKF bundle, against the format."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath

from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, printable
from okf.format import media, meta, schema, validation
from okf.format.document import Document
from okf.format.text import Problem, fold_name
from okf.reports import Finding, Report
from okf.store import files, git, places
from okf.store.files import Scan, scan
from okf.store.keys import STRAY, Ref, is_inside, is_memory, is_stray
from okf.store.places import VAULT_FOLDER
from okf.store.store import Store, Transaction
from okf.store.tracked import Tracked


def validate(store: Store, folder: Path | None, *, fix: bool) -> Report:
    """Check the files in `folder`, which may be a project, a vault, a part of one, or a bundle.

    `fix` adds a missing `type`.
    """
    if folder is None and not store.project.is_dir():
        raise _not_a_folder(store.project)
    folder = Path(os.path.realpath(folder or store.folder))
    if folder != store.folder and not folder.is_dir():
        raise _not_a_folder(folder)
    vault = next((above for above in (folder, *folder.parents) if above.name == VAULT_FOLDER), None)
    if (folder / VAULT_FOLDER).is_dir():
        store = Store(folder, store.clock)
        folder = store.folder
    elif vault:
        store = Store(vault.parent, store.clock)
    if folder.is_relative_to(store.folder):
        store.settle()
        under = "" if folder == store.folder else folder.relative_to(store.folder).as_posix()
        found = scan(store.folder, under, everything=True)
        return _check_files(store, store.folder, found, _vault_fixer(store) if fix else None)
    if fix and (folder / ".git").exists() and not (folder / "index.md").exists():
        raise InvalidInput(f"{folder} has no vault, and may not be a bundle. To fix it as one, add an index.md.")
    # A bundle is checked as a namespace of its parent folder.
    inner = scan(folder)
    found = Scan(
        {f"{folder.name}/{path}": signature for path, signature in inner.files.items()},
        {f"{folder.name}/{path}": reason for path, reason in inner.skipped.items()},
    )
    return _check_files(store, folder.parent, found, _bundle_fixer(folder.parent) if fix else None)


def _not_a_folder(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} is not a folder. Name a project, a vault or an OKF bundle.")


def _with_type(data: bytes) -> bytes:
    """Return a file's bytes with the default `type` added, if it has none."""
    document = Document.parse(data)
    typed = document.typed()
    return data if typed is document else typed.to_bytes()


def _vault_fixer(store: Store) -> Callable[[str], None]:
    """Return a function that adds the missing `type` to a file of the vault, as an ordinary change."""

    def plan(path: str, transaction: Transaction) -> None:
        data = transaction.read(path)
        if data is not None:
            transaction.write(path, _with_type(data))

    return lambda path: store.change(lambda transaction: plan(path, transaction))


def _bundle_fixer(top: Path) -> Callable[[str], None]:
    """Return a function that adds the missing `type` to a file outside any vault."""
    return lambda path: files.write(top / path, _with_type(files.read(top / path)[0]))


def _check_files(store: Store, top: Path, found: Scan, fix: Callable[[str], None] | None) -> Report:
    """Check the scanned files under `top`, after fixing them if `fix` is given."""
    findings = [Finding(top / printable(path), 1, "warning", f"skipped: {why}") for path, why in found.skipped.items()]
    fixed = []

    def exists(path: str) -> bool:
        try:
            if path.startswith("../"):  # from the project's root
                return is_inside(path[3:]) and files.stat_inside(store.project, path[3:]) is not None
            return path in found.files or files.stat_inside(top, path) is not None
        except (OSError, ValueError):
            return False

    def load(path: str) -> bytes:
        data = files.read(top / path)[0]
        if fix and is_memory(path) and _with_type(data) != data:
            fix(path)
            fixed.append(Finding(top / path, 1, "fixed", f"added type: {meta.DEFAULT_TYPE}"))
            return files.read(top / path)[0]
        return data

    problems = list(_findings(top, sorted(found.files), load=load, exists=cache(exists), now=store.clock()))
    return _report(len(found.files), findings + fixed + problems)


def validate_staged(store: Store) -> Report:
    """Check every vault of the repository as the next commit would have it.

    Untracked and unstaged text does not count.
    """
    git.require(store.project)
    top = git.top(store.project) or store.project
    # For `git commit -a` or `git commit FILE`, a hook is told of a temporary index.
    index = os.environ.get("GIT_INDEX_FILE")
    index = os.path.abspath(index) if index and git.top(Path.cwd()) == top else None
    tracked = git.tracked_files(top, index=index)
    known = set(tracked)
    for path in tracked:
        known.update(map(str, PurePosixPath(path).parents))
    checked = 0
    findings: list[Finding] = []
    for vault in _staged_vaults(top, tracked):
        source = Tracked(top, top / vault)
        blobs = [blob for blob in source.staged(index) if is_inside(blob.path)]
        contents = dict(zip((blob.path for blob in blobs), source.read(blobs), strict=True))

        def exists(path: str, vault: str = vault) -> bool:
            return posixpath.normpath(posixpath.join(vault, path)) in known

        checked += len(contents)
        findings += _findings(
            top / vault, sorted(contents), load=contents.__getitem__, exists=exists, now=store.clock()
        )
    return _report(checked, findings)


def _staged_vaults(top: Path, tracked: list[str]) -> list[str]:
    """Return the vault folders among the tracked paths.

    A vault may also be the repository itself, as a submodule, or the folder that a `.memory` link leads to.
    """
    if top.name == VAULT_FOLDER:
        return [""]
    vaults = set()
    for path in tracked:
        above, found, _ = f"/{path}/".partition(f"/{VAULT_FOLDER}/")
        if found:
            folder = places.vault_folder(top / above.lstrip("/"))
            if not os.path.exists(folder / ".git"):  # A submodule has commits, and hooks, of its own.
                vaults.add(folder.relative_to(top).as_posix())
    return sorted(vaults)


def _findings(
    top: Path, paths: list[str], *, load: Callable[[str], bytes], exists: Callable[[str], bool], now: datetime
) -> Iterator[Finding]:
    """Yield the problems of each file. Memories come first, since one may allow secrets in its attachments."""
    spellings: dict[str, str] = {}
    exempt: set[str] = set()  # attachment folders, whose memories allow secrets

    @cache
    def is_lenient(bundle: str) -> bool:
        with suppress(OSError, KeyError, OkfError):
            return validation.is_lenient(Document.parse(load(f"{bundle}/index.md")))
        return False

    for path in sorted(paths, key=lambda path: not path.endswith(".md")):
        problems: list[Problem] = []
        if path.endswith(".md"):
            first_spelling = spellings.setdefault(fold_name(path), path)
            problems += _name_problems(path, first_spelling)
        try:
            data = load(path)
            if path.endswith(".md") and "/" in path:
                document = Document.parse(data)
                problems += validation.check(path, document, exists, now, is_lenient=is_lenient(path.partition("/")[0]))
                if document.fields.get(schema.ALLOW_SECRETS) is True:
                    exempt.add(media.folder(path))
            elif posixpath.dirname(path) not in exempt:
                problems += validation.check_secrets(media.as_text(data) or "")
        except OSError as error:
            problems.append(Problem(1, files.cause(error)))
        except OkfError as error:
            problems.append(Problem(1, str(error)))
        for line, message, is_error in problems:
            yield Finding(top / path, line, "error" if is_error else "warning", message)


def _report(checked: int, findings: list[Finding]) -> Report:
    counts = Counter(finding.severity for finding in findings)
    return Report(checked, counts["error"], counts["warning"], findings)


def _name_problems(path: str, first_spelling: str) -> Iterator[Problem]:
    """Yield the problems of a file's name.

    `first_spelling` is the first path that is the same, case and Unicode form aside.
    """
    if is_stray(path):
        yield Problem(1, f"skipped: {STRAY}", error=False)
    if first_spelling != path:
        yield Problem(1, f"differs from {first_spelling} only by case or Unicode form; rename one")
    if is_memory(path):
        try:
            Ref("bundle", Ref.of(path).key).check_portable()
        except InvalidInput as error:
            yield Problem(1, str(error), error=False)

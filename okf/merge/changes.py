"""`okf changes`: list what happened to the memories since a commit or a date."""

from dataclasses import replace

from okf import call
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import anchors, escape, guards, links, meta, schema, secrets, trust
from okf.format.document import Document, differs
from okf.merge import authors
from okf.reports import MemoryChange
from okf.store import git
from okf.store.keys import Ref, is_inside, is_memory
from okf.store.store import Store
from okf.store.tracked import Committed
from okf.types import Results

KINDS = ("added", "changed", "verified", "superseded", "deprecated", "deleted")
_MOST_COMPARED = 200
_EXCERPT = 200  # characters
_RENEWED = ("verified", "stale_after", schema.ABOUT, schema.DISPUTES)  # by a verification


def changes(context: Context, since: str, namespace: str | None) -> Results[MemoryChange]:
    """List the changes from where `since` and HEAD parted to the files as they are now."""
    store = context.store
    store.settle()
    tracked = store.tracked
    start = git.starting_point(tracked.place, since)
    differing = tracked.differing(start)
    paths = sorted(path for path in differing if is_memory(path) and is_inside(path))
    paths = [path for path in paths if namespace in (None, Ref.of(path).namespace)]
    blobs = [blob for blob in map(differing.get, paths) if blob]
    old = dict(zip((blob.path for blob in blobs), tracked.read(blobs), strict=True))
    hidden = set(tracked.ignored()) if blobs else set()
    commits = _last_commits(store, start) if paths else {}
    log = store.usage.writes()
    found = []
    for path in paths:
        try:
            now = store.read_exact(path)
        except StorageError as error:
            call.warn(f"A file was left out. {error}")
            continue
        if path not in hidden and differs(old.get(path), now):
            change = _describe_change(path, old.get(path), now)
            writes = log.get(Ref.of(path).path, [])
            author = authors.of_change(store, path, old.get(path), now, writes=writes, commit=commits.get(path))
            found.append(replace(change, by=author.by, at=author.at))
    found.sort(key=lambda change: KINDS.index(change.kind))
    added = [change for change in found if change.kind == "added"]
    if len(added) > _MOST_COMPARED:
        call.warn(f"Only {_MOST_COMPARED} of {len(added)} new memories were compared with the others.")
    compared = _with_similar(context, added[:_MOST_COMPARED]) if added else []
    return Results(compared + found[len(compared) :])


def _last_commits(store: Store, start: str | None) -> dict[str, Committed]:
    """Map each file to the last commit after `start` that changed it, unless it has been edited since."""
    tracked = store.tracked
    commits = {one.path: one for one in reversed(tracked.committed(f"{start}..HEAD" if start else "HEAD"))}
    for path in tracked.differing(git.commit_at(tracked.place, "HEAD")).keys() & commits.keys():
        blob = commits[path].new
        with suppress(StorageError):  # The file is left out, with a warning.
            if differs(tracked.read([blob])[0] if blob else None, store.read_exact(path)):
                del commits[path]
    return commits


def _with_similar(context: Context, added: list[MemoryChange]) -> list[MemoryChange]:
    """Give each added memory its similar ones.

    Two branches may each add the same fact under different keys, and git sees no conflict.
    """
    compared = []
    with context.search.snapshot(vectors="soon") as snapshot:
        for change in added:
            path = Ref(change.namespace, change.key).path
            note = snapshot.note(path)
            compared.append(
                replace(change, similar=snapshot.similar(path)) if note and meta.is_claim(note.fields) else change
            )
    return compared


def _describe_change(path: str, was: bytes | None, now: bytes | None) -> MemoryChange:
    """Describe the change between two versions of a file. None stands for no file."""
    namespace, key = Ref.of(path)
    latest = was if now is None else now
    document = Document.parse(latest or b"")
    fields = document.fields
    kind, detail = classify(path, was, now)
    reviewer = detail if kind == "verified" else None
    text = " ".join(document.body[: _EXCERPT * 4].split())
    excerpt = secrets.redact(text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…")
    claims = _new_claims(Document.parse(was or b"").fields, fields, reviewer=reviewer) if now else []
    return MemoryChange(kind, key, namespace, meta.title(fields, key), detail, excerpt=excerpt, claims=claims)


def classify(path: str, was: bytes | None, now: bytes | None) -> tuple[str, str | None]:
    """Return the kind of the change between two versions of a file, and its detail, as `MemoryChange` has them."""
    if now is None:
        return "deleted", None
    if was is None:
        return "added", None
    old = Document.parse(was)
    new = Document.parse(now)
    reviewer = _new_reviewer(old, new)
    if reviewer:
        return "verified", reviewer
    if meta.status(new.fields) != "deprecated" or meta.status(old.fields) == "deprecated":
        return "changed", _new_dispute(path, old, new)
    replacement = meta.text(new.fields.get("superseded_by"))
    if replacement:
        return "superseded", Ref.of(links.locate(path, replacement)).name_from(Ref.of(path).namespace)
    return "deprecated", meta.text(new.fields.get(schema.REASON)) or None


def _new_claims(was: meta.Fields, now: meta.Fields, *, reviewer: str | None) -> list[str]:
    """List a new importance, changed guards, and the new reviews but for that of `reviewer`, which is reported."""
    claims = []
    if meta.importance(now) != meta.importance(was) or meta.importance(now) >= meta.RULE_IMPORTANCE:
        before = f", was {meta.importance(was)}" if was and meta.importance(now) != meta.importance(was) else ""
        claims.append(f"importance {meta.importance(now)}{before}")
    claims += [f"guards {guard.target}" for guard in guards.of(now) if guard not in guards.of(was)]
    claims += [f"no longer guards {guard.target}" for guard in guards.of(was) if guard not in guards.of(now)]
    old = meta.mappings(was.get("verified"))
    new = [event for event in meta.mappings(now.get("verified")) if event not in old]
    names = dict.fromkeys(meta.text(event.get("by")) for event in new)
    return claims + [f"claims a review by {name}" for name in names if name != reviewer]


def _new_reviewer(was: Document, now: Document) -> str | None:
    """Return who verified the memory, if that is all that happened to it."""

    def rest(document: Document) -> tuple[object, ...]:
        fields = {name: value for name, value in document.fields.items() if name not in _RENEWED}
        return fields, document.body, [anchor.path for anchor in anchors.of(document.fields)]

    old = meta.mappings(was.fields.get("verified"))
    new = [event for event in meta.mappings(now.fields.get("verified")) if event not in old]
    return meta.text(new[-1].get("by")) if new and rest(was) == rest(now) else None


def _new_dispute(path: str, was: Document, now: Document) -> str | None:
    """Describe the latest dispute that was opened between two versions."""
    old = trust.open_disputes(path, was.fields, was.body)
    new = [entry for entry in trust.open_disputes(path, now.fields, now.body) if entry not in old]
    return f"reported {trust.describe_dispute(new[-1])}" if new else None


def as_markdown(found: list[MemoryChange]) -> str:
    """Format the changes as Markdown for a pull request."""
    lines = ["## Memory changes"]
    for kind in KINDS:
        group = [change for change in found if change.kind == kind]
        if group:
            lines += ["", f"### {kind.capitalize()} ({len(group)})", ""]
            lines += [_list_item(change) for change in group]
    if not found:
        lines += ["", "None."]
    return "\n".join(lines)


def _list_item(change: MemoryChange) -> str:
    """Format one change as an item of a Markdown list."""
    name = escape.line(f"{change.namespace}/{change.key}").replace("`", "'")
    has_title = change.title != change.key.rpartition("/")[2]
    item = f"- `{name}`: {escape.markdown(change.title if has_title else change.excerpt or change.title)}"
    if change.claims:
        item += f" **({escape.markdown('; '.join(change.claims))})**"
    if change.detail:
        detail = escape.markdown(change.detail)
        item += f" (by {detail})" if change.kind in ("superseded", "verified") else f" ({detail})"
    author = ", ".join(filter(None, [change.by, meta.format_time(change.at) if change.at else None]))
    if author:
        item += f" — {escape.markdown(author)}"
    for other in change.similar:
        item += f"\n  - may duplicate or contradict {escape.markdown(other.key)}: {escape.markdown(other.excerpt)}"
    return item

"""Files stored beside a memory, in `<key>.files/`."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from okf import call
from okf.anchors import code
from okf.core.change import Change, write
from okf.core.context import Context
from okf.core.routing import Router
from okf.errors import InvalidInput, NotFound, suggest
from okf.format import links, media, meta, schema
from okf.format.document import MAX_FILE, Document
from okf.format.note import revision_of
from okf.store import files
from okf.store.keys import Ref, check_file_name
from okf.store.store import Store
from okf.types import Results, Stored

_SOURCES = ("path", "data", "base64")
_LONGEST_STEM = 40  # characters of a file's name that begin the name of its machine-made text

_Entries = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Attachment:
    """A file beside a memory. `size` is in bytes, or None if the file is missing.

    `machine_made` names the texts that models made of it, such as `transcript by whisper-1`.
    """

    name: str
    media_type: str
    caption: str | None
    size: int | None
    machine_made: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class AttachmentContent(Attachment):
    """An `Attachment` with its `data`, and for a text file or a PDF its `text`. Either may be cut at `max_bytes`.

    The `text` of an image or a recording is machine-made, and each part of it begins by saying so.
    """

    data: bytes
    text: str | None
    truncated: bool
    text_truncated: bool


@dataclass(frozen=True)
class Upload:
    """A file that is to be attached."""

    name: str
    data: bytes
    fields: dict[str, Any]
    is_new: bool = False  # The caller gave it. One that a merge carries over is shown to no model.


def read_upload(context: Context, given: str | os.PathLike[str] | Mapping[str, Any]) -> Upload:
    """Check an attachment that a caller gave, and read its bytes."""
    item: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"path": given}
    sources = [source for source in _SOURCES if item.get(source) is not None]
    if len(sources) != 1 or item.keys() - {*_SOURCES, "name", "caption", "media_type"}:
        raise InvalidInput("An attachment is {path} or {base64, name}, with an optional caption.")
    try:
        data = _upload_bytes(context, sources[0], item[sources[0]])
    except InvalidInput:
        raise
    except (ValueError, TypeError, AttributeError):
        raise InvalidInput(f"The attachment's {sources[0]} is not valid. Check it and send it again.") from None
    if not isinstance(data, bytes) or len(data) > MAX_FILE:
        raise InvalidInput(f"An attachment is bytes, at most {MAX_FILE >> 20} MB. Link to a larger file.")
    name = check_file_name(item.get("name") or os.path.basename(item.get("path") or ""))
    fields = {"media_type": item.get("media_type") or media.media_type(name, data)}
    if item.get("caption"):
        fields["caption"] = item["caption"]
    return Upload(media.file_name(name), data, fields, is_new=True)


def _upload_bytes(context: Context, source: str, value: Any) -> object:
    """Return the bytes of an attachment that was given by `path`, `base64` or `data`."""
    if source == "path":
        return _read_file(context, value)
    if source == "base64":
        encoded = value.rpartition("base64,")[2]  # It may be a `data:` URL.
        return base64.b64decode("".join(encoded.split()), validate=True)
    return value


def _read_file(context: Context, path: str | os.PathLike[str]) -> bytes:
    """Read a file to attach, and refuse one that the caller may not copy into the vault."""
    if context.caller.account:
        raise InvalidInput(
            "On a server with accounts, send an attachment as {base64, name}. Its own files stay unread."
        )
    project = context.home.store.project
    full = os.path.realpath(project / os.path.expanduser(path))
    if context.caller.agent and ".git" in code.relative(project, full).lower().split("/"):
        raise InvalidInput("Git's own files cannot be attached. Name a file of the project.")
    with files.explained("read", full):
        data, _ = files.read(full)
    caller = context.caller
    if (caller.agent or not caller.allow_secrets) and code.is_ignored(project, full):
        remedy = "Only a person can attach it" if caller.agent else "If that is meant, attach it"
        raise InvalidInput(
            f"Git ignores {os.fspath(path)!r:.80}, and an attachment gets committed. {remedy} with --allow-secrets."
        )
    return data


def attach(change: Change, ref: Ref, uploads: list[Upload]) -> None:
    """Attach files to a memory. A file with the name of an existing attachment replaces it."""
    if not uploads:
        return
    with change.draft(ref) as draft:
        entries = media.entries(draft.fields)
        for upload in uploads:
            change.refuse_secrets(media.extract(upload.data) or "", f"the attachment {upload.name}")
            path = f"{media.folder(ref.path)}/{upload.name}"
            change.files.write(path, upload.data)
            entry = {"path": links.relative(ref.path, path), **upload.fields, schema.HASH: revision_of(upload.data)}
            earlier = entries.get(upload.name, {})
            entries[upload.name] = entry if media.is_machine_made(earlier) else earlier | entry
            if upload.data.startswith(b"%PDF") and not media.reads_pdf():
                change.notices.append("PDF text is searchable only with the `pdf` extra installed.")
        _drop_outdated_texts(change, ref, entries)
        for upload in uploads:
            is_kept = entries.get(upload.name, {}).get(schema.HASH) == revision_of(upload.data)
            if upload.is_new and is_kept:  # A later one may have the same name.
                _add_texts(change, ref, entries, upload.name, upload.data)
        draft.set_fields({schema.ATTACHMENTS: list(entries.values())})


def extract(context: Context, ref: Ref, given_name: str | None) -> Stored:
    """Make the machine-made texts that a memory's images and recordings lack."""
    context.require_writable()

    def plan(change: Change) -> None:
        entries = media.entries(change.require(ref).fields)
        names = list(entries) if given_name is None else [_find_name(ref, entries, given_name)]
        names = [name for name in names if media.is_for_models(_media_type(entries[name]))]
        if not names:
            change.notices.append("There is no image, audio or video to make text of.")
            return
        present = {}
        for name in names:
            data = change.files.read(f"{media.folder(ref.path)}/{name}")
            if data is None:
                change.notices.append(_missing_file_message(name))
            else:
                present[name] = data
                entries[name] = entries[name] | {schema.HASH: revision_of(data)}  # It may have been replaced by hand.
        _drop_outdated_texts(change, ref, entries)
        for name, data in present.items():
            _add_texts(change, ref, entries, name, data)
            if not media.made_from(entries, revision_of(data)):
                change.notices += _why_no_text(name, _media_type(entries[name]), data)
        with change.draft(ref) as draft:
            draft.keep(schema.ATTACHMENTS, list(entries.values()))

    return write(context, ref, plan)


def _add_texts(change: Change, ref: Ref, entries: _Entries, name: str, data: bytes) -> None:
    """Add the texts that models make of an image or a recording.

    Each is an attachment of its own, so it is moved, merged, restored and purged like any other.
    """
    media_type = _media_type(entries[name])
    if not media.is_for_models(media_type) or change.is_trial or change.context.vault.read_only:
        return
    from okf.core import media_text

    folder = media.folder(ref.path)
    revision = revision_of(data)
    kinds = []
    for text_name, entry in media.made_from(entries, revision).items():
        if change.files.read(f"{folder}/{text_name}") is None:
            del entries[text_name]
        else:
            kinds.append(entry[schema.MACHINE_MADE])
    for reader in media_text.available_readers(name, media_type, data):
        if reader.kind in kinds:
            continue
        reading = media_text.run_reader(reader, data, may_wait=not change.files.is_locked)
        if reading.fault:
            change.notices.append(
                f"{name} is stored, but has no {media.MACHINE_KINDS[reader.kind]}: {reading.fault.rstrip('.')}. "
                "To try again, attach it again, or run `okf attachments KEY --extract`."
            )
        if reading.had_secret:
            _refuse_or_warn_of_secret(change, f"{folder}/{name}")
        if reading.text:
            text = f"{reading.text}\n".encode()
            text_name = _free_name(change, ref, entries, f"{name[:_LONGEST_STEM]}.{reader.kind}")
            change.files.write(f"{folder}/{text_name}", text)
            entries[text_name] = {
                "path": links.relative(ref.path, f"{folder}/{text_name}"),
                "media_type": "text/plain",
                schema.HASH: revision_of(text),
                schema.MACHINE_MADE: reader.kind,
                schema.MADE_BY: reader.maker,
                schema.MADE_FROM: revision,
            }


def _refuse_or_warn_of_secret(change: Change, path: str) -> None:
    """Refuse a new image or recording whose text holds a secret. Of one that is stored already, warn."""
    fact = f"{path.rpartition('/')[2]} seems to hold a secret, and memories get committed."
    if path in change.files.wanted and not change.context.caller.allow_secrets:
        raise InvalidInput(f"{fact} Take the secret out, or override with --allow-secrets (allow_secrets).")
    change.notices.append(f"{fact} Its text is redacted, but the file is not.")


def _why_no_text(name: str, media_type: str, data: bytes) -> list[str]:
    """Return a warning that says why no text was made of a file, and what to set up."""
    from okf.core import media_text

    if media_text.available_readers(name, media_type, data):
        return [f"No text was made of {name}."]
    if media_type.startswith("image/"):
        return [f"To make text of {name}, install the `ocr` extra, or set `vision.url` in your config."]
    return [f"To make text of {name}, set `transcription.url` in your config."]


def _free_name(change: Change, ref: Ref, entries: _Entries, stem: str) -> str:
    """Return a name for a text attachment that no other file of the memory has."""
    taken = {name.casefold() for name in entries}
    name = f"{stem}.txt"
    number = 1
    while name.casefold() in taken or change.files.read(f"{media.folder(ref.path)}/{name}") is not None:
        number += 1
        name = f"{stem}-{number}.txt"
    return name


def _drop_outdated_texts(change: Change, ref: Ref, entries: _Entries) -> None:
    """Remove the machine-made texts of files that have been replaced or detached."""
    revisions = {meta.text(entry.get(schema.HASH)) for entry in entries.values()}
    for name, entry in list(entries.items()):
        if media.is_machine_made(entry) and meta.text(entry.get(schema.MADE_FROM)) not in revisions:
            del entries[name]
            path = f"{media.folder(ref.path)}/{name}"
            change.files.write(path, None)
            change.files.expendable.add(path)


def detach(change: Change, ref: Ref, names: list[str]) -> None:
    """Remove attachments by name, with the texts that were made of them."""
    if not names:
        return
    with change.draft(ref) as draft:
        entries = media.entries(draft.fields)
        for given in names:
            name = _find_name(ref, entries, given)
            del entries[name]
            change.files.write(f"{media.folder(ref.path)}/{name}", None)
        _drop_outdated_texts(change, ref, entries)
        draft.keep(schema.ATTACHMENTS, list(entries.values()))


def _find_name(ref: Ref, entries: Mapping[str, Any], name: str) -> str:
    """Return an attachment's stored name, or raise an error that lists the names."""
    stored = media.file_name(os.path.basename(name))
    if stored not in entries:
        hint = suggest(name, entries) or f" It has: {', '.join(entries) or 'none'}."
        raise NotFound(f"{ref} has no attachment {name!r}.{hint}")
    return stored


def of_memory(store: Store, ref: Ref) -> Results[Attachment]:
    """List a memory's attachments. Machine-made texts are listed with the files that they were made of."""
    entries = _entries(store, ref)
    found = []
    for name, entry in entries.items():
        if media.is_machine_made(entry):
            continue
        with files.explained("read", name):
            info = files.stat_inside(store.folder, f"{media.folder(ref.path)}/{name}")
        size = info.st_size if info else None
        origins = tuple(origin for origin, _ in _machine_texts(store, ref, entries, name))
        found.append(Attachment(name, *_type_and_caption(entry), size=size, machine_made=origins))
    return Results(found)


def read(store: Store, ref: Ref, given_name: str, max_bytes: int) -> AttachmentContent:
    """Read one attachment and its text, both cut at `max_bytes`."""
    if not isinstance(max_bytes, int) or max_bytes < 1:
        raise InvalidInput(f"Invalid max_bytes {max_bytes!r}. Use a whole number from 1.")
    entries = _entries(store, ref)
    name = _find_name(ref, entries, given_name)
    found = store.find(f"{media.folder(ref.path)}/{name}")
    if not found:
        raise NotFound(_missing_file_message(name))
    _, data = found
    text = media.extract(data)
    made = _machine_texts(store, ref, entries, name)
    if made:
        text = "\n\n".join(f"[Machine-made {origin}]\n{words}" for origin, words in made)
    shown = text and text.encode()[:max_bytes].decode(errors="ignore")  # The cut may fall inside a character.
    return AttachmentContent(
        name,
        *_type_and_caption(entries[name]),
        size=len(data),
        data=data[:max_bytes],
        text=shown,
        truncated=len(data) > max_bytes,
        text_truncated=shown != text,
        machine_made=tuple(origin for origin, _ in made),
    )


def _machine_texts(store: Store, ref: Ref, entries: _Entries, name: str) -> list[tuple[str, str]]:
    """Return the origin and the words of each text that was made of the file as it is now.

    `name` may also be that of such a text.
    """
    folder = media.folder(ref.path)
    made = {}
    if media.is_machine_made(entries[name]):
        made = {name: entries[name]}
    elif media.is_for_models(_media_type(entries[name])) and any(map(media.is_machine_made, entries.values())):
        made = media.made_from(entries, revision_of(store.read_exact(f"{folder}/{name}") or b""))
    texts = []
    for text_name, entry in made.items():
        words = media.extract(store.read_exact(f"{folder}/{text_name}") or b"")
        if words:
            texts.append((media.origin(entry), words.strip()))
    return texts


def _missing_file_message(name: str) -> str:
    return f"The file of attachment {name!r} is missing. Attach it again, or restore it."


def _entries(store: Store, ref: Ref) -> _Entries:
    """Return a memory's attachment entries by name."""
    _, data = store.require(ref)
    return media.entries(Document.parse(data).fields)


def _type_and_caption(entry: Mapping[str, Any]) -> tuple[str, str | None]:
    return _media_type(entry), meta.text(entry.get("caption")) or None


def _media_type(entry: Mapping[str, Any]) -> str:
    return meta.text(entry.get("media_type")) or "application/octet-stream"


# `vault.attachments`


@call.public
class Attachments:
    """Files stored beside memories. Get one as `vault.attachments`; `put` and `edit` add and remove the files."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def list(self, key: str, *, namespace: str | None = None) -> Results[Attachment]:
        """List a memory's attachments.

        Args:
            key: The memory.
            namespace: By default `default`.

        Returns:
            Each one's name, media type, caption and size, and which texts models made of it.

        Raises:
            NotFound: There is no such memory.
        """
        context, ref = self._router.to_named(key, namespace)
        return of_memory(context.store, ref)

    def read(
        self, key: str, name: str, *, namespace: str | None = None, max_bytes: int = MAX_FILE
    ) -> AttachmentContent:
        """Read one attachment.

        Args:
            key: The memory.
            name: The attachment's file name.
            namespace: By default `default`.
            max_bytes: Where to cut both the bytes and the text.

        Returns:
            Its bytes, and its text if it is a text file or a PDF, or if a model made text of it.

        Raises:
            NotFound: The memory, the attachment or its file is missing.
            InvalidInput: `max_bytes` is less than 1.
        """
        context, ref = self._router.to_named(key, namespace)
        return read(context.store, ref, name, max_bytes)

    def extract(self, key: str, name: str | None = None, *, namespace: str | None = None) -> Stored:
        """Make the text that a memory's images, audio and video lack, as attaching them does.

        Use it after a failure, or once the `ocr` extra or a `[vision]` or `[transcription]` endpoint is there.

        Args:
            key: The memory.
            name: One attachment's file name. By default all.
            namespace: By default `default`.

        Returns:
            The memory, `updated` or `unchanged`. A model's failure is among its warnings.

        Raises:
            NotFound: There is no such memory or attachment.
            Paused: Memory is paused.
            StorageError: The vault is read-only.
        """
        context, ref = self._router.to_named(key, namespace)
        return extract(context, ref, name)

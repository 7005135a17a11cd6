"""Work out the names and types of attachments, and extract their text."""

import io
import posixpath
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from okf.format import meta, schema
from okf.format.meta import Fields
from okf.format.text import decode, unix_lines

MAX_TEXT = 1_000_000  # characters of one attachment that are searched

MACHINE_KINDS = {"ocr": "OCR", "vision": "description", "transcription": "transcript"}

_TEXT_TYPES = ("text/", "image/svg", "application/json")
# Python knows these only where the system has a table of types.
_RECORDING_TYPES = {
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mkv": "video/x-matroska",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
}


def folder(path: str) -> str:
    """Return the folder in which the memory at `path` keeps its attachments."""
    return path.removesuffix(".md") + ".files"


def file_name(name: str) -> str:
    """Return the name under which an attachment is stored. Markdown gets `.txt` added, or it would be a memory."""
    return name + ".txt" if name.lower().endswith(".md") else name


def entries(fields: Fields) -> dict[str, dict[str, Any]]:
    """Return a memory's attachment entries by file name.

    Only the name is trusted: the file is always in the memory's own folder.
    """
    found = {}
    for entry in meta.mappings(fields.get(schema.ATTACHMENTS)):
        name = posixpath.basename(unquote(meta.text(entry.get("path"))))
        if name and not name.startswith(".") and name.isprintable() and "\\" not in name:
            found[name] = entry
    return found


def media_type(name: str, data: bytes) -> str:
    """Guess an attachment's media type from its name and its first bytes."""
    import mimetypes

    if name.lower().endswith(".md"):
        return "text/markdown"
    guessed, compression = mimetypes.guess_type(name, strict=False)
    is_text = as_text(data[:8192], cut=True) is not None and not data.startswith(b"%PDF")
    if is_text:
        return guessed if guessed and guessed.startswith(_TEXT_TYPES) else "text/plain"
    if guessed and not compression:
        return guessed
    return _RECORDING_TYPES.get(posixpath.splitext(name)[1].lower(), "application/octet-stream")


def is_for_models(media_type: str) -> bool:
    """Tell whether a type is an image, a sound or a video, whose text only a model can give. SVG is text already."""
    return bool(re.fullmatch(r"(image|audio|video)/[\w.+-]+", media_type)) and not media_type.startswith(_TEXT_TYPES)


def is_machine_made(entry: Mapping[str, Any]) -> bool:
    """Tell whether an attachment is text that a model or OCR made from another attachment."""
    return bool(entry.get(schema.MACHINE_MADE))


def made_from(entries: Mapping[str, dict[str, Any]], revision: str) -> dict[str, dict[str, Any]]:
    """Pick the entries of the texts that were made from the file with this hash.

    They are tied to the file's bytes, so they follow a rename but not a replacement.
    """
    return {
        name: entry
        for name, entry in entries.items()
        if is_machine_made(entry) and meta.text(entry.get(schema.MADE_FROM)) == revision
    }


def origin(entry: Mapping[str, Any]) -> str:
    """Describe how a machine-made text came about, such as `transcript by whisper-1`."""
    kind = MACHINE_KINDS.get(meta.text(entry.get(schema.MACHINE_MADE)), "text")
    maker = " ".join(meta.text(entry.get(schema.MADE_BY)).split())[:100]
    return f"{kind} by {maker}" if maker else kind


def caption(entry: Mapping[str, Any]) -> str:
    """Return an attachment's caption. That of a machine-made text always says how it was made."""
    if is_machine_made(entry):
        return f"Machine-made {origin(entry)}"
    return meta.text(entry.get("caption"))


def summary(fields: Mapping[str, Any]) -> str:
    """Return the line that stands for the text of a memory that has only attachments."""
    names = [name for name, entry in entries(fields).items() if not is_machine_made(entry)]
    return f"Attached: {', '.join(names)}" if names else ""


def as_text(data: bytes, *, cut: bool = False) -> str | None:
    """Decode bytes as text, or return None if they are binary. `cut` forgives a broken last character."""
    text, _, problem = decode(data)
    if cut:
        text = text.removesuffix("\ufffd")
    if "\0" in text or (problem and "\ufffd" in text):
        return None
    return text


def reads_pdf() -> bool:
    """Tell whether the `pdf` extra is installed."""
    from importlib.util import find_spec

    return find_spec("pypdf") is not None


def extract(data: bytes) -> str | None:
    """Return the text of a text file or a PDF, or None if it has none that can be read."""
    if data.startswith(b"%PDF"):
        return _pdf_text(data) if reads_pdf() else None
    text = as_text(data)
    return None if text is None else unix_lines(text)


def _pdf_text(data: bytes) -> str | None:
    """Extract a PDF's text, up to about `MAX_TEXT` characters. Return None if the PDF cannot be read."""
    import logging

    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages: list[str] = []
    try:
        for page in PdfReader(io.BytesIO(data)).pages:
            pages.append(page.extract_text())
            if sum(map(len, pages)) > MAX_TEXT:
                break
    except Exception:  # A damaged or locked PDF raises anything.
        return None
    # A PDF's fonts can map to lone surrogates, which the index could not store.
    return "\n\n".join(pages).encode(errors="replace").decode()

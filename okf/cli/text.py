"""Content from an argument, a file or standard input."""

import sys

import click

from okf.errors import InvalidInput
from okf.format import content
from okf.format.document import MAX_FILE
from okf.store import files
from okf.types import Content


def read_content(text: str | None, file: str | None, *, as_dict: bool) -> Content:
    if text is not None and file:
        raise click.UsageError("Give the text or --file, not both.")
    if file and file != "-":
        with files.explained("read", file), open(file, "rb") as stream:
            text = content.from_input(stream.read(MAX_FILE + 1), file)
    elif text in (None, "-"):
        asked_for_stdin = "-" in (text, file)
        if not sys.stdin or (sys.stdin.isatty() and not asked_for_stdin):
            raise click.UsageError("Give the text as an argument, with --file, or on standard input.")
        text = content.from_input(sys.stdin.buffer.read(MAX_FILE + 1), "Standard input")
    if not text:
        raise InvalidInput("The text is empty. Give the text to store.")
    return content.from_json(text) if as_dict else text


def optional_content(text: str | None, file: str | None, *, as_dict: bool, attached: object) -> Content | None:
    """A memory with attachments needs no text."""
    if attached and text is None and not file:
        return None
    return read_content(text, file, as_dict=as_dict)

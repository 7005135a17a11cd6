"""Which models this user has for a file, and what one of them makes of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from okf import call
from okf.core.machine_text import endpoints, ocr
from okf.errors import InvalidInput
from okf.format import media, secrets
from okf.format.note import revision_of
from okf.format.text import unix_lines
from okf.store import config
from okf.store.endpoint import Fault


class Reader(NamedTuple):
    kind: str  # a key of `media.MACHINE_KINDS`
    maker: str
    run: Callable[[], str]


class Reading(NamedTuple):
    text: str = ""
    had_secret: bool = False
    fault: str = ""


def available(name: str, media_type: str, data: bytes) -> list[Reader]:
    """`media_type` is that of an image, a sound or a video."""
    is_image = media_type.startswith("image/")
    readers = []
    if is_image and ocr.is_installed():
        readers.append(Reader("ocr", ocr.maker(), partial(ocr.read, data)))
    try:
        tables = call.remembered("config for media", config.load)
    except InvalidInput as error:
        call.warn(f"No endpoint was asked about {name}. {error}")
        return readers
    if is_image and tables.vision.url:
        run = partial(endpoints.describe, tables.vision, media_type, data)
        readers.append(Reader("vision", _maker(tables.vision), run))
    if not is_image and tables.transcription.url:
        run = partial(endpoints.transcribe, tables.transcription, name, media_type, data)
        readers.append(Reader("transcription", _maker(tables.transcription), run))
    return readers


def _maker(settings: config.Service) -> str:
    """Never the address, since this is committed."""
    return secrets.redact(settings.model) or "an unnamed model"


def read(reader: Reader, data: bytes, *, may_wait: bool) -> Reading:
    """The model runs once in a call, however often the change is planned."""
    known: dict[tuple[str, str], Reading] = call.remembered("readings", dict)
    key = (reader.kind, revision_of(data))
    if key not in known:
        if not may_wait:
            return Reading(fault="the memory changed meanwhile")
        known[key] = _run(reader)
    return known[key]


def _run(reader: Reader) -> Reading:
    # An endpoint that is down would cost its timeout again for each file.
    down: dict[str, Reading] = call.remembered("readers that are down", dict)
    if reader.kind in down:
        return down[reader.kind]
    call.stop_if_cancelled()
    try:
        made = reader.run()
    except Fault as fault:
        failed = Reading(fault=str(fault))
        if not fault.is_of_input:
            down[reader.kind] = failed
        return failed
    except ValueError:  # Its words could quote the key.
        return Reading(fault=f"`{reader.kind}.url` or its key has a character that HTTP does not allow")
    text = unix_lines(made).replace("\0", "").encode(errors="replace").decode()  # JSON may hold a lone surrogate.
    if len(text) > media.MAX_TEXT:
        return Reading(fault=f"the text is longer than {media.MAX_TEXT:,} characters")
    return Reading(secrets.redact(text).strip(), had_secret=bool(secrets.find(text)))

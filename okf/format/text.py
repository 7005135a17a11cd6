"""Decode and normalise text as it enters okf: its encoding, its line ends and its Unicode form."""

import codecs
import re
import unicodedata
from typing import Any, NamedTuple, cast

# Regular expressions


class _LazyPattern:
    """Stands in for a regular expression, and compiles it when one of its methods is first used."""

    def __init__(self, source: str, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that is compiled on first use, since a command loads about a hundred and uses ten.

    Call its methods. The functions of `re` do not accept it.
    """
    return cast("re.Pattern[str]", _LazyPattern(source, flags))


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. The parser is slow to import, and most hooks meet only an empty config."""
    if not text:
        return {}
    import tomllib

    return tomllib.loads(text)


Splice = tuple[int, int, str]  # start, end and replacement


def splice(text: str, splices: list[Splice]) -> str:
    """Apply (start, end, replacement) spans that do not overlap."""
    pieces = []
    position = 0
    for start, end, replacement in sorted(splices, key=lambda span: span[:2]):
        pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def last_line_number(before: str) -> int:
    """Return the number of the line at which a text ends."""
    return unix_lines(before).count("\n") + 1


class Problem(NamedTuple):
    """Something that is wrong in a file, and its line. One that is not an `error` is only advice."""

    line: int
    message: str
    error: bool = True


# Encodings and line ends. No other module knows byte order marks.

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_CODECS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Decoded(NamedTuple):
    """A decoded file. If it has a `problem`, its text may be searched and shown, but never written back."""

    text: str
    bom: bytes
    problem: Problem | None


def find_bom(data: bytes) -> bytes:
    """Return the byte order mark with which some bytes start, or b""."""
    return next((bom for bom in _CODECS if data.startswith(bom)), b"")


def is_utf8(bom: bytes) -> bool:
    """Tell whether a file with this byte order mark, which may be empty, is read as UTF-8."""
    return _codec(bom) == "utf-8"


def decode(data: bytes) -> Decoded:
    """Decode a file by its byte order mark, or as UTF-8. Bad bytes are replaced, and reported as a `problem`."""
    bom = find_bom(data)
    codec = _codec(bom)
    data = data[len(bom) :]
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(codec).count("\n") + 1
        message = f"not {codec.upper()} (byte 0x{data[error.start]:02x}); save the file as UTF-8"
        # One bad byte must not hide the rest of a note from search.
        return Decoded(data.decode(codec, errors="replace"), bom, Problem(line, message))
    if "\0" in text[:4]:
        return Decoded(text, bom, Problem(1, "not UTF-8 (UTF-16 with no byte order mark?); save the file as UTF-8"))
    return Decoded(text, bom, None)


def encode(text: str, bom: bytes) -> bytes:
    """Encode a text with the byte order mark that `decode` found, and in that encoding."""
    return bom + text.encode(_codec(bom))


def _codec(bom: bytes) -> str:
    return _CODECS.get(bom, "utf-8")


def unix_lines(text: str) -> str:
    """Convert line ends to LF. A lone carriage return ends a line only in a text that has no line feed."""
    if "\r" not in text:
        return text
    if "\n" not in text:
        return text.replace("\r", "\n")
    return re.sub(r"(?<!\r)\r++(\n|\Z)", "\n", text)


# Unicode forms of names and words

# Russian й is a letter of its own, on which endings depend. U+0640 only stretches an Arabic word.
_ACCENTS = lazy_pattern("(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u0652\u0670]")
# Persian keyboards and Arabic ones give different characters for the same letters and digits.
_ARABIC_FORMS = dict(zip("کیۀ٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹", "كيه" + "0123456789" * 2, strict=True))
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"} | _ARABIC_FORMS)


def nfc(text: str) -> str:
    """Put a text in Unicode's composed form."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def single_spaced(text: str) -> str:
    """Strip a text, and replace each run of white space in it with one space."""
    if "  " in text or not text.isprintable():  # Every other kind of space counts as unprintable.
        return " ".join(text.split())
    return text.strip()


def fold_name(name: str) -> str:
    """Return a name as a file system that ignores case and Unicode form sees it."""
    if name.isascii():
        return name.lower()
    return nfc(nfc(name).casefold())  # Folding the case can take a letter apart again.


def fold_word(word: str) -> str:
    """Return a word without case and accents."""
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))
    # NFD also took apart what has no accent, such as Hangul.
    return nfc(bare).translate(_PLAIN_LETTERS)

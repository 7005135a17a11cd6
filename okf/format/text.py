"""Unicode forms of names and words."""

import unicodedata

from okf.format.patterns import lazy_pattern

# Russian й is a letter of its own, on which endings depend. U+0640 only stretches an Arabic word.
_ACCENTS = lazy_pattern("(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u0652\u0670]")
# Persian keyboards and Arabic ones give different characters for the same letters and digits.
_ARABIC_FORMS = dict(zip("کیۀ٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹", "كيه" + "0123456789" * 2, strict=True))
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"} | _ARABIC_FORMS)


def nfc(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def single_spaced(text: str) -> str:
    if "  " in text or not text.isprintable():  # Every other kind of space counts as unprintable.
        return " ".join(text.split())
    return text.strip()


def fold_name(name: str) -> str:
    """The name as a file system that ignores case and Unicode form sees it."""
    if name.isascii():
        return name.lower()
    return nfc(nfc(name).casefold())  # Folding the case can take a letter apart again.


def fold_word(word: str) -> str:
    """The word without case and accents."""
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))
    # NFD also took apart what has no accent, such as Hangul.
    return nfc(bare).translate(_PLAIN_LETTERS)

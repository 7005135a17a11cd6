"""Turn text into the terms that are indexed and searched."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeVar

from okf.format.text import fold_word, lazy_pattern
from okf.search import languages
from okf.search.languages import IRREGULAR, MONTHS, STOP_WORDS

T = TypeVar("T")

_MOST_ENTRIES = 50_000


class Memo(dict[str, T]):
    """A cache for a function of one word, which may run for every word of every note.

    A hit costs less than in `lru_cache`, which keeps its entries in order. When this cache is full, it is emptied.
    """

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> T:
        if len(self) >= _MOST_ENTRIES:
            self.clear()
        value = self._compute(word)
        self[word] = value
        return value

    def of(self, words: list[str]) -> list[T]:
        """Return the function's value for each of the words."""
        return list(map(self.__getitem__, words))


# Arabic and Hebrew join "and", "the" and prepositions to the next word.
#
# Such a letter may also be the word's own, so each reading is kept. Snowball has no Hebrew, and often cuts an Arabic
# word differently with a prefix and without.

_SHORTEST_STEM = 3  # letters


class _AffixRules(NamedTuple):
    letters: dict[int, int]  # those that are written in more than one way
    prefixes: re.Pattern[str]  # a group for each, in the order in which they can follow each other
    ending: re.Pattern[str]


AFFIX_SCRIPTS = {
    "arabic": _AffixRules(
        letters=str.maketrans("أإآى", "اااي"),
        prefixes=re.compile("([وف]?)(لل|[بكل]?)((?:ال)?)"),
        ending=re.compile("(?<=...)(?:ها|ان|ات|ون|ين|ي[هة]|[هةيا])$"),
    ),
    "hebrew": _AffixRules(
        letters=str.maketrans("ךםןףץ", "כמנפצ"),
        prefixes=re.compile("(ו?)(כש|ש?)([בכלמ]?)(ה?)"),
        ending=re.compile("(?<=...)(?:ימ|ות|ה)$"),
    ),
}


def affix_readings(word: str, script: str) -> list[str]:
    """List the possible stems of a word: without its ending, and with none, some or all of its prefixes taken off."""
    rules = AFFIX_SCRIPTS[script]
    word = word.translate(rules.letters)
    prefixes = rules.prefixes.match(word)
    assert prefixes, "Each of them is optional."
    cuts = [prefixes.end(group) for group in range(1, rules.prefixes.groups + 1)]
    bare = [word, *(word[cut:] for cut in cuts if len(word) - cut >= _SHORTEST_STEM)]
    return list(dict.fromkeys(rules.ending.sub("", reading) for reading in bare))


# Text to terms. Every word takes one position. A whole identifier, and its parts, share the positions of its words.

_MAX_TERM = 100
_FORM_SEPARATOR = "~"  # between a language's code and a stem, as in `de~haus`; no other term has it
# Scripts that put no space between words, and Korean, which attaches its particles.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f"
)
_EMOJI = lazy_pattern("[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f300-\U0001f3fa\U0001f400-\U0001faff]")
_SIGNS = "§¶†‡‰‱※⁂‽"  # Unicode counts these as punctuation.
_TRADE_MARKS = lazy_pattern("[™℠]")  # Normalising would join their letters to the word before.
_PLAIN = lazy_pattern(r'[("]?([A-Za-z][a-z]{0,40})[)",.;:!?]*')
_CLITIC = lazy_pattern(r"(?<=\w)(?:['’](?:s|d|m|ll|re|ve)|(n)['’]t)\b", re.IGNORECASE)
_CAMEL_CASE_PARTS = lazy_pattern(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_DATE = lazy_pattern(r"[12]\d{3}-(0[1-9]|1[0-2])-([0-3]\d)(?!\d)")
_ORDINAL = lazy_pattern(r"(\d\d?)(?:st|nd|rd|th)")
_VERSION = lazy_pattern(r"v?(\d+\.\d+)((?:\.\d+)*)")
COLOUR = lazy_pattern(r"(?:\x1b|\\u001b|\\x1b|\\033|\\e)\[[\d;]{0,30}[A-Za-z]")  # a terminal's code, raw or escaped
DOTTED_NAME = lazy_pattern(r"(?<![\w.)\]])\.[A-Za-z]{2,}\b")  # .NET, .env
# An identifier is split at each of these in turn.
_SEPARATORS = (re.compile(r"[/:@]+"), re.compile(r"\.+"), re.compile(r"[-_]+"))
_INVISIBLE = lazy_pattern("[\u00ad\u200c\u200d\u2060\ufeff]")


class Chunk(NamedTuple):
    """The analysis of one run of characters without white space."""

    terms: tuple[str, ...]  # one for each position
    extras: tuple[tuple[int, str], ...]  # further terms, each with its position
    words: tuple[str, ...]  # unstemmed, for prefixes and spelling
    forms: tuple[tuple[int, str], ...] = ()  # other stems of the word at a position; any one of them matches it


@cache
def _token_pattern(*, is_ascii: bool) -> re.Pattern[str]:
    """Return the pattern of a token: a run of an unspaced script, a word such as `C++` or `src/a_b.py`, or a symbol.

    ASCII text gets a pattern of its own, because the one for every script takes longer to compile than a search takes
    to run.
    """
    if is_ascii:
        unspaced = other = "(?!)"  # It matches nothing.
        word = "[A-Za-z0-9]++"
    else:
        # Combining marks, which `\w` leaves out and which Indic scripts, Thai, Hebrew and Arabic need.
        marks = "".join(c for c in map(chr, range(0x300, 0x1B00)) if unicodedata.category(c)[0] == "M")
        unspaced = f"[{_UNSPACED}]+"
        other = r"[^\w\x00-\x7f]"
        word = rf"(?:[^\W_{_UNSPACED}]|(?![{_UNSPACED}])[{marks}])++"
    return re.compile(rf"({unspaced})|{word}(?:\+\+(?![^\W\d])|#(?!\w)|(?:[-_./:@]++{word})*)|({other})")


def stem(word: str) -> str:
    """Return the term for a folded word.

    A stop word stays whole. Another word whose stem is a stop word gets an apostrophe, to keep the two apart.
    """
    if is_stop_word(word):
        return word
    code = None if word.isascii() else languages.by_script(word)
    stemmer = languages.LANGUAGES[code].stemmer if code else "english"
    term = languages.stem(IRREGULAR.get(word, word)[:_MAX_TERM], stemmer)
    return term + "'" if is_stop_word(term) else term


def is_stop_word(word: str) -> bool:
    """Tell whether a word is a stop word in English, or in the language that its script implies."""
    if word.isascii():
        return word in STOP_WORDS
    code = languages.by_script(word)
    return code is not None and word in languages.stop_words(code)


def is_form(term: str) -> bool:
    """Tell whether a term is a word's stem in another language, such as `de~haus`."""
    return term[2:3] == _FORM_SEPARATOR


def is_unspaced(text: str) -> bool:
    """Tell whether a text starts in a script that puts no space between words."""
    return not text.isascii() and bool(re.match(f"[{_UNSPACED}]", text))


def is_emoji(term: str) -> bool:
    return _EMOJI.fullmatch(term) is not None


def is_symbol(term: str) -> bool:
    """Tell whether a term is an emoji or another searchable sign. ASCII signs are too common in code to count."""
    if len(term) != 1 or term.isascii() or term == "\ufffd":
        return False
    return unicodedata.category(term) in ("Sc", "Sm", "So") or term in _SIGNS or is_emoji(term)


def analyse(chunk: str, codes: tuple[str, ...] = ()) -> Chunk:
    """Analyse a run of characters without white space.

    `codes` are the languages that the text may be in, besides English and those that its script implies.
    """
    return chunks_in(codes)[chunk]


@lru_cache(maxsize=8)
def chunks_in(codes: tuple[str, ...]) -> Memo[Chunk]:
    """Return the cache of analysed chunks for text in these languages."""
    return Memo(partial(_analyse, codes=codes))


def _analyse(chunk: str, codes: tuple[str, ...]) -> Chunk:
    """Analyse a run of characters without white space, bypassing the cache."""
    plain = _PLAIN.fullmatch(chunk)
    if plain:  # Most of any prose.
        word = plain[1].lower()
        forms = tuple((0, form) for form in _forms(word, word, codes)) if codes else ()
        return Chunk(terms=(stem(word),), extras=(), words=(word,), forms=forms)
    chunk = COLOUR.sub("", chunk)
    builder = _ChunkBuilder(codes)
    if not chunk.isascii():
        for symbol in filter(_normalises_to_letters, dict.fromkeys(chunk)):
            builder.add_symbol(symbol)
        chunk = _INVISIBLE.sub("", unicodedata.normalize("NFKC", _TRADE_MARKS.sub(" ", chunk)))
    chunk = _CLITIC.sub(lambda clitic: "nt" if clitic[1] else "", chunk)  # Sam's is Sam, and don't is dont.
    for token in _token_pattern(is_ascii=chunk.isascii()).finditer(chunk):
        if token[1]:
            builder.add_unspaced(token[1])
        elif token[2]:
            if is_symbol(token[2]):
                builder.add_symbol(token[2])
        else:
            dotted = DOTTED_NAME.match(chunk, token.start() - 1) if token.start() else None
            if dotted:
                builder.add_dotted_name(dotted[0][:_MAX_TERM])
            builder.add_token(token[0])
    return builder.chunk()


def _normalises_to_letters(character: str) -> bool:
    """Tell whether a character is a symbol that NFKC turns into letters, as it does ™ and №."""
    return is_symbol(character) and any(map(str.isalnum, unicodedata.normalize("NFKC", character)))


class _ChunkBuilder:
    """Collects the terms of one chunk, token by token."""

    def __init__(self, codes: tuple[str, ...]) -> None:
        self._codes = codes
        self._forms: list[tuple[int, str]] = []
        self._terms: list[str] = []
        self._extras: list[tuple[int, str]] = []
        self._words: list[str] = []

    def chunk(self) -> Chunk:
        return Chunk(tuple(self._terms), tuple(dict.fromkeys(self._extras)), tuple(self._words), tuple(self._forms))

    def add_unspaced(self, run: str) -> None:
        """Add each character as a term, and each pair of them as an extra, since the ends of words are not known."""
        for at in range(len(run) - 1):
            self._add_extra(run[at : at + 2], offset=at)
        self._terms += run

    def add_symbol(self, symbol: str) -> None:
        """Add a symbol as an extra. It takes no position, so that a phrase can run across it."""
        self._add_extra(symbol)

    def add_dotted_name(self, name: str) -> None:
        """Add a name such as `.env` as an extra, with its dot."""
        self._add_extra(name.lower())
        self._words.append(name.lower())

    def add_token(self, token: str) -> None:
        """Add a word or an identifier, with the other ways in which a date or a version may be asked for."""
        date = _DATE.match(token)
        if date:  # So that "14 March" finds 2026-03-14.
            self._add_extra(stem(MONTHS[int(date[1]) - 1]), offset=1)
            self._add_extra(str(int(date[2])), offset=2)
        for text, is_word in _split_identifier(token):
            folded = fold_word(text)
            if not is_word:
                self._add_extra(term_of(folded))
                self._words.append(folded[:_MAX_TERM])
            elif folded:
                self._add_word(text, folded)
            version = _VERSION.match(folded[:_MAX_TERM])
            if version:  # So that 4.12 and 4.12.7 find v4.12.7.
                self._add_extra(version[1])
                self._add_extra(version[1] + version[2])
                self._add_extra(folded[:_MAX_TERM].removeprefix("v"))

    def _add_word(self, text: str, folded: str) -> None:
        """Add one word's term at the next position, with its camel-case parts and its stems in other languages."""
        parts = [fold_word(part) for part in _camel_case_parts(text)]
        for part in parts:
            self._add_extra(stem(part))
        ordinal = _ORDINAL.fullmatch(folded)
        if ordinal:
            self._add_extra(ordinal[1])
        if folded in STOP_WORDS and len(text) > 1 and text.isupper():
            self._add_extra(text)  # IT, US
        self._forms += [(len(self._terms), form) for form in _forms(text, folded, self._codes)]
        self._terms.append(stem(folded))
        self._words += [folded[:_MAX_TERM], *parts]

    def _add_extra(self, term: str, offset: int = 0) -> None:
        """Add a term that takes no position of its own. `offset` counts from the position of the next term."""
        self._extras.append((len(self._terms) + offset, term))


def _forms(text: str, folded: str, codes: tuple[str, ...]) -> list[str]:
    """Return a word's stems in other languages. Each starts with its language's code, to differ from any other term."""
    if len(folded) > _MAX_TERM or folded[-1].isdigit():
        return []
    script = languages.script(folded)
    forms = []
    for code in codes:
        language = languages.LANGUAGES[code]
        if language.script == script and folded not in languages.stop_words(code):
            forms.append(f"{code}{_FORM_SEPARATOR}{fold_word(languages.stem(text.lower(), language.stemmer))}")
    if script in AFFIX_SCRIPTS and not is_stop_word(folded):
        forms += [f"{languages.by_script(folded)}{_FORM_SEPARATOR}{bare}" for bare in affix_readings(folded, script)]
    return forms


def _split_identifier(text: str, level: int = 0) -> Iterator[tuple[str, bool]]:
    """Yield the pieces of an identifier, each with whether it is a single word.

    Besides its words, `src/a_b.py` gives `src/a_b.py`, `a_b.py` and `a_b`, each just before its first word.
    """
    if level == len(_SEPARATORS) or text.isalnum():
        yield text, True
        return
    pieces = [piece for piece in _SEPARATORS[level].split(text) if piece]
    if len(pieces) > 1:
        yield text, False
    for piece in pieces:
        yield from _split_identifier(piece, level + 1)


def term_of(word: str) -> str:
    """Return the one term that `get_user`, `get-user` and `getuser` share. A separator between two digits stays."""
    return stem(re.sub(r"(?<!\d)[-_]+|[-_]+(?!\d)", "", word))


def _camel_case_parts(word: str) -> list[str]:
    """Split a word such as `getUserName` or `postgres16` into its parts. A plain word or a hash has none."""
    if len(word) > 60 or not re.fullmatch(r"[A-Za-z]{3,}\d*|(?:[A-Za-z]+\d+)(?:[A-Z][a-z]{2,})+\d*", word):
        return []
    parts = _CAMEL_CASE_PARTS.findall(word) + re.findall(r"[A-Z]+\d+(?=[A-Z])", word)  # S3 of S3Client
    return parts if len(parts) > 1 else []

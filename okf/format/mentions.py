"""Find what a text names: words that look like paths or like symbols, and the error messages that it quotes.

Nothing here looks at the project. `anchors/inference.py` resolves the words when a memory is written, and
`recall/nearby.py` compares them with the file that an agent has opened.
"""

from collections.abc import Iterator
from typing import NamedTuple

from okf.format.text import lazy_pattern

MAX_TEXT = 20_000  # characters of a text that are read
_MOST = 60  # of each kind
_LONGEST_WORD = 300

# Paths and symbols

# Scripts such as Japanese put no space after a word, so a word also ends where they begin.
_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
_URL = lazy_pattern(r"\b[a-z]{3,6}://\S+")
_MAY_HAVE_PATH = lazy_pattern(r"\.\S|file")
_PATH_LIKE = lazy_pattern(rf"(?:[^\W{_UNSPACED}]|[./\\@()\[\]$+~#:-])+")
_PATH = lazy_pattern(r"(?:.*/)?(?:[^/]*[^/.]{2}\.[A-Za-z]\w{0,9}|\.[A-Za-z][\w.-]+|[A-Z][a-z]+file)|.+/.+\.\w+")
_LOCATION = lazy_pattern(r"(?:#|::?)[^/]*$")  # as in `a.py#main` and `a.py:12`
_NAME = lazy_pattern(r"(?a)(?<![\w/.-])(`?)([A-Za-z_]\w*+(?:(?:\.|::|#)[A-Za-z_]\w*+)*+)(?![/-])([(`]?)")
_LINE = lazy_pattern(r"L\d+")  # as in `a.py#L12`
_SPELT_AS_CODE = lazy_pattern(r"_|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|\w\w\.\w\w")
_IN_BACKTICKS = lazy_pattern(r"(?<!`)`([^`\n]{1,60})`")
_IDENTIFIER = lazy_pattern(r"\w+")
_SENTENCE_START = lazy_pattern(r"(?:\A|[.!?:\n])\W*\Z")
# After a dot, these end the name of a file or of a host. Any other word there is taken for a member.
_FILE_ENDINGS = frozenset(
    """
    py pyi js jsx mjs cjs ts tsx go rs java kt rb php cs c h cc cpp hpp swift scala sh ps1 sql md mdx mdc rst txt json
    jsonc toml yaml yml ini cfg lock html css scss xml csv com org net io dev
    """.split()  # noqa: SIM905
)


class Mentions(NamedTuple):
    """The words of a text that may name something in the project, each once and in order."""

    paths: list[str]  # whole, or only their ends, as in `core.py`
    symbols: list[str]  # written as code, with dots between their parts: `send()`, `ctx.invoke`, `max_size`
    capitalised: list[str]  # Such a word in mid-sentence may be a class, or only a proper noun.


def find(text: str) -> Mentions:
    """Collect the words in the first `MAX_TEXT` characters of a text that may name a file or a symbol."""
    text = _URL.sub(" ", text[:MAX_TEXT])
    names = list(_names(text))
    symbols = [name for name, is_code in names if is_code]
    capitalised = [name for name, is_code in names if not is_code]
    return Mentions(_distinct(list(_paths(text))), _distinct(symbols), _distinct(capitalised))


def has_any(text: str) -> bool:
    """Tell whether `find` or `code_words` would find anything. It stops at the first word, so it is far quicker."""
    text = text[:MAX_TEXT]
    if any(_IDENTIFIER.search(match[1]) for match in _IN_BACKTICKS.finditer(text)):
        return True
    text = _URL.sub(" ", text)
    return any(_names(text)) or any(_paths(text))


def _names(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each word that may name a symbol, and whether it is written as code and not merely with a capital."""
    for match in _NAME.finditer(text):
        opening, name, closing = match.groups()
        is_in_file = text.endswith(("#", "::"), 0, match.start()) and _follows_file(text, match.start())
        is_plain_word = name.islower() and name.isalpha() and not closing and not is_in_file
        if len(name) < 3 or len(name) > _LONGEST_WORD or is_plain_word:
            continue
        dotted = name.replace("::", ".").replace("#", ".")
        is_in_file = is_in_file or (dotted != name and _without_file(dotted) != dotted)
        name = _without_file(dotted)
        if _LINE.fullmatch(name):
            continue
        is_constant = name.isupper() and text.startswith((" = ", "="), match.end())
        is_call = closing == "(" and not text.startswith("(s)", match.end() - 1)
        if name and (is_call or is_constant or is_in_file or (opening and closing) or _SPELT_AS_CODE.search(name)):
            yield name, True
        elif name.isalnum() and name[0].isupper() and not _starts_sentence(text, match.start()):
            yield name, False


def _paths(text: str) -> Iterator[str]:
    """Yield the words that look like a file's path or name, without the punctuation around them."""
    if not _MAY_HAVE_PATH.search(text):  # The next pattern is slow to compile.
        return
    for word in _PATH_LIKE.findall(text):
        if len(word) <= _LONGEST_WORD and ("." in word[:-1] or "file" in word):
            for part in word.replace("\\", "/").split("]("):  # A Markdown link may have a path on either side.
                path = _LOCATION.sub("", _without_punctuation(part)).removeprefix("./")
                if _PATH.fullmatch(path) or (path[1:2] == "." and path[2:] in _FILE_ENDINGS):  # `a.py`, and not `e.g`
                    yield path


def _without_punctuation(word: str) -> str:
    """Strip a sentence's punctuation from a path. Brackets and `@` inside a path are part of it."""
    word = word.rstrip(".:)]-").lstrip("@:-")
    for opening, closing in ("()", "[]"):
        if word.count(opening) > word.count(closing):
            word = word.partition(opening)[2]
    return word


def _without_file(name: str) -> str:
    """Return what follows a file's name in a dotted word: `main` of `cli.py.main`, and nothing of `cli.py`."""
    parts = name.split(".")
    endings = [place for place, part in enumerate(parts) if place and part in _FILE_ENDINGS]
    return ".".join(parts[endings[-1] + 1 :]) if endings else name


def _follows_file(text: str, offset: int) -> bool:
    """Tell whether the word at an offset is written as a part of a file, as in `src/cli.py#main`."""
    before = text[max(offset - 12, 0) : offset].rstrip("#:")
    return "." in before and before.rpartition(".")[2] in _FILE_ENDINGS


def _starts_sentence(text: str, offset: int) -> bool:
    return _SENTENCE_START.search(text[max(offset - 8, 0) : offset]) is not None


def _distinct(words: list[str]) -> list[str]:
    return list(dict.fromkeys(words))[:_MOST]


def code_words(text: str) -> set[str]:
    """Return each word of a text that is written as code, or with a capital in mid-sentence."""
    named = find(text)
    parts = {part for name in (*named.symbols, *named.capitalised) for part in name.split(".")}
    quoted = _IDENTIFIER.findall(" ".join(_IN_BACKTICKS.findall(text[:MAX_TEXT])))
    return parts.union(_distinct(quoted))


def words(source: str) -> set[str]:
    """Return all the identifiers in some source code."""
    return set(_IDENTIFIER.findall(source))


def is_distinctive(symbol: str) -> bool:
    """Tell whether a name could not be an ordinary word, as `max_size` and `ctx.invoke` could not, and `send` could."""
    return not symbol.startswith("__") and _SPELT_AS_CODE.search(symbol) is not None


# Quoted error messages

_QUOTED = lazy_pattern(r'`([^`\n]{20,300})`|"([^"\n]{20,300})"|“([^”\n]{20,300})”')
_ERROR_START = lazy_pattern(r"\b[A-Z]\w*(?:Error|Exception): .+|\b(?:[Ee]rror|ERROR|fatal|FATAL|panic)(?:\[\w+\])?: .+")
_COMPLAINT = lazy_pattern(
    r"(?i)\b(?:error|exception|fatal|panic|failed|cannot|can't|could not|unable to|not found|no such|denied|refused"
    r"|invalid|unexpected|unknown|undefined|unsupported|timed out|is not|does not|already|too (?:many|long|large))\b"
)
_VARYING = lazy_pattern(r"\.\.\.|…|<[^<>\n]{1,40}>|\$?\{[^{}\n]{1,40}\}|\$\w+|%[sdv]|[\w.~-]{0,100}/\S*|\d+")
_SHORTEST_MESSAGE = 20  # characters
_MOST_MESSAGES = 12


def quoted_errors(text: str) -> list[str]:
    """List the error messages that a text quotes, in lower case.

    Of each, only the longest part without a number, a path or a placeholder is kept, since those differ each time.
    """
    text = text[:MAX_TEXT]
    quoted = ("".join(groups) for groups in _QUOTED.findall(text))
    messages = [one for one in quoted if _COMPLAINT.search(one) or _ERROR_START.search(one)]
    messages += [line[:300].partition("`")[0] for line in _ERROR_START.findall(text)]
    fixed_parts = (max(_VARYING.split(message), key=len).strip(" .,:;'\"()") for message in messages)
    kept = [" ".join(part.casefold().split()) for part in fixed_parts if len(part) >= _SHORTEST_MESSAGE]
    return list(dict.fromkeys(one for one in kept if one.count(" ") >= 2))[:_MOST_MESSAGES]

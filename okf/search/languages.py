"""Detect a text's languages, and give their stemmers and stop words."""

import threading
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

import Stemmer

from okf.format.text import fold_word, lazy_pattern

# English words that the stemmer does not handle

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are arent as at be because been before being both but by
    can cant could couldnt did didnt do does doesnt doing dont during each for from had has hasnt have
    havent having he her here hers herself him himself his how i if in into is isnt it its itself just me
    might more most my myself no nor not of on onto or other our ours ourselves shall she should shouldnt
    so some such than that the their theirs them themselves then there these they this those to too us
    very was wasnt we were werent what when where which while who whom whose why will with wont would
    wouldnt you your yours yourself
    """.split()  # noqa: SIM905
)

# Each group is a word and its irregular forms. Forms that are common words themselves (left, bit) are omitted.
_FORMS = """
    analysis analyses, become became, begin began begun, bind bound, blow blew blown, break broke broken,
    bring brought, build built, buy bought, catch caught, child children, choose chose chosen, come came,
    criterion criteria, deal dealt, dig dug, draw drew drawn, drink drank drunk, drive drove driven,
    eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
    foot feet, forbid forbade forbidden, forget forgot forgotten, freeze froze frozen, get got gotten,
    give gave given, go goes went gone, grow grew grown, half halves, hang hung, hear heard, hide hid hidden,
    hold held, index indices, keep kept, knife knives, know knew known, lead led, learn learnt, lend lent,
    lose lost, make made, man men, matrix matrices, mean meant, meet met, mouse mice, override overrode
    overridden, overwrite overwrote overwritten, pay paid, person people, rebuild rebuilt, rewrite rewrote
    rewritten, ride rode ridden, rise risen, run ran, say said, see saw seen, seek sought, sell sold,
    send sent, shake shook shaken, shelf shelves, shoot shot, show shown, shrink shrank shrunk,
    sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, spin spun, stand stood,
    steal stole stolen, stick stuck, strike struck, swim swam swum, take took taken, teach taught,
    tell told, think thought, throw threw thrown, tooth teeth, understand understood, vertex vertices,
    wake woke woken, wear wore worn, wife wives, win won, woman women, write wrote written
"""
IRREGULAR = {form: group.split()[0] for group in _FORMS.split(",") for form in group.split()[1:]}

# Words too general to make a note relevant by themselves.
GENERAL_WORDS = """
    able add always another anything around ask back bad begin best better big bring call care case change come
    common day different done down easy else end enough even ever every example explain far fast feel few find
    first get give go good great happen hard help high home hour idea keep kind know large last late least leave
    less let like little live long look lot low main make many mean minute month move much must name near need
    never new next nice now number off often old once one only open out over own part people per place play please
    point put quick really reason recommend right run same say second see set short show side simple since small
    something soon start still stop take tell thing think three through time tip today top try turn two under until
    up use usual want way week well whether without work world would year yet
""".split()  # noqa: SIM905

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


# Other languages
#
# A word outside the Latin script is stemmed as its script's most common language. Any other language must be detected.

_LONGEST_STOP_WORD = 4  # letters, in the ISO lists, whose longer entries include words such as "work" and "system"
_ENGLISH_SHARE = 0.2  # of a text's words that are English stop words, from which it is taken as English
_LEAST_SHARE = 0.08  # of a text's words that must point to a language
_FEWEST_WORDS = 4
_CONVINCING_EVIDENCE = 1.5  # from which a text counts as foreign
_COMPOUND_LENGTH = 17  # letters
# Other languages' stop words that are words of English, or of code.
_ALSO_ENGLISH = frozenset(
    """
    per via over ten men one man dir bin var del os sin son hat war mine come fort met door pod pro plus pre net par
    tag max min go use site mod opt sub ca co dev doc end era far gun sea sob ton top us van yes able
    """.split()  # noqa: SIM905
)
_LONGER_STOP_WORDS = frozenset(word for word in STOP_WORDS if len(word) > 1)
_CLOSE_SECOND = 0.6  # of the best language's evidence
_MOST_LANGUAGES = 3
_PLAIN_WORD = lazy_pattern(r"""(?<![^\s("'’«„¿¡])[^\s!-@\[-`{-~«»„“”’¿¡।،؟]+(?=[)"'’»“,.;:!?।،؟]*(?:\s|$)|['’])""")
_NOT_LATIN = lazy_pattern("[^\0-\u036f\u1e00-\u1eff]")
_local = threading.local()  # A stemmer is not thread-safe.


class Language(NamedTuple):
    """A language's Snowball stemmer, and the signs by which it is detected."""

    stemmer: str
    script: str = "latin"
    letters: str = ""  # that few other languages of its script have
    compounds: bool = False  # It writes compound nouns as one word.
    stop_words: str = ""  # only where no library has any


class Detected(NamedTuple):
    codes: list[str]  # of its languages, apart from English and those that its script implies
    foreign: float  # the share of its prose that is not in English


# By ISO 639-1 code. The first of each script is its default, and the earlier of two wins a tie.
LANGUAGES = {
    "de": Language("german", letters="äöüß", compounds=True),
    "es": Language("spanish", letters="ñáíóú"),
    "fr": Language("french", letters="éèêçàùœ"),
    "pt": Language("portuguese", letters="ãõçêáíóú"),
    "it": Language("italian", letters="àèìòù"),
    "nl": Language("dutch", compounds=True),
    "pl": Language("polish", letters="ąćęłńśźż"),
    "tr": Language("turkish", letters="çğış"),
    "id": Language("indonesian"),
    "sv": Language("swedish", letters="åäö", compounds=True),
    "da": Language("danish", letters="åæø", compounds=True),
    "no": Language("norwegian", letters="åæø", compounds=True),
    "fi": Language("finnish", letters="äö", compounds=True),
    "cs": Language("czech", letters="čěřšůýžáí"),
    "ro": Language("romanian", letters="ăâîșțşţ"),
    "hu": Language("hungarian", letters="őűáéöü", compounds=True),
    "hr": Language("serbian", letters="čćđšž"),
    "ca": Language("catalan", letters="àèòç·"),
    "lt": Language("lithuanian", letters="ąėęįųūš"),
    "et": Language("estonian", letters="õäöü", compounds=True),
    "eu": Language("basque"),
    "ga": Language("irish", letters="áéíóú"),
    "eo": Language("esperanto", letters="ĉĝĥĵŝŭ"),
    "st": Language("sesotho"),
    "ru": Language("russian", "cyrillic"),
    "sr": Language("serbian", "cyrillic", letters="ђјљњћџ", stop_words="је су се од"),
    "ar": Language("arabic", "arabic"),
    "fa": Language("persian", "arabic", letters="پچژگکی"),
    "he": Language("", "hebrew"),  # Snowball has no stemmer for it.
    "yi": Language("yiddish", "hebrew", letters="װױײ", stop_words="און איז ניט נישט די דער דאס מיט פון"),
    "hi": Language("hindi", "devanagari"),
    "ne": Language("nepali", "devanagari", stop_words="छ छन् छैन र पनि यो त्यो थियो"),
    "el": Language("greek", "greek"),
    "hy": Language("armenian", "armenian"),
    "ta": Language("tamil", "tamil", stop_words="ஒரு மற்றும் இந்த அந்த இது அது என்று என்ன"),
}
# The last letter of each block of Unicode, in order.
_SCRIPT_ENDS = {
    "\u036f": "latin",
    "\u03ff": "greek",
    "\u052f": "cyrillic",
    "\u058f": "armenian",
    "\u05ff": "hebrew",
    "\u06ff": "arabic",
    "\u08ff": "other",
    "\u097f": "devanagari",
    "\u0b7f": "other",
    "\u0bff": "tamil",
    "\u1dff": "other",
    "\u1eff": "latin",
}
_DEFAULTS = {language.script: code for code, language in reversed(LANGUAGES.items()) if language.script != "latin"}


@cache
def _script_of(letter: str) -> str:
    return next((script for last, script in _SCRIPT_ENDS.items() if letter <= last), "other")


def script(word: str) -> str:
    """Return the script of a word's last letter, since the end is where a word inflects."""
    return _script_of(word[-1:])


def by_script(word: str) -> str | None:
    """Return the language that a word's script implies, or None for the Latin script and unknown ones."""
    return _DEFAULTS.get(script(word))


def stem(word: str, stemmer: str) -> str:
    """Stem a word with the Snowball stemmer of that name. With no name, return the word."""
    if not stemmer:
        return word
    stemmers = vars(_local)
    if stemmer not in stemmers:
        stemmers[stemmer] = Stemmer.Stemmer(stemmer, 0)
    stemmed: str = stemmers[stemmer].stemWord(word)
    return stemmed or word


@cache
def _snowball_lists() -> dict[str, Iterable[str]]:
    """Return Snowball's stop words by language. Whoosh has them for about half of the languages."""
    from whoosh.lang.stopwords import stoplists

    return dict(stoplists)


@cache
def stop_words(code: str) -> frozenset[str]:
    """Return a language's stop words, folded."""
    words = LANGUAGES[code].stop_words.split() or _snowball_lists().get(code, ())
    if not words:
        import stopwordsiso

        words = [word for word in stopwordsiso.stopwords(code) if len(word) <= _LONGEST_STOP_WORD]
    return frozenset(map(fold_word, words))


def detect(text: str, among: Collection[str] = LANGUAGES) -> Detected:
    """Detect the languages of a short text.

    A wrong code only adds stems, so weak evidence is enough for one. To count as `foreign` takes more.
    """
    if _is_plainly_english(text):
        return Detected([], foreign=0.0)
    words = [word.lower() for word in _PLAIN_WORD.findall(text) if not (word.isupper() and word.isascii())]
    by_scripts = {"latin": words}
    if not text.isascii():
        by_scripts = {"latin": []}
        for word in words:
            by_scripts.setdefault(script(word), []).append(word)
    latin = by_scripts.pop("latin")
    codes = [
        code for name, some in by_scripts.items() if name in _DEFAULTS for code in _likely_languages(some, name, among)
    ]
    english = sum(len(word) > 1 and word in STOP_WORDS for word in latin)
    is_mostly_latin = 2 * len(latin) >= len(words)  # Otherwise they are names and commands.
    likely = _likely_languages(latin, "latin", _worth_trying(latin, english, among)) if is_mostly_latin else {}
    codes += likely
    if max(likely.values(), default=0) >= _CONVINCING_EVIDENCE:
        return Detected(codes, foreign=1.0)
    if text.isascii():
        return Detected(codes, foreign=0.0)
    # By letters, since some scripts have no spaces. Code and paths are in no language.
    other_letters = sum(letter.isalpha() for letter in _NOT_LATIN.findall(text))
    accented = 0 if english > 1 else sum(len(word) for word in latin if not word.isascii())  # as in Vietnamese
    return Detected(codes, foreign=(other_letters + accented) / max(other_letters + sum(map(len, latin)), 1))


def _is_plainly_english(text: str) -> bool:
    """Tell quickly whether a text is English. It passes only texts that the full detection would pass."""
    if not text.isascii():
        return False
    pieces = text.split()
    most_words = len(pieces) + sum(map(text.count, "'\"("))
    return sum(map(_LONGER_STOP_WORDS.__contains__, pieces)) >= max(_ENGLISH_SHARE * most_words, 2)


def _worth_trying(words: list[str], english: int, among: Collection[str]) -> Collection[str]:
    """Return the languages to test for words in the Latin script, of which `english` are English stop words.

    Most text is English, and should not pay for the other languages, least of all for loading the ISO lists.
    """
    if not "".join(words).isascii() or (not english and len(words) >= _FEWEST_WORDS):
        return among
    if english >= max(_ENGLISH_SHARE * len(words), 2):
        return ()
    return [code for code in among if code in _snowball_lists()]


def _likely_languages(words: list[str], script_name: str, among: Collection[str]) -> dict[str, float]:
    """Return the likeliest languages of some words in one script, each with its evidence.

    A language's stop words, its special letters and long compounds count for it, and English stop words against it.
    """
    if not words or not among:
        return {}
    distinct = set(words)
    folded = {fold_word(word) for word in distinct}
    english = folded & STOP_WORDS
    # A single letter is more often a variable or a flag.
    significant = {word for word in folded - english - _ALSO_ENGLISH if len(word) > 1 or not word.isascii()}
    accented = [set(word) for word in distinct if not word.isascii()]
    has_compound = not english and any(len(word) >= _COMPOUND_LENGTH for word in distinct)
    evidence = {}
    for code, language in LANGUAGES.items():
        if code in among and language.script == script_name and code != _DEFAULTS.get(script_name):
            with_letters = sum(not letters.isdisjoint(language.letters) for letters in accented)
            against = len(english - stop_words(code))
            evidence[code] = len(significant & stop_words(code)) + (with_letters - against) / 2
            if has_compound and language.compounds:
                evidence[code] += 1
    least = max(_LEAST_SHARE * len(distinct), _CLOSE_SECOND * max(evidence.values(), default=0))
    if script_name in _DEFAULTS:  # It must do better than the default, with which it shares many words.
        least = max(least, len(significant & stop_words(_DEFAULTS[script_name])) + 0.5)
    likely = sorted((code for code in evidence if evidence[code] >= least), key=lambda code: -evidence[code])
    return {code: evidence[code] for code in likely[:_MOST_LANGUAGES]}

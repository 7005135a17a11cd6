"""Match the words of one simple command against a guard's pattern. docs/guards.md states the rules."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

_SHORT_OPTIONS = re.compile(r"-[A-Za-z]{1,3}")  # in a pattern. A longer word is one option, such as `-delete`.
_BEFORE_MESSAGE = ("-m", "-am", "--message")  # What follows is text, even if it looks like an option.
_COUNT = re.compile(r"\d+|auto")


def program_name(word: str) -> str:
    """Return a program's name without its folder, its suffix on Windows, or the version in `pip3` and `python3.12`."""
    name = re.split(r"[/\\]", word)[-1].removesuffix(".exe")
    return re.sub(r"(?<=^pip)[\d.]+$|(?<=^python)[\d.]+$", "", name)


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def matches(pattern: str, command: Sequence[str]) -> bool:
    """Tell whether a command has the pattern's options anywhere, and otherwise consists of the pattern's words."""
    program, *rest = shlex.split(pattern)
    if command[-1] in ("--help", "--version") or not _word_matches(program_name(program), program_name(command[0])):
        return False
    options = [word for previous, word in pairwise(command) if is_option(word) and previous not in _BEFORE_MESSAGE]
    if not all(_has_option(options, word) for word in rest if is_option(word)):
        return False
    wanted = [word for word in rest if not is_option(word)]
    if program == "*":
        wanted.insert(0, "*")
    if rest and is_option(rest[-1]):  # The option is what is forbidden, whatever it is applied to.
        wanted.append("*")
    return _arguments_match(wanted, command)


def _has_option(options: list[str], wanted: str) -> bool:
    """Tell whether an option is among those given, perhaps with a value. `-rf` is also found in `-f -r` or `-rfv`."""
    if any(_word_matches(wanted, option) or option.startswith(f"{wanted}=") for option in options):
        return True
    letters = "".join(option for option in options if option[1:].isalpha())
    return bool(_SHORT_OPTIONS.fullmatch(wanted)) and set(wanted) <= set(letters)


def _arguments_match(wanted: list[str], command: Sequence[str]) -> bool:
    """Tell whether the arguments that are no options are the wanted ones, where `*` stands for any number of them.

    A word after an option may be that option's value. It is passed over if it is a count, as in `pytest -n 2`, or if
    wanted words are still to come, as in `git -C app push`.
    """
    reached = _past_stars(wanted, {0})  # each number of wanted words that the arguments so far can have matched
    for previous, word in pairwise(command):
        if is_option(word):
            continue
        may_be_value = is_option(previous) and previous != "--" and "=" not in previous
        following = set()
        for count in reached:
            is_done = count == len(wanted)
            if may_be_value and (not is_done or _COUNT.fullmatch(word)):
                following.add(count)
            if not is_done and _word_matches(wanted[count], word):
                following.add(count if wanted[count] == "*" else count + 1)
        reached = _past_stars(wanted, following)
    return len(wanted) in reached


def _past_stars(wanted: list[str], counts: set[int]) -> set[int]:
    """Add to some counts of matched words those that are reached by letting a `*` stand for nothing."""
    reached = set(counts)
    for count, word in enumerate(wanted):
        if word == "*" and count in reached:
            reached.add(count + 1)
    return reached


def _word_matches(wanted: str, word: str) -> bool:
    """Tell whether a word is the wanted one, in which only `*` is a wildcard. `./tests/` counts as `tests`."""
    wanted, word = (text.removeprefix("./").removesuffix("/") for text in (wanted, word))
    return fnmatchcase(word, re.sub(r"[?\[]", r"[\g<0>]", wanted))

"""Remind an agent to store a memory, at the two moments when it has most likely learnt something.

Those are when the user corrects it or states a rule, and when a command that kept failing passes. A reminder is one
line that goes out with a hook's other context, so it costs no turn of the model.
"""

import hashlib
import re
from dataclasses import replace

from okf.clients.events import AgentEvent
from okf.core.context import Context
from okf.format import markdown
from okf.format.text import lazy_pattern
from okf.store.conversations import Failing, NudgeState
from okf.store.pauses import Pauses

MOST = 2  # in a conversation
AFTER_RULE = (
    "okf: if the user has just stated a rule or a correction that will hold in later tasks, store it now with "
    "memory_store, in one sentence that names the files or symbols."
)
AFTER_FIX = (
    "okf: this command kept failing and now passes. If the cause is a trap that the code does not show, store it with "
    "memory_store, and quote the error."
)

_LEAST_FAILURES = 2
_MOST_COMMANDS = 10  # that are remembered as failing
_MOST_READ = 4_000  # characters at each end of a prompt

_CLAUSE = r"(?:^|[.!?;:,(—–]\s*|\s-\s|\b(?:and|but|also|please|btw|fyi)\s+)"
_DO_NOT = r"(?:don'?t|do not)"
_IN_SENTENCE = r"(?:[^.!?\n]|\.(?=\w)){1,80}"  # a dot inside a file's name ends no sentence
_TEACHING = lazy_pattern(
    "|".join(
        [
            # A rule
            rf"{_CLAUSE}(?:always|never(?! ?mind| seen| heard| thought)|{_DO_NOT} ever) (?!\w+(?:s|ed|ing)\b(?<!ss))\w",
            r"\bwe(?: always| never| only ever|'re not allowed)\b",
            rf"\bwe {_DO_NOT} (?:use|do|allow|commit|put|mock|edit|touch)\b",
            rf"{_CLAUSE}we (?:use|prefer|keep|write|do|only|tried|decided|agreed|dropped|moved (?:off|away))\b",
            rf"{_CLAUSE}(?:every|all|any) (?:[\w-]+ ){{1,4}}(?:must|ha(?:s|ve) to|needs?|go(?:es)? (?:through|in))\b",
            rf"{_CLAUSE}(?:when|whenever|any ?time|every time) you (?:change|add|touch|edit|update|write|create)\b",
            r"\b(?:is|are|'s) (?:\w+ )?(?:on purpose|intentional|deliberate|by design)\b(?!\?)",
            r"\b(?:repo|project|codebase)-wide\b|\b(?:goes for|applies to) (?:the whole|all|every)",
            r"\b(?:from now on|going forward|in (?:the )?future,|for future reference|next time,|for next time)",
            r"\b(?:our|the|team|house|project) (?:convention|policy|rule|house style|standard) (?:here )?(?:is|says)\b",
            r"\bin this (?:repo|repository|project|codebase|team)\b(?![^.!\n]*\?)",
            rf"{_CLAUSE}(?:remember(?: that| this|[:,])|(?:keep|bear) in mind|rule:)",
            rf"{_CLAUSE}(?:fyi\b|heads[ -]up|just so you know)",
            r"\b(?:must|has to|have to|you should|we should|needs? to) (?:always|never)\b",
            # A correction
            rf"\A\W*(?:no+|nope|wrong|stop|ugh|argh)\b[\s,.!:—–-]+(?:{_DO_NOT}|we\b|use\b|not\b|never\b|that|you\b|it's)",
            r"\A\W*(?:actually,? (?:use|we)\b|(?:that'?s|that is) (?:wrong|incorrect|not right)\b)",
            r"\bi (?:already |just )?(?:told you|said not|asked you not)\b|\bhow many times\b",
            r"\b(?:that'?s|that is|this is) not (?:how|where|the way) (?:we|it|you|that|those)\b",
            r"\byou (?:keep \w+ing|shouldn'?t|should not|should have|should've|weren'?t supposed|aren'?t supposed)\b",
            rf"\byou (?:(?:missed|forgot|left (?:it |that )?out)\b|\w+ed\b{_IN_SENTENCE}\bagain\b)|\bagain with the\b",
            rf"\b(?:that'?s|that is) the wrong {_IN_SENTENCE}\buse\b",
            rf"{_CLAUSE}(?:stop|quit) \w{{2,}}ing\b",
            rf"\b{_DO_NOT} (?:use|edit|touch|add|put|call|run|import|mock|commit)\b{_IN_SENTENCE}"
            r"(?:\b(?:by hand|directly|anywhere|ever|again|in this (?:repo|project|codebase))\b|[,;] (?:we|use)\b)",
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = lazy_pattern(r'"[^"\n]{1,300}"|(?m:^>.*)')
_QUESTION = lazy_pattern(rf"(?im)(?:^|(?<=[.!?] ))(?:is|are|do|does|did|should|what|which|where|when) {_IN_SENTENCE}\?")
# What comes before the command proper, and after it
_PREFIX = lazy_pattern(r"\s*(?:(?:cd|export|source|\.) [^;&\n]*(?:&&|;|\n)|\w+=\S*\s|(?:env|time|sudo|timeout \S+)\s)")
_SUFFIX = lazy_pattern(r"\s\d?>|[|;&\n]")
# These exit with 1 when they merely find nothing, or a difference.
_QUERIES = frozenset({"grep", "rg", "ls", "cat", "find", "test", "[", "diff", "which", "sed", "head", "tail", "okf"})


def after(context: Context, state: NudgeState, event: AgentEvent, *, is_stored: bool) -> tuple[NudgeState, str]:
    """Return the state after an event, and a reminder if one is due.

    `is_stored` tells that a memory already says what the prompt says.
    """
    if state.given >= MOST:
        return state, ""
    reminder = ""
    if event.is_prompt and not is_stored and is_teaching(event.text):
        reminder = AFTER_RULE
    elif event.command and (event.has_failed or state.failing):
        state, reminder = _after_command(context, state, event)
    if not reminder or not _may_store(context):
        return state, ""
    return replace(state, given=state.given + 1), reminder


def is_teaching(prompt: str) -> bool:
    """Tell whether a prompt, in English, corrects the agent or states a rule.

    Code, quotations and questions do not count.
    """
    text = prompt if len(prompt) <= 2 * _MOST_READ else f"{prompt[:_MOST_READ]}\n{prompt[-_MOST_READ:]}"
    own_words = _QUOTED.sub(" x ", markdown.without_fenced_code(text)).replace("’", "'")
    return _TEACHING.search(_QUESTION.sub("", own_words)) is not None


def _after_command(context: Context, state: NudgeState, event: AgentEvent) -> tuple[NudgeState, str]:
    """Count a command's failure. If it passes after several, and nothing was stored meanwhile, return the reminder."""
    name = _identity(event.command)
    if not name:
        return state, ""
    failing = dict(state.failing)
    earlier = failing.pop(name, None)
    writes = repr(context.store.marker.position())
    if event.has_failed:
        failing[name] = Failing(earlier.times + 1, earlier.writes) if earlier else Failing(1, writes)
    is_mended = not event.has_failed and earlier and earlier.times >= _LEAST_FAILURES and earlier.writes == writes
    return replace(state, failing=dict(list(failing.items())[-_MOST_COMMANDS:])), AFTER_FIX if is_mended else ""


def _identity(command: str) -> str:
    """Hash a command's program and arguments, without the options, variables and pipes that change between tries.

    Return nothing for a command whose failure is no fault.
    """
    command = command[:_MOST_READ]
    while prefix := _PREFIX.match(command):
        command = command[prefix.end() :]
    words = [word for word in _SUFFIX.split(command)[0].split() if not word.startswith("-")]
    if not words or words[0] in _QUERIES:
        return ""
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:12]


def _may_store(context: Context) -> bool:
    """Tell whether a write would be taken: the vault is writable, and no session in this checkout is paused."""
    return not context.vault.read_only and not Pauses(context.store.state).any_open(context.store.clock())

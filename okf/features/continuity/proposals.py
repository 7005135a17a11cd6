"""The guards between what a model proposes from a capture and the draft queue."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from okf import call
from okf.clients import transcripts
from okf.core.change import apply
from okf.core.context import Context
from okf.core.write import Fact
from okf.errors import InvalidInput
from okf.features.continuity import captures
from okf.format import content, meta, secrets
from okf.format.note import Note
from okf.format.text import nfc
from okf.reports import Capture
from okf.search.service import telling_terms
from okf.store.keys import Ref, check_namespace
from okf.types import Stored

MOST = 5  # from one capture
# What lasts, with the type of its memory.
KINDS = {"correction": "Correction", "fix": "Fix", "decision": "Decision", "dead end": "Warning"}
_LONGEST = 600  # characters of a fact, and of its quotation
_FEWEST_QUOTED = 2  # telling words
_LIKE_REJECTED = 0.75  # the share of words that they have in common
# Search takes most of these for filler, but each can turn a fact into its opposite.
_TURNING = re.compile(
    r"(?i)\b(?:not|never|no|instead|rather|without|before|after|off|above|below|only)\b|n['’]t\b|\b\w+[!?]"
)
_PLAIN = str.maketrans("‘’“”–—", "''\"\"--", "*`")  # Models change these as they copy.


class Proposal(NamedTuple):
    text: str
    quote: str
    kind: str = ""
    details: Mapping[str, Any] = {}  # its own type, title and tags

    @staticmethod
    def of(item: Any) -> "Proposal":
        given = item if isinstance(item, Mapping) else {"content": item}
        text = given.get("content") or given.get("text") or given.get("fact")
        kind = meta.text(given.get("kind")).lower().replace("_", " ")
        quote = " ".join(meta.text(given.get("quote")).split())
        details = {name: given[name] for name in ("type", "title", "tags") if given.get(name)}
        return Proposal(" ".join(meta.text(text).split()), quote, kind, details)

    def quoting(self, capture: Capture) -> "Proposal":
        """Give one that has no quotation the sentence of the capture that has most of its words, if one has half."""
        if self.quote:
            return self
        wanted = set(telling_terms(self.text))
        sentences = re.split(r"(?<=[.!?])\s+|\n+", transcripts.without_injected(capture.text))
        shared = {one: len(wanted.intersection(telling_terms(one))) for one in sentences if len(one) <= _LONGEST}
        best = max(shared, key=shared.__getitem__, default="")
        if not best or 2 * shared[best] < len(wanted):
            return self
        return self._replace(quote=re.sub(r"^(?:user|assistant|gemini): ", "", " ".join(best.split())))


def admit(
    context: Context, capture: Capture, proposals: Sequence[Proposal], namespace: str | None, *, author: str | None
) -> list[Stored]:
    """Queue those that pass as drafts, count the known ones, and mark the capture as distilled."""
    home = check_namespace(namespace)
    source = _comparable(transcripts.without_injected(capture.text))
    details = {"namespace": home, "status": "draft", "sources": [captures.as_source(capture)], "generated_by": author}
    accepted: list[Proposal] = []
    facts = []
    known: dict[Ref, None] = {}
    for proposal in proposals:
        flaw = _flaw(proposal, source)
        alike = [] if flaw else _alike(context, home, proposal)
        repeated = [note for note in alike if _repeats(proposal.text, content.statement(note.body))]
        if repeated and meta.status(repeated[0].fields) != "deprecated":
            known[Ref.of(repeated[0].path)] = None
            continue
        if any(_repeats(proposal.text, other.text) for other in accepted):
            continue
        was_rejected = bool(repeated) or any(_was_rejected(proposal, note) for note in alike)
        if flaw or was_rejected or len(accepted) == MOST:
            reason = "it was rejected or retired before" if was_rejected else f"a capture gives at most {MOST} drafts"
            call.warn(f"Dropped {secrets.redact(proposal.text)!r:.80}: {flaw or reason}.")
            continue
        accepted.append(proposal)
        text = content.with_quote(proposal.text, proposal.quote.strip('"“” '))
        facts.append(Fact(context, text, details | {"type": KINDS.get(proposal.kind), **proposal.details}))
    change, placed = apply(context, lambda change: [fact.plan(change) for fact in facts])
    stored = [change.one_of_many(place.ref, place.outcome) for place in placed]
    for ref in known:
        if change.files.read(ref.path) is not None:
            context.store.usage.count(ref.path, "reinforced")
            stored.append(change.one_of_many(ref, "reinforced"))
    captures.mark_distilled(context.home.store, capture)
    return stored


def _flaw(proposal: Proposal, source: str) -> str | None:
    text = proposal.text
    quote = proposal.quote
    if not text or max(len(text), len(quote)) > _LONGEST:
        return f"a fact and its quotation have 1 to {_LONGEST} characters each"
    if not quote:
        return "it has no quotation, and no sentence of the conversation supports it"
    quoted = set(telling_terms(quote))
    if len(quoted) < _FEWEST_QUOTED:
        return "it quotes too little to support it"
    words = re.sub(r"^(?:user|assistant|gemini): ", "", _comparable(quote).strip("\"'.… "))
    if words not in source:
        return "its quotation is not in the conversation"
    if not quoted & set(telling_terms(text)):
        return "its quotation has none of its words"
    try:
        secrets.refuse(f"{text}\n{quote}", "it")
        f"{text}{quote}".encode()
    except (InvalidInput, UnicodeError):
        return "it holds a secret, or is not valid text"
    return None


def _comparable(text: str) -> str:
    return " ".join(nfc(text).translate(_PLAIN).casefold().split())


def _alike(context: Context, namespace: str, proposal: Proposal) -> list[Note]:
    """Current memories first."""
    notes = [*context.search.alike(namespace, proposal.text), *context.search.alike(namespace, proposal.quote)]
    claims = [note for note in notes if meta.concept_type(note.fields) not in meta.RECORD_TYPES]
    return sorted(claims, key=lambda note: meta.status(note.fields) == "deprecated")


def _repeats(new: str, old: str) -> bool:
    """A correction has nearly the words of what it corrects, so one sentence must have them all, in their order."""
    terms = list(dict.fromkeys(telling_terms(new)))
    sentences = re.split(r"(?<=[.!?])\s+|\n", old[:20_000])
    for sentence in [old, *sentences] if len(old) <= _LONGEST else sentences:
        shared = [term for term in dict.fromkeys(telling_terms(sentence)) if term in terms]
        if terms and shared == terms and _turning_words(sentence) == _turning_words(new):
            return True
    return False


def _turning_words(text: str) -> set[str]:
    return {word.lower() for word in _TURNING.findall(text)}


def _was_rejected(proposal: Proposal, note: Note) -> bool:
    """A model words the same thing anew each time, so here likeness is enough."""
    is_from_capture = any(
        meta.text(source.get("resource")).startswith("capture:") for source in meta.mappings(note.fields.get("sources"))
    )
    if not is_from_capture or meta.status(note.fields) != "deprecated" or note.fields.get("superseded_by"):
        return False
    quote = _comparable(content.quote_in(note.body)).strip(". ")
    new_quote = _comparable(proposal.quote).strip('". ')
    old = set(telling_terms(content.statement(note.body)))
    new = set(telling_terms(proposal.text))
    is_same_quote = bool(quote) and (quote in new_quote or new_quote in quote)
    return is_same_quote or len(old & new) >= _LIKE_REJECTED * max(len(old), len(new))

"""Turn the facts that a model or an agent proposes into drafts, if they pass the guards."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from okf import call
from okf.anchors import removed
from okf.clients import transcripts
from okf.continuity import captures
from okf.core.change import apply
from okf.core.context import Context
from okf.core.write import Fact
from okf.errors import InvalidInput
from okf.format import content, mentions, meta, secrets
from okf.format.note import Note
from okf.format.text import nfc
from okf.reports import Capture, Extracted
from okf.search.service import significant_terms
from okf.store.keys import Ref, check_namespace
from okf.types import Stored

MOST_DRAFTS = 5  # from one capture, or one batch of commits
# What lasts, with the type of its memory.
KINDS = {"decision": "Decision", "trap": "Warning", "rule": "Convention", "dead end": "Warning"}
_TYPES = KINDS | {"correction": "Correction", "fix": "Fix"}  # The MCP prompt `distill` also asks for these.
_LONGEST = 600  # characters of a fact, and of its quotation
_FEWEST_QUOTED = 2  # significant words
_LIKE_REJECTED = 0.75  # the share of words that they have in common
# Search takes most of these for filler, but each can turn a fact into its opposite.
_NEGATING = re.compile(
    r"(?i)\b(?:not|never|no|instead|rather|without|before|after|off|above|below|only)\b|n['’]t\b|\b\w+[!?]"
)
_PLAIN = str.maketrans("‘’“”–—＠＄", "''\"\"--@$", "*`")  # Models change these as they copy.


class Source(NamedTuple):
    """A text that a fact may quote."""

    kind: str  # `conversation` or `commit`
    text: str
    citation: dict[str, str]  # the entry for a draft's `sources`

    @staticmethod
    def of_capture(capture: Capture) -> "Source":
        """Take what was said in a capture. It is redacted again, since okf may know more secrets by now."""
        text = secrets.redact(transcripts.without_injected(capture.text))
        return Source("conversation", text, captures.as_source(capture))


class Proposal(NamedTuple):
    """A fact that a model or an agent proposes, with the words of a source that support it."""

    text: str
    quote: str
    kind: str = ""
    details: Mapping[str, Any] = {}  # its own type, title and tags

    @staticmethod
    def of(item: Any) -> "Proposal":
        """Read a proposal from a mapping or a plain text, as models write them."""
        given = item if isinstance(item, Mapping) else {"content": item}
        text = given.get("content") or given.get("text") or given.get("fact")
        kind = meta.text(given.get("kind")).lower().replace("_", " ")
        quote = " ".join(meta.text(given.get("quote")).split())
        details = {name: given[name] for name in ("type", "title", "tags") if given.get(name)}
        return Proposal(" ".join(meta.text(text).split()), quote, kind, details)

    def quoting(self, capture: Capture) -> "Proposal":
        """Add a missing quotation: the sentence of the capture with most of the fact's words, if it has half."""
        if self.quote:
            return self
        wanted = set(significant_terms(self.text))
        sentences = re.split(r"(?<=[.!?])\s+|\n+", transcripts.without_injected(capture.text))
        shared = {one: len(wanted.intersection(significant_terms(one))) for one in sentences if len(one) <= _LONGEST}
        best = max(shared, key=shared.__getitem__, default="")
        if not best or 2 * shared[best] < len(wanted):
            return self
        return self._replace(quote=transcripts.without_speaker(" ".join(best.split())))


def from_agent(context: Context, id: str | None, facts: Sequence[Any], namespace: str | None) -> Extracted:
    """Turn the facts that an agent found in a capture into drafts, and mark the capture as distilled."""
    context.require_writable()
    capture = captures.get(context.home.store, id)
    proposed = [Proposal.of(fact).quoting(capture) for fact in facts]
    stored = admit_proposals(context, [Source.of_capture(capture)], proposed, namespace, author=None)
    captures.mark_distilled(context.home.store, capture)
    return Extracted(stored)


def admit_proposals(
    context: Context,
    sources: Sequence[Source],
    proposals: Sequence[Proposal],
    namespace: str | None,
    *,
    author: str | None,
) -> list[Stored]:
    """Store the proposals that pass the guards as drafts, each citing the source that it quotes.

    A proposal that repeats a stored memory reinforces that memory.
    """
    home = check_namespace(namespace)
    accepted: list[Proposal] = []
    facts = []
    known: dict[Ref, None] = {}
    for proposal in proposals:
        source = _quoted_source(proposal, sources)
        flaw = _reason_to_drop(proposal, source, sources[0].kind)
        if flaw or not source:
            _warn_dropped(proposal, flaw)
            continue
        alike = _similar_notes(context, home, proposal)
        repeated = [note for note in alike if _is_repeat(proposal, source, note)]
        if repeated and meta.status(repeated[0].fields) != "deprecated":
            known[Ref.of(repeated[0].path)] = None
        elif any(_repeats(proposal.text, other.text) for other in accepted):
            continue
        elif repeated or any(_was_rejected(proposal, note) for note in alike):
            _warn_dropped(proposal, "it was rejected or retired before")
        elif len(accepted) == MOST_DRAFTS:
            _warn_dropped(proposal, f"a capture or a batch of commits gives at most {MOST_DRAFTS} drafts")
        elif gone := _code_that_is_gone(context, proposal):
            _warn_dropped(proposal, f"the project no longer has {', '.join(gone)}")
        else:
            accepted.append(proposal)
            text = content.with_quote(proposal.text, proposal.quote.strip('"“” '), source.kind)
            details = {"namespace": home, "status": "draft", "sources": [source.citation], "generated_by": author}
            facts.append(Fact(context, text, details | {"type": _TYPES.get(proposal.kind), **proposal.details}))
    change, placed = apply(context, lambda change: [fact.plan(change) for fact in facts])
    stored = [change.one_of_many(place.ref, place.outcome) for place in placed]
    for ref in known:
        if change.files.read(ref.path) is not None:
            context.store.usage.count(ref.path, "reinforced")
            stored.append(change.one_of_many(ref, "reinforced"))
    return stored


def _warn_dropped(proposal: Proposal, reason: str | None) -> None:
    call.warn(f"Dropped {secrets.redact(proposal.text)!r:.80}: {reason}.")


def _quoted_source(proposal: Proposal, sources: Sequence[Source]) -> Source | None:
    """Find the first source that has a proposal's quotation."""
    words = transcripts.without_speaker(_normalized(proposal.quote).strip("\"'.… "))
    return next((source for source in sources if words in _normalized(source.text)), None)


def _reason_to_drop(proposal: Proposal, source: Source | None, kind: str) -> str | None:
    """Say why a proposal cannot become a draft, if there is a reason. `kind` is that of the sources that were read."""
    text = proposal.text
    quote = proposal.quote
    if not text or max(len(text), len(quote)) > _LONGEST:
        return f"a fact and its quotation have 1 to {_LONGEST} characters each"
    if not quote:
        return f"it has no quotation, and no sentence of the {kind} supports it"
    quoted = set(significant_terms(quote))
    if len(quoted) < _FEWEST_QUOTED:
        return "it quotes too little to support it"
    if not source:
        return f"its quotation is not in the {kind}"
    if not quoted & set(significant_terms(text)):
        return "its quotation has none of its words"
    try:
        secrets.refuse(f"{text}\n{quote}", "it")
        f"{text}{quote}".encode()
    except (InvalidInput, UnicodeError):
        return "it holds a secret, or is not valid text"
    return None


def _code_that_is_gone(context: Context, proposal: Proposal) -> list[str]:
    """List the removed files and symbols that a proposal names.

    A dead end names what was taken out, so it stands as long as anything else that it names is still there.
    """
    names = removed.look_up(context.home.store.project, mentions.find(proposal.text))
    return [] if proposal.kind == "dead end" and names.present else names.gone


def _is_repeat(proposal: Proposal, source: Source, note: Note) -> bool:
    """Tell whether a note says what a proposal says, or was drawn from the same commit, as by a teammate's run."""
    cited = [entry.get("resource") for entry in meta.mappings(note.fields.get("sources"))]
    is_of_same_commit = source.kind == "commit" and source.citation["resource"] in cited
    return is_of_same_commit or _repeats(proposal.text, content.statement(note.body))


def _normalized(text: str) -> str:
    """Fold a text's case, spaces and typography, so that a copied quotation equals its source."""
    return " ".join(nfc(text).translate(_PLAIN).casefold().split())


def _similar_notes(context: Context, namespace: str, proposal: Proposal) -> list[Note]:
    """Find the memories that resemble a proposal or its quotation, current ones first."""
    notes = [*context.search.alike(namespace, proposal.text), *context.search.alike(namespace, proposal.quote)]
    claims = [note for note in notes if meta.concept_type(note.fields) not in meta.RECORD_TYPES]
    return sorted(claims, key=lambda note: meta.status(note.fields) == "deprecated")


def _repeats(new: str, old: str) -> bool:
    """Tell whether a new text says only what one sentence of an old text says.

    A correction has nearly the words of what it corrects, so the sentence must have them all, in their order.
    """
    terms = list(dict.fromkeys(significant_terms(new)))
    sentences = re.split(r"(?<=[.!?])\s+|\n", old[:20_000])
    for sentence in [old, *sentences] if len(old) <= _LONGEST else sentences:
        shared = [term for term in dict.fromkeys(significant_terms(sentence)) if term in terms]
        if terms and shared == terms and _negating_words(sentence) == _negating_words(new):
            return True
    return False


def _negating_words(text: str) -> set[str]:
    """Collect the words of a text that can turn a fact into its opposite."""
    return {word.lower() for word in _NEGATING.findall(text)}


def _was_rejected(proposal: Proposal, note: Note) -> bool:
    """Tell whether a note is a rejected draft of this proposal. A model rewords each time, so likeness is enough."""
    cited = [meta.text(source.get("resource")) for source in meta.mappings(note.fields.get("sources"))]
    was_proposed = any(resource.startswith(("capture:", "commit:")) for resource in cited)
    if not was_proposed or meta.status(note.fields) != "deprecated" or note.fields.get("superseded_by"):
        return False
    quote = _normalized(content.quote_in(note.body)).strip(". ")
    new_quote = _normalized(proposal.quote).strip('". ')
    old = set(significant_terms(content.statement(note.body)))
    new = set(significant_terms(proposal.text))
    is_same_quote = bool(quote) and (quote in new_quote or new_quote in quote)
    return is_same_quote or len(old & new) >= _LIKE_REJECTED * max(len(old), len(new))

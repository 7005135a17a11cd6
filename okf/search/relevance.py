"""Judge which of the best hits clearly bear on a text, and which are only likely to, for recall's two tiers.

A score alone cannot tell, since scores differ between vaults and between texts. docs/internals.md says how the
weights were chosen.
"""

import math
from collections.abc import Sequence

import numpy as np

from okf.format import lessons, meta
from okf.format.note import Note
from okf.format.text import lazy_pattern
from okf.search import entries
from okf.search.analysis import analyse, is_stop_word
from okf.search.clauses import GENERAL, Lookup
from okf.search.index import Index
from okf.search.query import Corpus, Query
from okf.search.scoring import Ranking, Similarities, best_per_note, idf
from okf.search.table import Array
from okf.search.values import Evidence, Match

CANDIDATES = 10  # hits that are weighed
_LEADERS = 3  # The hits after these are the baseline: they show what an unrelated memory scores.
_COMPARED = 6_000  # characters of a text
_LEAST_OF_LINE = 0.25
_MANY_RARE = 2.4
_SHORTEST_CHORE = 3  # words, above which a single word of its own gives a text no subject
_LEAST_HEADLINE = 0.3
_LESSON_LENGTH = 300  # words
_SENTENCE_LENGTH = 60
_LEAST_HEIGHT = 0.35  # of a likely hit against the best, by the roots of their scores
# Cosines of embeddings that need no shared word: for a clear hit, which must also lead, and for a likely one.
_CLOSE = 0.45
_CLOSE_MARGIN = 0.05
_NEAR = 0.35

_DEPENDENCY_UPDATE = lazy_pattern(
    r"(?im)\W*(?:\w+\(deps(?:-dev)?\)|(?:\w+(?:\(.{1,30}\))?: *)?(?:please )?"
    r"(?:bump\b|(?:update|upgrade|pin) (?:.{1,80} to v?\d|(?:\w+ ){0,2}(?:dependenc|deps\b|lock ?file))).{0,120}$)"
)


def _terms(text: str) -> set[str]:
    return {term for word in text.split() for term in analyse(word).terms if not is_stop_word(term)}


# Words that steer a conversation or name a daily chore. They count only beside another word.
_ROUTINE = _terms("""
    yes yeah yep yup no nope ok okay sure right fine good great nice cool perfect awesome excellent thanks thank please
    sorry hi hello hey bye morning hmm oops wow lgtm well done wait stop cancel go ahead continue proceed carry keep
    next now again retry try redo undo revert never mind sound look seem think agree understand sense work worked
    commit push pull merge rebase branch pr diff change run rerun test lint build fix check review show explain
    summarize summarise summary tell say mean finish start open clean tidy save apply add remove delete update make
    everything thing rest first second last one option step plan code file wrong correct better shorter later today
    request comment doc docs error job write format name squash ship git status readme back left hold minute moment
    lunch ready afternoon evening night tomorrow yet already still let know actually maybe anything else simpler
    """)
# Further words of chores. A short memory on one of these is worth having, but long lessons have them all.
_OF_CHORES = _ROUTINE | _terms("""
    ci green red pass fail main master resolve conflict message typo word suite linter amend stash draft description
    reviewer feedback address detail bit little quick plain happened approach idea prefer rather
    """)
# Most paths have these words, so they tie a prompt that names one file to the memories about any other.
_INSIGNIFICANT = GENERAL | _terms("src lib pkg internal py js jsx ts tsx rs rb md")


class Judge:
    """Gathers the evidence that the notes of one index bear on one text."""

    def __init__(
        self, index: Index, query: Query, found: Lookup, ranked: Ranking, similar: Similarities | None
    ) -> None:
        self._index = index
        self._corpus = found.corpus
        self._is_long_text = query.is_pasted or "\n" in query.text
        self._shares = np.zeros(len(index.table), np.float32)
        self._shares[ranked.rows] = np.sqrt(ranked.parts["keyword"])
        self._cosines = None
        if similar and (not query.foreign or similar.multilingual > 0.5):  # An English model misreads other languages.
            self._cosines = best_per_note(index, similar.cosines)
        asked = (clause for clause in found.clauses if clause.asked and clause.terms)
        self._clauses = [clause for clause in asked if clause.terms[0] not in _INSIGNIFICANT]
        self._is_routine = np.array([clause.terms[0] in _ROUTINE for clause in self._clauses], bool)
        own_words = sum(clause.terms[0] not in _OF_CHORES for clause in self._clauses)
        self._is_chore = own_words == 0 or (own_words == 1 and len(self._clauses) > _SHORTEST_CHORE)
        notes = self._corpus.notes
        self._rarities = np.array([idf(clause.frequency, notes) for clause in self._clauses]) / idf(1, notes)
        text = query.text[:_COMPARED]
        self._terms = _terms(text)
        first_line = _terms(text.partition("\n")[0])
        self._in_first_line = np.array([clause.terms[0] in first_line for clause in self._clauses], bool)

    @property
    def has_subject(self) -> bool:
        """Tell whether the text has any word that says what the work is about. Small talk has none."""
        return not self._is_routine.all()

    def evidence(self, row: int) -> Evidence:
        """Measure how far a note agrees with the text."""
        has = np.array([row in clause.postings.notes for clause in self._clauses], bool)
        if self._is_routine[has].all():  # Routine words count only beside another.
            has[:] = False
        note = self._index.stored(row).note
        filed_under = _terms(" ".join(entries.names(note))) & self._terms - _ROUTINE - _INSIGNIFICANT
        return Evidence(
            share=float(self._shares[row]),
            is_long_text=self._is_long_text,
            is_chore=self._is_chore,
            shared_words=int(has.sum()),
            rare_words=float(self._rarities[has].sum()),
            of_first_line=self._part_of(has, self._in_first_line),
            of_headline=max(_covered(self._corpus, _terms(line), self._terms) for line in _headlines(note)),
            is_filed_under=bool(filed_under),
            length=float(self._index.table["length"][row]),
            cosine=None if self._cosines is None else float(self._cosines[row]),
        )

    def _part_of(self, has: Array, among: Array) -> float:
        """Return the share, by rarity, that a note has of some of the text's words."""
        total = self._rarities[among].sum()
        return float(self._rarities[np.logical_and(has, among)].sum() / total) if total else 0.0


def _headlines(note: Note) -> list[str]:
    """List the lines that say what a note is about: its title or else its first line, and when it applies."""
    title = meta.text(note.fields.get("title")) or note.body.strip()[:_COMPARED].partition("\n")[0]
    return [title, *lessons.situations(note.fields)[:10]]


def _covered(corpus: Corpus, headline: set[str], words: set[str]) -> float:
    """Return the share, by rarity, of a headline's terms that are among some words."""
    weights = {term: idf(corpus.frequency(term), corpus.notes, 1) for term in headline}
    return sum(weights[term] for term in headline & words) / sum(weights.values()) if headline else 0.0


def weigh(text: str, matches: Sequence[Match], *, is_task: bool) -> list[tuple[bool, bool] | None]:
    """Tell for each of the best matches, which are in order, whether it is clear and whether it is likely.

    A match that has nothing of the text's subject gets None.
    """
    is_update = is_task and _DEPENDENCY_UPDATE.match(text.strip()[:300]) is not None
    evidence = [match.evidence for match in matches if match.evidence]
    shares = [one.share for one in evidence]
    baseline = sum(shares[_LEADERS:]) / (CANDIDATES - _LEADERS)
    heights = [math.sqrt(match.score / matches[0].score) if matches[0].score else 0.0 for match in matches]
    verdicts: list[tuple[bool, bool] | None] = []
    for place, one in enumerate(evidence):
        margin = heights[place] - max(heights[:place] + heights[place + 1 :], default=0.0)
        is_clear = place < _LEADERS and _is_clear(one, baseline, margin, is_task=is_task)
        is_likely = is_clear or (heights[place] >= _LEAST_HEIGHT and _is_likely(one))
        if one.is_chore:
            verdicts.append((True, True) if is_clear and one.length <= _LESSON_LENGTH else None)
        elif is_update:
            verdicts.append((is_clear, True) if _is_about_dependency(one) else None)
        else:
            verdicts.append((is_clear, is_likely) if is_likely or one.shared_words else None)
    return verdicts


def _is_about_dependency(one: Evidence) -> bool:
    """Tell whether a hit is about the very dependency that a chore updates. Many lessons have a chore's other words."""
    is_short_and_named = one.length <= _SENTENCE_LENGTH and one.is_filed_under and one.rare_words >= 0.8
    return is_short_and_named or (one.shared_words >= 2 and one.of_headline >= 0.6)


def _is_clear(one: Evidence, baseline: float, margin: float, *, is_task: bool) -> bool:
    """Tell whether the evidence adds up to 1. `margin` is the hit's lead over the best other hit, up to 1."""
    if not one.is_long_text and one.cosine is not None and one.cosine >= _CLOSE and margin >= _CLOSE_MARGIN:
        return True
    has_enough_words = one.shared_words >= 2 and (one.rare_words >= 1.2 or one.of_first_line >= 0.8)
    if not has_enough_words and not (one.is_filed_under and one.of_first_line >= 0.4):
        return False
    lead = one.share - baseline
    if one.is_long_text:
        # A repeated report has the title of the first. A task never has that of the long lesson that bears on it.
        allowance = 0.35 if is_task and one.length > _LESSON_LENGTH else 0
        return 0.95 * lead + 0.75 * one.of_headline + 0.4 * one.of_first_line + allowance >= 1
    if one.of_first_line < _LEAST_OF_LINE and one.rare_words < _MANY_RARE:  # In a small vault, any hit leads.
        return False
    if one.length > _LESSON_LENGTH and one.of_headline < _LEAST_HEADLINE:  # A long lesson has any few words.
        return False
    relative_lead = max(lead, 0) / one.share
    return 0.75 * relative_lead + 0.7 * one.of_first_line + 0.55 * min(one.rare_words / 4, 1) + 0.7 * margin >= 1


def _is_likely(one: Evidence) -> bool:
    """Tell whether a hit shares more with a text than a word by chance."""
    if one.cosine is not None and one.cosine >= _NEAR:
        return True
    if one.shared_words >= 2 and (one.rare_words >= 0.8 or one.of_headline >= 0.4):
        return True
    return one.is_filed_under and one.of_first_line >= 0.3

import math
import random
import time
from collections import Counter
from datetime import timedelta
from itertools import pairwise
from statistics import fmean

import pytest

import okf
from okf.search import boosts
from okf.server import replies
from tests.support import keys


def test_the_best_passage_is_the_snippet_with_its_heading(vault):
    filler = "Nothing of note happens in this paragraph at all. " * 9
    vault.put("scattered", f"# A\n\nrotate {filler}\n\n# B\n\nsigning {filler}\n\n# C\n\nkeys {filler}")
    vault.put("together", f"# A\n\n{filler}\n\nRotation\n--------\n\nRotate the signing keys.\n\n# C\n\n{filler * 2}")
    hits = vault.search("rotate signing keys")
    assert keys(hits) == ["together", "scattered"]
    assert hits[0].heading == "Rotation"
    assert hits[0].snippet.endswith("Rotate the signing keys.")


def test_ten_hits_fit_in_three_thousand_characters(vault, write):
    write("broken", "---\na: b: c\n---\n")
    for number in range(12):
        text = f"# {'Heading ' * 20}\n\n" + "zebra and more words " * 50
        vault.put(f"some/folder/{'long-' * 10}{number}", text, title="Title " * 40, status="draft", namespace="team")
    reply = replies.hits(vault.search("zebra"))
    assert len(reply.data["results"]) == 10
    assert len(reply.text) + len(reply.data["warnings"][0]) < 2_990


@pytest.mark.parametrize(
    "query", ["kuberntes", "kubernetis rollout", "postgers", "authetnicaton", "how is autentication done?"]
)
def test_a_misspelt_word_finds_its_memory(vault, query):
    vault.put("a", "Kubernetes runs Postgres and handles authentication.")
    vault.put("b", "Lunch is at noon.")
    hits = vault.search(query)
    assert keys(hits) == ["a"]
    assert "also tried" in hits.warnings[0]


@pytest.mark.parametrize("query", ["what is the best way to bake bread?", "bread", "token2", '"way best"'])
def test_an_unrelated_query_finds_nothing(vault, query):
    vault.put("a", "The best way to break a lock is to delete token1.")
    assert vault.search(query) == []


def test_a_phrase_that_nothing_has_does_not_sink_a_question(vault):
    vault.put("a", "The backup job runs nightly.")
    hits = vault.search('when does the "nightly backup" run?')
    assert keys(hits) == ["a"]
    assert "one by one" in hits.warnings[0]


def test_an_exact_key_or_identifier_comes_first(vault):
    vault.put("db/engine", "Postgres.")
    vault.put("talk", "db engine, db engine: see db/engine", title="DB engine")
    vault.put("long", "Lorem ipsum dolor. " * 300 + "Set max_pool_size first.")
    vault.put("max-pool", "The max pool size, max pool size.", title="Max pool size")
    assert vault.search("db/engine")[0].key == "db/engine"
    assert vault.search("max_pool_size")[0].key == "long"


def test_explain_gives_parts_that_sum_to_the_score(vault, cli):
    vault.put("a", "zebra stripes")
    (hit,) = vault.search("zebra", explain=True)
    assert sum(hit.explanation.values()) == pytest.approx(hit.score, abs=1e-3)
    assert "= keyword +" in cli("search", "zebra", "--explain").stdout
    assert vault.search("zebra")[0].explanation is None


def test_the_signals_together_move_a_score_by_at_most_a_quarter():
    assert round(boosts.BOUND, 6) <= 0.25


WORDS = [a + b + "x" for a in "bcdfg" for b in "aiou"]  # No stemming, variants or spelling apply to these.


def tokens_of(title, passages):
    """Each word with the number of its passage, or None for the names. The key, the title and the body end in a gap."""
    tokens = [("key", None), ("", None)]
    tokens += [(word, None) for word in title]
    tokens.append(("", None))
    for number, passage in enumerate(passages):
        tokens += [(word, number) for word in passage]
    tokens.append(("", len(passages) - 1))
    return tokens


def weighted_clauses(tokens, query):
    """Those of the query's words, and those of its pairs. Each is a weight and a list of (note, position)."""

    def idf(frequency):
        frequency = max(frequency, 1)
        return math.log(1 + (len(tokens) - frequency + 0.5) / (frequency + 0.5)) ** 0.8

    places = {}
    for word in query:
        places[word] = [(name, at) for name in tokens for at, (token, _) in enumerate(tokens[name]) if token == word]
    frequency = {word: len({name for name, _ in places[word]}) for word in query}
    of_words = [(idf(frequency[word]), places[word]) for word in query]
    of_pairs = []
    for pair in pairwise(query):
        rare, common = sorted(pair, key=lambda word: len(places[word]))
        around_common = {(name, at + step) for name, at in places[common] for step in range(-3, 4)}
        near = [place for place in places[rare] if place in around_common]
        of_pairs.append((0.25 * idf(max(frequency[rare], frequency[common])), near))
    return of_words, of_pairs


def bm25(count, *, length, mean, b):
    return count * 2.2 / (count + 1.2 * (1 - b + b * length / mean))


def reference(notes, query):
    """The documented keyword score, by plain loops over {name: (title words, [passage words])}."""
    tokens = {name: tokens_of(title, passages) for name, (title, passages) in notes.items()}
    of_words, of_pairs = weighted_clauses(tokens, query)
    query_weight = sum(weight for weight, _ in of_words)
    passage_lengths = {name: Counter(number for _, number in tokens[name] if number is not None) for name in notes}
    note_mean = fmean(len(row) for row in tokens.values())
    passage_mean = fmean(length for lengths in passage_lengths.values() for length in lengths.values())
    scores = {}
    for name, row in tokens.items():
        shares = []
        for number, length in passage_lengths[name].items():
            total = 0
            for weight, places in of_words + of_pairs:
                found_in = [row[at][1] for other, at in places if other == name]
                in_names = found_in.count(None)  # These count twice in the note, and once in each passage.
                total += weight * bm25(len(found_in) + in_names, length=len(row), mean=note_mean, b=0.6)
                total += weight * bm25(found_in.count(number) + in_names, length=length, mean=passage_mean, b=0.4)
            shares.append(total / 2 / query_weight)
        if max(shares):
            scores[name] = max(shares) ** 2
    return scores


def test_scores_match_a_brute_force_reference_under_every_filter(vault, clock):
    rng = random.Random(7)
    notes = {}
    start = clock.now
    for step in range(150):  # Segments, overlay and dead rows all take part.
        namespace = rng.choice(["a-one", "a-two", "b"])
        key = f"{rng.choice('pq')}{rng.randrange(30)}"
        title = rng.sample(WORDS, 2)
        passages = [["hh", *rng.choices(WORDS, range(1, 21), k=rng.randint(3, 30))] for _ in range(rng.randint(1, 3))]
        vault.put(
            key,
            "\n\n".join(f"# {passage[0]}\n\n{' '.join(passage[1:])}" for passage in passages),
            namespace=namespace,
            title=" ".join(title),
            status=rng.choice(["draft", "stable", "deprecated"]),
            stale_after=rng.choice(["2020-01-01", "2040-01-01"]),
            verified=rng.choice([[], [{"by": "human:a"}]]),
            fields={"flag": rng.random() < 0.5},
        )
        notes[namespace, key] = title, passages
        clock.advance(hours=1)
        if step % 40 == 39:
            time.sleep(0.03)
            vault.search("x")
    middle = start + timedelta(hours=90)
    memories = {(namespace, key): vault.get(key, namespace=namespace) for namespace, key in notes}
    cases = [
        ({}, lambda memory: True),
        ({"namespace": "a-*"}, lambda memory: memory.namespace != "b"),
        ({"status": "draft"}, lambda memory: memory.status == "draft"),
        ({"include_deprecated": False}, lambda memory: memory.status != "deprecated"),
        ({"trust": "human-reviewed"}, lambda memory: memory.trust == "human-reviewed"),
        ({"stale": True, "prefix": "p"}, lambda memory: memory.stale and memory.key[0] == "p"),
        ({"since": middle}, lambda memory: memory.updated >= middle),
        ({"until": middle, "type": "Agent Memory"}, lambda memory: memory.updated <= middle),
        ({"fields": {"flag": True}}, lambda memory: memory.frontmatter["flag"]),
        ({"tags": "absent"}, lambda memory: False),
    ]
    for searched in (vault, okf.Vault(vault.root, clock=clock)):
        for filters, passes in cases:
            # Far apart in frequency, so that dead rows cannot change which of a pair is the rarer.
            query = [rng.choice(WORDS[:3]), rng.choice(WORDS[-4:]), rng.choice(WORDS[3:6])]
            expected = {name: score for name, score in reference(notes, query).items() if passes(memories[name])}
            arguments = {"include_deprecated": True, "explain": True, **filters}
            hits = searched.search(" ".join(query), limit=1000, **arguments)
            found = {(hit.namespace, hit.key): hit.explanation["keyword"] for hit in hits}
            assert found == pytest.approx(expected, abs=2e-4)
            assert searched.search(" ".join(query), limit=5, **arguments) == hits[:5]

"""The nearest vectors to each of many, in time that grows little faster than their number."""

from collections.abc import Iterator

import numpy as np

from okf import call
from okf.search.index.table import Array

_EXACT = 1_500  # vectors that are all compared with each other
_LEAF = 250
_TREES = 8
_BELOW_ANY_COSINE = -2


def nearest(vectors: Array, count: int) -> set[tuple[int, int]]:
    """Pairs of places, the lower first.

    Many vectors are halved along random directions until the groups are small, and compared within each. Close ones
    seldom part, and almost never in all of several such trees.
    """
    total = len(vectors)
    if total < 2:
        return set()
    chance = np.random.default_rng(0)  # The same vault must give the same review.
    trees = 1 if total <= _EXACT else _TREES
    others = np.zeros((total, trees * count), np.int64)
    cosines = np.full((total, trees * count), _BELOW_ANY_COSINE, np.float32)
    for tree in range(trees):
        everything = np.arange(total)
        for group in [everything] if total <= _EXACT else _leaves(vectors, everything, chance):
            call.stop_if_cancelled()
            block = vectors[group] @ vectors[group].T
            own = np.arange(len(group))
            block[own, own] = _BELOW_ANY_COSINE  # No vector is its own neighbour.
            for column in range(tree * count, (tree + 1) * count):
                best = block.argmax(axis=1)
                others[group, column] = group[best]
                cosines[group, column] = block[own, best]
                block[own, best] = _BELOW_ANY_COSINE  # So that the next round finds the next best.
    pairs: set[tuple[int, int]] = set()
    own = np.arange(total)
    for _ in range(count):
        columns = cosines.argmax(axis=1)
        chosen = others[own, columns]
        is_found = cosines[own, columns] > _BELOW_ANY_COSINE
        pairs.update(
            zip(np.minimum(own, chosen)[is_found].tolist(), np.maximum(own, chosen)[is_found].tolist(), strict=True)
        )
        cosines[others == chosen[:, None]] = _BELOW_ANY_COSINE  # Several trees find the same one.
    return pairs


def _leaves(vectors: Array, group: Array, chance: np.random.Generator) -> Iterator[Array]:
    direction = chance.standard_normal((vectors.shape[1], int(np.log2(len(group) / _LEAF)) + 1), np.float32)
    positions = vectors @ direction  # All the nodes of a level share a direction.
    groups = [group]
    for level in range(direction.shape[1]):
        ordered = (one[np.argsort(positions[one, level], kind="stable")] for one in groups)
        groups = [half for one in ordered for half in np.array_split(one, 2)]
    yield from groups

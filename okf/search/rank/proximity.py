"""Where two terms are close to each other, from their sorted positions."""

import numpy as np

from okf.search.index.table import Array

_BLOCK_BITS = 4  # A block has 16 positions.
# Marking the commoner term's blocks pays only if the rarer has many positions, and over a tenth as many as the other.
_MANY_POSITIONS = 1_000
_MOST_UNEVEN = 10


def near(these: Array, those: Array, *, within: int) -> Array:
    """The positions of the rarer term that have the other close by. All are signed integers."""
    if len(these) > len(those):
        these, those = those, these
    if not len(these):
        return these
    spans_two_blocks_at_most = 2 * within <= 1 << _BLOCK_BITS
    if len(these) > _MANY_POSITIONS and len(those) < _MOST_UNEVEN * len(these) and spans_two_blocks_at_most:
        these = _in_shared_blocks(these, those, within)
    # If any of `those` is close, then the first one from `within` before is.
    first = those.take(those.searchsorted(these - within), mode="clip")
    return these.compress(abs(first - these) <= within)


def _in_shared_blocks(these: Array, those: Array, within: int) -> Array:
    """Rule most of `these` out, at less cost than bisecting for each."""
    is_occupied = np.zeros((int(those[-1]) >> _BLOCK_BITS) + 2, bool)  # The last stands for all later blocks.
    is_occupied[those >> _BLOCK_BITS] = True
    before = is_occupied.take((these - within) >> _BLOCK_BITS, mode="clip")
    after = is_occupied.take((these + within) >> _BLOCK_BITS, mode="clip")
    return these.compress(before | after)

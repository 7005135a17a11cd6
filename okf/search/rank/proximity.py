"""Where two terms are close to each other, from their sorted positions."""

import numpy as np

from okf.search.index.table import Array

_BLOCK_BITS = 4  # A block has 16 positions.
_FEW_POSITIONS = 1_000
_MOST_UNEVEN = 10  # times as many positions of one term as of the other


def near(these: Array, those: Array, *, within: int) -> Array:
    """The positions of the rarer term that have the other close by. `within` is at most half a block."""
    if len(these) > len(those):
        these, those = those, these
    if not len(these):
        return these
    if len(these) > _FEW_POSITIONS and len(those) < _MOST_UNEVEN * len(these):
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

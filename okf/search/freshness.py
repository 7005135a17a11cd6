"""Define how current the index must be for a caller."""

from enum import Flag


class Freshness(Flag):
    """What a caller will accept so as not to wait. Each value includes all of okf's own writes."""

    CURRENT = 0
    MAY_LAG = 1  # In a large vault, a hand edit of the last moment may be missing.
    MAY_BE_PARTIAL = 2  # A large vault that is still being indexed is searched as far as it has got.
    # A very large vault is not indexed at all. A hook's `Search` adds this to MAY_BE_PARTIAL, so callers need not.
    MAY_SKIP_BULK = 4
    MAY_NOT_WAIT = 8  # It does not wait for the watcher, or for another process, to finish indexing.
    ANY = MAY_LAG | MAY_BE_PARTIAL

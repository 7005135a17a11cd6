"""Which rows of a table have a facet."""

from collections.abc import Iterable

import numpy as np

from okf.search.index.table import Array, Table

_MOST_KEPT = 100


class Facets:
    """A facet is looked for in the table once. Its mask then grows with the table."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._masks: dict[int, Array | None] = {}  # None for a facet that no row has
        self._room = len(table)  # the length of every mask

    def added(self, rows: Table) -> None:
        """These are now the table's last rows."""
        if len(self._table) > self._room:
            self._masks = {}
            self._room = len(self._table) * 5 // 4 + 100
        first = len(self._table) - len(rows)
        for key, row in zip(rows["facet"].tolist(), rows["facet_note"].tolist(), strict=True):
            mask = self._masks.get(key)
            if mask is None:
                self._masks.pop(key, None)
            else:
                mask[first + row] = True

    def exists(self, facet: int) -> bool:
        return self._mask(facet) is not None

    def any_of(self, facets: Iterable[int]) -> Array:
        found = np.zeros(self._room, bool)
        for mask in map(self._mask, facets):
            if mask is not None:
                found |= mask
        return found[: len(self._table)]

    def _mask(self, facet: int) -> Array | None:
        if facet not in self._masks:
            if len(self._masks) >= _MOST_KEPT:
                self._masks = {}
            rows = self._table["facet_note"][self._table["facet"] == facet]
            mask = np.zeros(self._room, bool)
            mask[rows] = True
            self._masks[facet] = mask if len(rows) else None
        return self._masks[facet]

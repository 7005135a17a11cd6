"""What a review returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    """A finding of a review. `others` are the memories that it joins this one to."""

    key: str
    namespace: str
    detail: str
    others: list[str]
    similarity: float | None
    strength: float | None


@dataclass(frozen=True)
class Review:
    """Each section is cut at the limit, the most pressing first. `counts` are from before the cut."""

    memories: int
    sections: dict[str, list[Item]]
    counts: dict[str, int]
    warnings: list[str]

"""What a briefing returns."""

from dataclasses import dataclass

from okf.memory import Memory

CRITERIA = {
    "identity": 20,
    "checkpoint": 20,
    "transcript": 20,
    "recent_memory": 20,
    "preference": 10,
    "project_fact": 10,
}


@dataclass(frozen=True)
class Gap:
    """Something missing. `severity` is `high`, `medium` or `low`."""

    code: str
    severity: str
    message: str


@dataclass(frozen=True)
class Briefing:
    """`text` fits the budget. `left_out` counts, by section, the entries missing from it or cut short."""

    text: str
    checkpoint: Memory | None
    score: int
    criteria: dict[str, int]
    gaps: list[Gap]
    counts: dict[str, dict[str, int]]
    left_out: dict[str, int]
    warnings: list[str]

"""What arrives unasked in one conversation: each memory once, and past its budget only the essential ones."""

from okf import render
from okf.clients.events import AgentEvent
from okf.core import results
from okf.core.context import Context
from okf.features.recall import choosing, rules
from okf.features.recall.choosing import Choice
from okf.store.conversations import Progress
from okf.types import Hit


def choose(context: Context, progress: Progress, occasion: AgentEvent, budget: int) -> list[Choice]:
    """A hook that has no server to ask searches by keyword, since it would have to load the model first."""
    if not budget:
        return []
    mode = None if context.search.is_watched() else "keyword"
    is_spent = budget - progress.spent < choosing.MIN_BUDGET
    return choosing.choose(context, occasion, known=set(progress.delivered), mode=mode, essential_only=is_spent)


def admit(context: Context, progress: Progress, choices: list[Choice], budget: int, *, exported: str = "") -> list[Hit]:
    """Note in `progress` what arrives. A memory in the `exported` rules is not sent, unless it is in doubt."""
    new = []
    for choice in choices:
        if choice.name in progress.delivered:
            continue
        if rules.has(exported, choice.note) and not any(results.doubts(choice.note, context.store).values()):
            progress.delivered = [*progress.delivered, choice.note.path]
        else:
            new.append(choice)
    shown = _fitted(context, new, budget - progress.spent)
    names = (name for choice, _ in shown for name in (choice.name, choice.note.path))
    progress.delivered = list(dict.fromkeys([*progress.delivered, *names]))
    hits = [hit for _, hit in shown]
    progress.spent += len(render.recalled_text(hits))
    return hits


def _fitted(context: Context, choices: list[Choice], left: int) -> list[tuple[Choice, Hit]]:
    """Fit the choices into one step. `left` is what remains of the budget, which binds all but the essential ones."""
    if left >= choosing.BUDGET:
        return choosing.fitted(context, choices, choosing.BUDGET)
    shown = choosing.fitted(context, list(filter(choosing.is_essential, choices)), choosing.BUDGET)
    others = [choice for choice in choices if not choosing.is_essential(choice)]
    return shown + choosing.fitted(context, others, left - sum(len(render.recalled_entry(hit)) + 1 for _, hit in shown))

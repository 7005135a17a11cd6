"""Work out what would have arrived at each step of a past conversation, from the memories as they are now."""

from pathlib import Path

from okf.clients import events, registry, transcripts
from okf.continuity import briefing, conversation
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import secrets
from okf.reports import Arrival
from okf.store import config, files
from okf.store.conversations import ConversationState, DeliveryKey, Origin
from okf.store.keys import DOCUMENTS, Ref
from okf.types import Results

_SHOWN = 80  # characters of a prompt or a command


def replay(context: Context, transcript: Path) -> Results[Arrival]:
    """Return an arrival for the start of a transcript, and for each prompt, tool call and compaction in it."""
    budget = config.load().recall.budget
    composed = briefing.compose(context, None, briefing.HOOK_BUDGET)
    found = []
    state = ConversationState()
    with files.explained("read", transcript):
        steps = [("start", None), *events.StepReader(context.store.project).steps(transcripts.records(transcript))]
    if len(steps) == 1:
        clients = registry.in_words(registry.titles_with_transcripts(), "or")
        raise InvalidInput(f"{transcript} has no prompt or tool call. Give a transcript of {clients}.")
    for number, (description, event) in enumerate(steps):
        if event is None:
            state = ConversationState(delivered=set(composed.whole), task=state.task)
            names = list(map(_name, composed.whole))
            text = composed.briefing.text
        else:
            chosen = conversation.choose_arrivals(context, state, event, budget)
            sent = conversation.admit_arrivals(context, state, chosen, budget)
            names = [Ref(item.hit.namespace, item.hit.key).name_from("default") for item in sent.full]
            text = sent.text
        shown = " ".join(secrets.redact(description[:2_000]).split())[:_SHOWN]
        found.append(Arrival(number, shown, names, text, len(text)))
    return Results(found)


def _name(key: DeliveryKey) -> str:
    """Return the name by which a replay lists a memory of the briefing."""
    if key.origin is Origin.DOCUMENT:
        return f"{DOCUMENTS}:{key.path}"
    ref = Ref.of(key.path)
    return f"@personal:{ref.namespace}/{ref.key}" if key.origin is Origin.PERSONAL else ref.name_from("default")

"""What would have arrived at each step of a past conversation, from the memories as they are now."""

from pathlib import Path

from okf import render
from okf.clients import events, registry, transcripts
from okf.continuity import briefing, conversation
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import secrets
from okf.reports import Arrival
from okf.store import config, files
from okf.store.conversations import Progress
from okf.store.keys import Ref
from okf.types import Results

_SHOWN = 80  # characters of a prompt or a command


def replay(context: Context, transcript: Path) -> Results[Arrival]:
    budget = config.load().recall.budget
    opening, briefed = briefing.compose(context, None, briefing.HOOK_BUDGET)
    found = []
    progress = Progress()
    with files.explained("read", transcript):
        steps = [("start", None), *events.StepReader(context.store.project).steps(transcripts.records(transcript))]
    if len(steps) == 1:
        clients = registry.in_words(registry.titles_with_transcripts(), "or")
        raise InvalidInput(f"{transcript} has no prompt or tool call. Give a transcript of {clients}.")
    for number, (event, occasion) in enumerate(steps):
        if occasion is None:
            progress = Progress(delivered=briefed)
            refs = list(map(Ref.of, briefed))
            text = opening.text
        else:
            hits = conversation.admit_arrivals(
                context, progress, conversation.choose_arrivals(context, progress, occasion, budget), budget
            )
            refs = [Ref(hit.namespace, hit.key) for hit in hits]
            text = render.recalled_text(hits)
        keys = [ref.name_from("default") for ref in refs]
        found.append(Arrival(number, " ".join(secrets.redact(event[:2_000]).split())[:_SHOWN], keys, text, len(text)))
    return Results(found)

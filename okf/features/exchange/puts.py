"""Import JSON Lines in which each line holds the arguments of one `put`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Put, check_records, prefix_errors
from okf.features.exchange.importers import mending
from okf.format import meta, models
from okf.reports import Imported

FORMAT = "records"
EXISTS = "it exists with other content; overwrite to replace it"


def is_put(record: Mapping[str, Any]) -> bool:
    """A line of okf's own export has a key too, and says what it is."""
    return "key" in record and "format" not in record


def import_puts(
    context: Context, records: Mapping[str, dict[str, Any]], *, namespace: str | None, overwrite: bool, dry_run: bool
) -> Imported:
    """`records` are by the place in the file. As in `put_many`, one faulty record refuses them all."""
    # The file may be anyone's, so it can do only what an agent can: it attaches nothing from outside the project.
    context = replace(context, caller=replace(context.caller, agent=context.caller.agent or context.caller.actor))
    chosen = {"namespace": namespace} if namespace else {}
    puts = check_records(context, {line.capitalize(): _dated(record) | chosen for line, record in records.items()})

    def plan(change: Change) -> dict[str, str]:
        change.is_trial = dry_run
        outcomes = dict(_store(change, puts, overwrite=overwrite))
        if dry_run:
            change.files.wanted.clear()
            change.afterwards.clear()
        return outcomes

    _, outcomes = apply(context, plan)
    counts = Counter(outcomes.values())
    return Imported(
        format=FORMAT,
        created=counts["created"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        files=0,
        skipped={path: outcome for path, outcome in outcomes.items() if outcome == EXISTS},
        dry_run=dry_run,
        warnings=[],
    )


def _dated(record: dict[str, Any]) -> dict[str, Any]:
    """With the date that its `fields` give as that of its last change."""
    fields = meta.mapping(record.get("fields"))
    dated = mending.own_date(fields)
    if dated and record.get("generated_by"):
        dated["generated"]["by"] = models.mend_actor(record["generated_by"]).value
    return record | {"fields": fields | dated} if dated else record


def _store(change: Change, puts: Mapping[str, Put], *, overwrite: bool) -> Iterator[tuple[str, str]]:
    """Each memory's path, and its outcome."""
    change.coming.update(put.ref for put in puts.values())
    taken = {}
    for line, put in puts.items():
        change.files.read(put.ref.path)  # This fills `seen`, the file as it was before the change.
        exists = change.files.seen[put.ref.path] is not None
        if exists and not overwrite and _would_change(change, line, put):
            yield put.ref.path, EXISTS
            continue
        with prefix_errors(line, {"key": put.ref.key}):
            put.store(change)
        taken[line] = put
    for line, put in taken.items():
        with prefix_errors(line, {"key": put.ref.key}):
            put.supersede(change)
    for put in taken.values():
        yield put.ref.path, change.outcome_of(put.ref)


def _would_change(change: Change, line: str, put: Put) -> bool:
    trial = change.trial()
    with prefix_errors(line, {"key": put.ref.key}):
        put.store(trial)
    return bool(trial.files.wanted)

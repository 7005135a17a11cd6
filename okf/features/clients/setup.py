"""`okf setup`"""

from collections.abc import Sequence
from pathlib import Path

from okf.errors import InvalidInput
from okf.features.clients import checking, configuring, merge_driver, table
from okf.features.clients.edits import Edits
from okf.features.clients.table import CLIENTS, Client
from okf.reports import Edit
from okf.store import git
from okf.store.store import Store
from okf.types import Results


def set_up(
    store: Store, names: Sequence[str], *, dry_run: bool, remove: bool, local_checkpoint: bool, approve: bool | None
) -> Results[Edit]:
    with_git = "git" in names or local_checkpoint
    if names or with_git:
        clients = table.named(name for name in names if name != "git")
    elif remove:
        clients = CLIENTS
    else:
        clients = _detected(store.project)
    if with_git:
        git.require(store.tracked.place)
    if remove:
        return _remove(store, clients, with_git=with_git, dry_run=dry_run)
    return _add(store, clients, with_git=with_git, local_checkpoint=local_checkpoint, approve=approve, dry_run=dry_run)


def _detected(project: Path) -> dict[str, Client]:
    clients = table.detect(project)
    if not clients:
        raise InvalidInput(f"No agent client was found. Name one: {', '.join(CLIENTS)}.")
    return clients


def _add(
    store: Store,
    clients: dict[str, Client],
    *,
    with_git: bool,
    local_checkpoint: bool,
    approve: bool | None,
    dry_run: bool,
) -> Results[Edit]:
    edits = Edits(store.project)
    if with_git:
        merge_driver.add_to_files(edits, local_checkpoint=local_checkpoint)
    refusals = {}
    for name, client in clients.items():
        is_approved = not configuring.was_not_approved(edits, name) if approve is None else approve
        configuring.add(edits, name, approve=is_approved)
        if is_approved and client.can_approve:
            refusals[name] = configuring.refusal(edits, client)
    done = edits.apply(dry_run=dry_run)
    if with_git:
        done.append(merge_driver.register(store, dry_run=dry_run))
    untracked = merge_driver.untrack_work_state(store, dry_run=dry_run) if local_checkpoint else []

    warnings = _advice(store.project, clients, refusals) if clients else []
    if approve is False:
        warnings += _kept([one for client in clients.values() for one in configuring.approvals_left(edits, client)])
    if untracked:
        warnings.append(
            "Once this is committed, a pull removes these files from other clones. `okf restore KEY` brings one back."
        )
    if not merge_driver.keeps_work_state_local(edits) and git.checkout_around(store.tracked.place):
        warnings.append("To keep checkpoints, handoffs and open loops out of pull requests, add --local-checkpoint.")
    return Results(done + untracked, warnings)


def _advice(project: Path, clients: dict[str, Client], refusals: dict[str, str | None]) -> list[str]:
    """What a person should know, or has yet to do. `refusals` has each client in which approval was wanted."""
    approved = [name for name, why in refusals.items() if not why]
    notes = [checking.wrong_program()]
    if approved:
        notes.append(f"okf's tools are approved in {', '.join(approved)}. To be asked instead, add --no-approve.")
    notes += [f"okf's tools are not approved in {name}: {why}." for name, why in refusals.items() if why]
    for client in clients.values():
        notes += [*checking.obstacles(project, client), client.trust_step(project)]
    return [note for note in notes if note]


def _remove(store: Store, clients: dict[str, Client], *, with_git: bool, dry_run: bool) -> Results[Edit]:
    edits = Edits(store.project)
    if with_git:
        merge_driver.remove_from_files(edits)
    for name in clients:
        configuring.remove(edits, name)
    left = [one for client in clients.values() for one in configuring.settings_left(edits, client)]
    done = edits.apply(dry_run=dry_run)
    if with_git:
        done.append(merge_driver.unregister(store, dry_run=dry_run))
    return Results([edit for edit in done if edit.action != "unchanged"], _kept(left))


def _kept(left: list[str]) -> list[str]:
    if not left:
        return []
    return [f"Kept, since it is yours or may be: {'; '.join(left)}. Take out by hand what you do not want."]

"""Put right the memories that the code has put in doubt: keep each, correct it, or retire it."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from okf.core.change import STILL_DRIFTED, Change, apply
from okf.core.context import Context
from okf.core.write import Options, prefix_errors
from okf.errors import InvalidInput
from okf.features.curation import judging
from okf.format import meta
from okf.store.keys import Ref
from okf.types import Repair, Results, Stored

_ACTIONS = ("keep", "correct", "retire")
_OPTIONS = ("about", "checks")


def refs(repairs: Sequence[Mapping[str, Any]], namespace: str | None) -> list[Ref]:
    found = []
    for number, given in enumerate(meta.several(repairs), 1):
        with prefix_errors(f"Item {number}", given):
            found.append(_ref_of(given, namespace))
    return found


def _ref_of(given: object, namespace: str | None) -> Ref:
    names = Repair.__annotations__.keys()
    if not isinstance(given, Mapping) or given.get("action") not in _ACTIONS or not {"key"} <= given.keys() <= names:
        raise InvalidInput(f"Give `key`, and as `action` one of {', '.join(_ACTIONS)}. It may have {', '.join(names)}.")
    return Ref.named(given["key"], given.get("namespace") or namespace)


def repair(
    context: Context, repairs: Sequence[Mapping[str, Any]], namespace: str | None, stale_after: str | date | None
) -> Results[Stored]:
    steps = []
    for number, given in enumerate(meta.several(repairs), 1):
        with prefix_errors(f"Item {number}", given):
            steps.append(_Step(context, given, namespace))

    def plan(change: Change) -> None:
        for number, step in enumerate(steps, 1):
            with prefix_errors(f"Item {number}", step.given):
                step.plan(change, stale_after)

    change, _ = apply(context, plan)
    return Results(change.one_of_many(step.ref) for step in steps)


class _Step:
    def __init__(self, context: Context, given: Mapping[str, Any], namespace: str | None) -> None:
        self.ref = _ref_of(given, namespace)
        self.given = given
        self._options = Options(context, {name: given.get(name) for name in _OPTIONS}, _OPTIONS)
        has_content = not meta.is_absent(given.get("content"))
        if given["action"] == "correct" and not has_content and not self._options.fields:
            raise InvalidInput("To correct it, give its new `content`, `about` or `checks`.")
        if given["action"] != "correct" and has_content:
            raise InvalidInput("`content` goes with the action correct.")
        if given["action"] == "retire" and self._options.fields:
            raise InvalidInput("`about` and `checks` go with the actions keep and correct.")

    def plan(self, change: Change, stale_after: str | date | None) -> None:
        given = self.given
        change.require(self.ref, given.get("if_revision"))
        if given["action"] == "retire":
            judging.forget(change, self.ref, given.get("reason") or "")
            return
        with change.draft(self.ref) as draft:
            if not meta.is_absent(given.get("content")):
                draft.set_content(given["content"])
            draft.set_fields(self._options.fields)
        change.notices[:] = [notice for notice in change.notices if STILL_DRIFTED not in notice]  # Verifying ends it.
        judging.verify(change, self.ref, stale_after)

"""Making the frontmatter that other tools write valid, without losing any of its values."""

import re
from typing import Any

from okf import call
from okf.features.exchange.importers.base import Step
from okf.format import dates, meta, validation
from okf.format.document import Document
from okf.format.meta import Fields

_ORIGINAL = "x-okf-original-"  # before the name of a field whose value OKF does not allow
# In order of preference, and without case or punctuation.
_DATES = (
    *("updated", "modified", "updatedat", "modifiedat", "lastupdated", "lastmodified", "lastmod"),
    *("dateupdated", "datemodified", "date", "created", "createdat", "datecreated"),
)


def split_tags(document: Document) -> Document:
    tags = document.fields.get("tags")
    if document.damage or not isinstance(tags, str) or not ("," in tags or " #" in tags):
        return document
    names = (name.strip() for name in tags.replace(" #", ",#").split(","))
    return document.with_fields({"tags": [meta.bare_tag(name) for name in names if name]})


def reshape(document: Document) -> Document:
    """Values whose meaning is clear, although their shape is not OKF's."""
    fields = document.fields
    changes: dict[str, Any] = {}
    sources = meta.listed(fields.get("sources"))
    if any(meta.text(source) for source in sources):
        changes["sources"] = [{"resource": meta.text(one)} if meta.text(one) else one for one in sources]
    if isinstance(fields.get("type"), list) and meta.texts(fields["type"]):
        changes |= {"type": meta.texts(fields["type"])[0], f"{_ORIGINAL}type": fields["type"]}
    stale_after = meta.parse_time(fields.get("stale_after"))
    if stale_after and not dates.iso(fields["stale_after"]):
        changes["stale_after"] = meta.format_time(stale_after)
    return document if document.damage else document.with_fields(changes)


def set_aside(document: Document, *, is_lenient: bool = False) -> Document:
    names = [] if document.damage else validation.invalid_fields(document.fields, is_lenient=is_lenient)
    changes: dict[str, Any] = {}
    for name in names:
        changes |= {name: None, _ORIGINAL + name: document.fields[name]}
    return document.with_fields(changes)


def own_date(fields: Fields) -> dict[str, Any]:
    """The field that dates a note by what another tool recorded. Empty if it has okf's date, or none."""
    if meta.updated(fields):
        return {}
    stated = {**meta.mapping(fields.get("metadata")), **fields}
    values = {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in stated.items()}
    for value in (values.get(name) for name in _DATES):
        moments = dates.readings(value)
        if len(moments) == 1:
            generated = {"by": "process:okf-import", **meta.mapping(fields.get("generated"))}
            return {"generated": generated | {"at": meta.format_time(moments[0])}}
        if moments:
            call.warn(f"A note's date {value!r} was not used: it {dates.why_refused(value)}.")
    return {}


def _dated(document: Document) -> Document:
    return document if document.damage else document.with_fields(own_date(document.fields))


def _named(document: Document) -> Document:
    """Claude Code's notes and skills have a `name`."""
    name = meta.text(document.fields.get("name"))
    if document.damage or not name or not meta.is_absent(document.fields.get("title")):
        return document
    return document.with_fields({"title": name})


NAME = Step("title taken from name", _named)
DATE = Step("dated by its own date", _dated)
RESHAPE = Step("sources, type or stale_after given OKF's shape", reshape)
SET_ASIDE = Step(f"values that OKF does not allow kept under {_ORIGINAL}*", set_aside)
STEPS = [Step("tags split at commas", split_tags), NAME, RESHAPE, SET_ASIDE, DATE]

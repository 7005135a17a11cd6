"""Making the frontmatter that other tools write valid, without losing any of its values."""

from typing import Any

from okf.features.exchange.importers.base import Step
from okf.format import checks, dates, meta
from okf.format.document import Document

_ORIGINAL = "x-okf-original-"  # before the name of a field whose value OKF does not allow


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
    names = [] if document.damage else checks.invalid_fields(document.fields, is_lenient=is_lenient)
    changes: dict[str, Any] = {}
    for name in names:
        changes |= {name: None, _ORIGINAL + name: document.fields[name]}
    return document.with_fields(changes)


RESHAPE = Step("sources, type or stale_after given OKF's shape", reshape)
SET_ASIDE = Step(f"values that OKF does not allow kept under {_ORIGINAL}*", set_aside)
STEPS = [Step("tags split at commas", split_tags), RESHAPE, SET_ASIDE]

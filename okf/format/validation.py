"""Find the problems that `okf validate` reports in one file."""

import posixpath
import re
from collections.abc import Callable, Iterator
from datetime import datetime

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from okf.format import content, dates, links, markdown, media, meta, models, ownership, schema, secrets
from okf.format.document import Document
from okf.format.text import Problem, is_utf8

_TIME_FIELDS = (
    "generated.at",
    "verified.at",
    "stale_after",
    "sources.last_modified",
    "usage_window.from",
    "usage_window.to",
)
_WITHOUT_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[Tt ][\d:.]+")


def check(
    path: str, document: Document, exists: Callable[[str], bool], now: datetime, *, is_lenient: bool = False
) -> list[Problem]:
    """List every problem of the file at `path`, whose first part is its bundle. `is_lenient` is for OKF 0.3."""
    problems = document.problems
    if document.fields.get(schema.ALLOW_SECRETS) is not True:
        problems += check_secrets(document.text)
    if document.damage:
        return problems
    if not is_utf8(document.bom):
        problems.append(Problem(1, "OKF files are UTF-8; other tools may not read this one", error=False))
    name = posixpath.basename(path)
    if name == "index.md":
        problems += _check_index(path, document)
    elif name == "log.md":
        problems += _check_log(document)
    elif is_lenient and is_no_concept(document):
        problems.append(Problem(1, "it has no type, so OKF 0.3 takes it for no concept", error=False))
    else:
        problems += check_fields(document, is_lenient=is_lenient)
        problems += _likely_mistakes(document, now)
        problems += _missing_attachments(path, document, exists)
    problems += _broken_links(path, document, exists)
    problems += _broken_path_fields(path, document, exists)
    return sorted(problems)


def is_lenient(root_index: Document | None) -> bool:
    """Tell whether a bundle declares OKF 0.3 or later, which ignores a file or an entry that lacks a required key."""
    version = meta.text(root_index.fields.get("okf_version")) if root_index else ""
    return [int(number) for number in re.findall(r"\d{1,4}", version)] >= [0, 3]


def is_no_concept(document: Document) -> bool:
    """Tell whether a file has no `type`, so that OKF 0.3 takes it for no concept."""
    return not document.damage and meta.is_absent(document.fields.get("type"))


def check_secrets(text: str) -> list[Problem]:
    """Report each secret in a text."""
    remedy = f"revoke and remove it, or give the memory `{schema.ALLOW_SECRETS}: true`"
    return [Problem(line, f"a secret ({kind}); {remedy}") for line, kind in secrets.located(text)]


def is_listing(path: str, document: Document) -> bool:
    """Tell whether an `index.md` or a `log.md` has the shape that OKF gives it, and so is not a misnamed note."""
    if not path.endswith("index.md"):
        return not any(problem.error for problem in _check_log(document))
    if has_prose(document) and "](" not in document.body:
        return False
    return not any(problem.error for problem in _check_index(path, document))


def has_prose(document: Document) -> bool:
    """Tell whether a body has a line that is neither a heading, nor a list's item, nor indented."""
    return bool(re.search(r"^[^#*+\s-]", document.body, re.MULTILINE))


def invalid_fields(fields: meta.Fields, *, is_lenient: bool) -> list[str]:
    """List the names of the fields whose values are errors."""
    errors = (error for error in _field_errors(fields) if not _is_tolerated(error, is_lenient=is_lenient))
    return list(dict.fromkeys(str(error["loc"][0]) for error in errors if error["loc"] and error["loc"][0] in fields))


def _field_errors(fields: meta.Fields) -> list[ErrorDetails]:
    """Validate frontmatter against the model, and return pydantic's errors."""
    try:
        models.Frontmatter.model_validate(fields)
    except ValidationError as invalid:
        return invalid.errors()
    return []


def _is_tolerated(error: ErrorDetails, *, is_lenient: bool) -> bool:
    """Tell whether a validation error is only advice: an odd actor or status, or in OKF 0.3 an incomplete entry."""
    is_incomplete_entry = error["type"] == "missing" and len(error["loc"]) > 1
    return error["type"] == "actor" or error["loc"] == ("status",) or (is_lenient and is_incomplete_entry)


def check_fields(document: Document, *, is_lenient: bool = False) -> Iterator[Problem]:
    """Report missing or invalid frontmatter, and a JSON body that does not parse."""
    if not document.opening:
        yield Problem(1, "no frontmatter; `okf validate --fix` adds it")
        return
    for error in _field_errors(document.fields):
        message = models.describe(error)
        if error["loc"] == ("type",) and error["type"] == "missing":
            message += "; `okf validate --fix` adds it"
        yield Problem(document.line_of(*error["loc"]), message, error=not _is_tolerated(error, is_lenient=is_lenient))
    if models.lacks_runtime(document.fields):
        yield Problem(document.line_of("type"), "an Attested Computation requires `runtime`")
    if content.is_broken(document.fields, document.body):
        yield Problem(document.line_at(0), "x-okf-content is json, but the body is not one valid JSON block")


def _likely_mistakes(document: Document, now: datetime) -> Iterator[Problem]:
    """Report what is valid but probably unintended, such as an expired memory or a time without an offset."""
    fields = document.fields
    if meta.has_expired(fields, now):
        yield Problem(document.line_of("stale_after"), f"stale since {fields['stale_after']}", error=False)
    for name, value in meta.leaves(fields):
        if name in _TIME_FIELDS and _WITHOUT_OFFSET.fullmatch(str(value).strip()):
            message = f"{name} has no offset, and is taken as UTC; end it with Z or one such as +02:00"
            yield Problem(document.line_of(*name.split(".")), message, error=False)
        elif name in _TIME_FIELDS and not dates.iso(value) and (moment := meta.parse_time(value)):
            message = f"{name} is not ISO 8601, which other tools need; write {meta.format_time(moment)}"
            yield Problem(document.line_of(*name.split(".")), message, error=False)
    tags = fields.get("tags")
    if isinstance(tags, str) and "," in tags:
        yield Problem(document.line_of("tags"), f"this is one tag; for several, write [{tags}]", error=False)
    if fields.get("superseded_by") and meta.status(fields) != "deprecated":
        yield Problem(document.line_of("superseded_by"), "superseded_by needs status: deprecated", error=False)


def _missing_attachments(path: str, document: Document, exists: Callable[[str], bool]) -> Iterator[Problem]:
    """Report each attachment whose file is missing.

    This is an error, since content is lost. A broken link is only advice, since it may name what is yet to be written.
    """
    folder = media.folder(path)
    for name in media.entries(document.fields):
        if not exists(f"{folder}/{name}"):
            where = f"the attachment {name} is not in {posixpath.basename(folder)}/"
            yield Problem(document.line_of(schema.ATTACHMENTS), f"{where}; after a merge, run `okf resolve`")


def _broken_links(path: str, document: Document, exists: Callable[[str], bool]) -> Iterator[Problem]:
    """Report the Markdown links in the body whose targets do not exist."""
    line = document.line_at(0)
    position = 0
    for link in links.in_body(document.rest):
        if link.wiki:
            continue
        target = links.resolve(path, link.target)
        if target and not exists(target):
            # Counting on from the last link keeps this linear.
            line += document.rest.count("\n", position, link.start)
            position = link.start
            yield Problem(line, f"broken link to {link.target}", error=False)


def _broken_path_fields(path: str, document: Document, exists: Callable[[str], bool]) -> Iterator[Problem]:
    """Report the paths in frontmatter whose targets do not exist."""
    typed = meta.mappings(document.fields.get(schema.LINKS))
    records = [link.get("to") for link in typed if link.get("type") == ownership.RECORDED_IN]
    for place, value in links.paths_in_fields(document.fields):
        # A source or a resource may as well be a file of the project, which is not ours to check.
        if place[0] in ("sources", "resource") and not value.endswith(".md"):
            continue
        if place[0] == schema.LINKS and value in records:
            continue
        paths = links.candidates(path, value)
        if paths and not any(map(exists, [*paths, f"../{value}"])):
            yield Problem(document.line_of(*place), f"broken link to {value}", error=False)


def _check_index(path: str, document: Document) -> Iterator[Problem]:
    """Report where an `index.md` is not a listing."""
    if document.opening and path.count("/") > 1:
        yield Problem(1, "only the root index.md may have frontmatter; if this is a note, rename it")
    elif document.body.strip() and not re.search(r"^\s*(#|[*+-] )", document.body, re.MULTILINE):
        yield Problem(1, "index.md is reserved for headings over lists of links; if this is a note, rename it")
    elif has_prose(document) and not re.search(r"^\s*[*+-] \[.*\]\(", document.body, re.MULTILINE):
        yield Problem(
            1, "index.md is reserved for listings, and is never searched; if this is a note, rename it", error=False
        )


def _check_log(document: Document) -> Iterator[Problem]:
    """Report where a `log.md` is not a series of entries under dates, newest first."""
    headings = [block for block in markdown.scan(document.rest) if block.markup == "##" and not block.is_nested]
    if not headings and re.search(r"^[^#\s]", document.body, re.MULTILINE):
        yield Problem(1, "log.md is reserved for entries under `## YYYY-MM-DD`; if this is a note, rename it")
    first_line = document.line_at(0)
    previous = None
    for heading in headings:
        line = first_line + heading.lines.start
        day = dates.iso(heading.title)
        if not day or len(heading.title) != len("YYYY-MM-DD"):
            yield Problem(line, "a log heading should be `## YYYY-MM-DD`")
            continue
        if previous and day > previous:
            yield Problem(line, "log entries should be newest first", error=False)
        previous = day

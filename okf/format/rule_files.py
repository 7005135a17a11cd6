"""Recognise the rule files of coding agents, and work out which of the project's files each applies to.

This covers more tools than okf has clients for, since a team's rules are worth having whoever they were written for.
"""

import posixpath
from typing import NamedTuple

from okf.format import meta
from okf.format.meta import Fields
from okf.format.text import lazy_pattern

# Either pattern captures the folder that the rules belong to, which is the root or a package inside the project.
FOLDER = lazy_pattern(
    r"((?:[^/]+/)*?)(?:\.(?:claude|cursor|windsurf|roo|continue|amazonq|augment|agents?)/rules"
    r"|\.github/instructions|\.clinerules(?!/workflows)|\.kiro/steering)/"
)
FILE = lazy_pattern(
    r"((?:[^/]+/)*?)(?:AGENTS\.md|(?:\.claude/)?CLAUDE\.md|GEMINI\.md|\.github/copilot-instructions\.md"
    r"|\.junie/guidelines\.md|\.(?:cursor|cline|windsurf)rules)"
)
BARE_NAMES = (".cursorrules", ".clinerules", ".windsurfrules")  # Markdown, although they have no suffix

SOURCE_SCHEME = "instructions:"  # before the path of the file from which a rule was imported, in its `sources`

_PATTERN_FIELDS = ("paths", "globs", "applyTo", "fileMatchPattern")
_MODE_FIELDS = ("alwaysApply", "trigger", "inclusion")
_ALWAYS = ("true", "always_on", "always")
_ON_REQUEST = lazy_pattern(r"(?:^|/)\.(?:cursor/rules|github/instructions)/")  # unless the frontmatter says more
_LONGEST_VALUE = 2_000  # characters


class Scope(NamedTuple):
    """Where a rule applies. With no patterns, and unless it always applies, an agent is to ask for it."""

    patterns: list[str]  # globs from the project's root; one that starts with `!` takes files out again
    is_always: bool = False


def base_folder(path: str) -> str | None:
    """Return the folder whose rules a file holds, with its slash, or None if it is no rule file."""
    match = FOLDER.match(path) or FILE.fullmatch(path)
    return match[1] if match else None


def imported_from(fields: Fields) -> str | None:
    """Return the path of the instructions file from which a memory was imported, if it was."""
    resources = (meta.text(source.get("resource")) for source in meta.mappings(fields.get("sources")))
    return next((one.removeprefix(SOURCE_SCHEME) for one in resources if one.startswith(SOURCE_SCHEME)), None)


def scope(path: str, fields: Fields) -> Scope:
    """Work out where a document applies, by its place and its frontmatter. Rules in a package apply inside it."""
    base = base_folder(path)
    globs = patterns(fields)
    modes = [str(fields[name]).lower() for name in _MODE_FIELDS if fields.get(name) is not None]
    is_on_request = bool(modes) or base is None or _ON_REQUEST.search(path) is not None
    if any(mode in _ALWAYS for mode in modes) or not (globs or is_on_request):
        return Scope([base]) if base else Scope([], is_always=True)
    return Scope([_inside(base, glob) for glob in globs] if base else globs)


def _inside(base: str, glob: str) -> str:
    """Rewrite a package's glob so that it counts from the project's root. One without a slash matches at any depth."""
    name = glob.removeprefix("!")
    if not name.startswith(base):  # People write both forms.
        name = posixpath.join(base, name if "/" in name.rstrip("/") else f"**/{name}")
    return f"!{name}" if glob.startswith("!") else name


def patterns(fields: Fields) -> list[str]:
    """List the globs in a rule file's frontmatter, whichever tool's field has them."""
    values = next(filter(None, (meta.texts(fields.get(name)) for name in _PATTERN_FIELDS)), [])
    globs = (glob.strip(" \"'") for value in values for glob in _split_list(value[:_LONGEST_VALUE].strip()))
    return [glob.removeprefix("./").lstrip("/").replace("!./", "!") for glob in globs if glob.strip("!./")]


def _split_list(text: str) -> list[str]:
    """Split globs at each comma outside braces.

    A list of unquoted globs is not valid YAML, so it arrives here as one text, with its brackets or dashes.
    """
    text = text.partition(" #")[0].rstrip()  # YAML would have taken that for a comment.
    if text.startswith("- "):
        text = text[2:].replace(" - ", ",")
    elif text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    globs = [""]
    depth = 0
    for character in text:
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character == "," and depth <= 0:
            globs.append("")
        else:
            globs[-1] += character
    return globs

"""Which memories are one person's, and not the team's: work state, preferences and remarks about people."""

from okf.format import meta, schema
from okf.format.meta import Fields

LOOP = "Open Loop"
FOCUS = "Next Focus"
PREFERENCE = "Preference"
RELATIONSHIP = "Relationship Change"
PREFERENCE_NAMES = ("preference", "preferences")  # as a type, a tag or a folder
FOLDERS = {LOOP: "open-loops", FOCUS: "next-focus", PREFERENCE: "preferences", "Handoff": "handoffs"}
RECORDED_IN = "recorded_in"  # The link to a handoff's record, which may have stayed on its author's machine.
# The lines of `.gitignore` that keep all of it out of git.
IGNORE_RULES = "\n".join([f"/*/{meta.CHECKPOINT_KEY}.md", *(f"/*/{name}/" for name in sorted(FOLDERS.values()))])


def is_personal(path: str, fields: Fields) -> bool:
    """Tell whether a memory is of a kind that records its person and branch."""
    is_work = meta.concept_type(fields) in (LOOP, FOCUS, *meta.RECORD_TYPES) or is_checkpoint(path)
    return is_work or is_about_a_person(path, fields)


def is_private(path: str, fields: Fields) -> bool:
    """Tell whether a memory is for its person alone, so that git must not have it."""
    return bool(person(fields)) and (is_about_a_person(path, fields) or _is_checkpoint_of_account(path))


def is_about_a_person(path: str, fields: Fields) -> bool:
    kind = meta.concept_type(fields)
    if kind in ("Decision", "Constraint", "Warning", LOOP, FOCUS, *meta.RECORD_TYPES):
        return False
    names = (kind, *meta.tags(fields), *path.split("/")[1:-1])
    return kind == RELATIONSHIP or any(name.lower() in PREFERENCE_NAMES for name in names)


def is_checkpoint(path: str) -> bool:
    return path.partition("/")[2] == f"{meta.CHECKPOINT_KEY}.md" or _is_checkpoint_of_account(path)


def _is_checkpoint_of_account(path: str) -> bool:
    """On a server with accounts, each person has a file of their own."""
    return path.partition("/")[2].rpartition("/")[0] == meta.CHECKPOINT_KEY


def stays_local(path: str) -> bool:
    """Whether `IGNORE_RULES` cover it."""
    parts = path.split("/")
    return is_checkpoint(path) or (len(parts) > 2 and parts[1] in FOLDERS.values())


def is_kept_local(gitignore: str) -> bool:
    return set(IGNORE_RULES.splitlines()) <= set(gitignore.splitlines())


def person(fields: Fields) -> str:
    """Empty for what is the team's, as all that release 0.1.0 wrote is."""
    return meta.text(fields.get(schema.PERSON))


def owner(path: str, fields: Fields) -> str:
    """Like `person`, but a memory that has since become a decision, say, is the team's."""
    name = person(fields)
    return name if name and is_personal(path, fields) else ""


def branch(fields: Fields) -> str:
    return meta.text(fields.get(schema.BRANCH))


def is_same_person(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()

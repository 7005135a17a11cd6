"""Which file a wikilink names. The caller says which files there are."""

import posixpath
from collections.abc import Callable, Iterable

from okf.format import meta
from okf.format.text import fold_name

# Obsidian also links by alias, Basic Memory by title and permalink, and Claude Code by name.
NAMING_FIELDS = ("title", "aliases", "permalink", "name")


def titles(fields: meta.Fields) -> frozenset[str]:
    """List the names that a note has beside that of its file, in lower case."""
    return frozenset(fold_name(name) for field in NAMING_FIELDS for name in meta.texts(fields.get(field)))


def file_name(target: str) -> str:
    """The Markdown file that `[[target]]` stands for."""
    return target.strip().removesuffix(".md") + ".md"


def last_name(path: str) -> str:
    """Of a path or a target: what `[[name]]` would call it."""
    return posixpath.basename(path.strip()).removesuffix(".md")


def resolve(
    source: str,
    name: str,
    *,
    exact: Callable[[str], str | None],
    loose: Callable[[str], Iterable[str]],
    folder_first: bool = False,
) -> str | None:
    """The file that `name` means in `source`: one at just that path, or else the nearest loose match.

    `exact` gives the file at a path, if there is one. `loose` gives the files whose paths end in a name, whatever
    its case, as in Obsidian. A path is tried from the namespace's root, the source's folder and the vault's root.
    `folder_first` swaps the first two.
    """
    namespace = _namespace(source)
    from_namespace = f"{namespace}/{name}"
    from_folder = posixpath.join(posixpath.dirname(source), name)
    near = (from_folder, from_namespace) if folder_first else (from_namespace, from_folder)
    for path in (*near, name):
        found = exact(path)
        if found:
            return found

    def distance(path: str) -> tuple[bool, int, str]:
        return _namespace(path) != namespace, len(path), path

    return min(loose(name), key=distance, default=None)


def _namespace(path: str) -> str:
    return path.partition("/")[0]

"""Parse keys and namespaces, and keep them valid as file names on every system.

Names enter here, from a caller or from the disk, and are put in Unicode's composed form. A `Ref` is always in it.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.errors import InvalidInput, printable
from okf.format.text import fold_name, lazy_pattern, nfc

DEFAULT_NAMESPACE = "default"
PROJECT = "project"  # the name of the project's own vault
PERSONAL = "personal"  # the name of the vault that follows the user into every project
DOCUMENTS = "@docs"  # the namespace in which adopted documents are found
ADOPTED = "adopted.txt"  # in the vault: the globs of those documents
RESERVED = ("index", "log")
MAX_PART = 200  # bytes
MAX_KEY = 700
STRAY = "it is in no namespace; move it into a folder such as default/"

_MAX_STEM = 252  # bytes: with `.md`, the longest name that a file system takes
_RESERVED_REASON = "OKF reserves the names index and log"
_DEVICE = lazy_pattern(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)


class Ref(NamedTuple):
    """The name of a memory."""

    namespace: str
    key: str

    @classmethod
    def parse(cls, key: str, namespace: str | None = None) -> "Ref":
        """Build a reference from a caller's key and namespace. Refuse what could name a memory on no system."""
        namespace = check_namespace(namespace)
        if not isinstance(key, str):
            raise InvalidInput(f"A key is text such as 'db/engine', not {type(key).__name__}.")
        name = nfc(key).removesuffix(".md").replace("\\[", "[").replace("\\]", "]")  # as a listing may print it
        reason = _name_problem(name)
        if reason:
            raise _invalid_name("key", key, reason)
        if name.rpartition("/")[2] in RESERVED:
            raise _invalid_name("key", key, _RESERVED_REASON)
        return cls(namespace, name)

    @classmethod
    def named(cls, name: str, namespace: str | None) -> "Ref":
        """Parse the name by which one memory refers to another: a key in `namespace`, or `namespace:key`."""
        if isinstance(name, str) and ":" in name:
            namespace, _, name = name.partition(":")
        return cls.parse(name, namespace)

    def name_from(self, namespace: str) -> str:
        """Return the name by which a memory in `namespace` refers to this one."""
        return self.key if namespace == self.namespace else f"{self.namespace}:{self.key}"

    @classmethod
    def of(cls, path: str) -> "Ref":
        """Return the reference of the memory at a path in the vault."""
        namespace, _, key = nfc(path).removesuffix(".md").partition("/")
        return cls(namespace, key)

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.key}.md"

    def __str__(self) -> str:
        where = "" if self.namespace == DEFAULT_NAMESPACE else f" in namespace {self.namespace!r}"
        return f"{self.key!r}{where}"

    def is_portable(self) -> bool:
        try:
            self.check_portable()
        except InvalidInput:
            return False
        return True

    def check_portable(self) -> None:
        """Refuse a name that some system could not check out. Only new memories must pass, not those made by hand."""
        if self.key.rpartition("/")[2].casefold() in RESERVED:
            raise _invalid_name("key", self.key, _RESERVED_REASON)
        if self.key.endswith(".md"):
            raise _invalid_name("key", self.key + ".md", "it ends in .md twice")
        if ":" in self.key:
            raise _invalid_name(
                "key", self.key, "Windows forbids : in a file name, and a namespace is given separately"
            )
        reason = _folder_name_problem(self.namespace)
        if reason:
            raise _invalid_name("namespace", self.namespace, reason)
        *folders, stem = self.key.split("/")
        reason = next(filter(None, map(_folder_name_problem, folders)), None) or unportable(stem)
        if reason:
            raise _invalid_name("key", self.key, reason)


def check_namespace(namespace: str | None) -> str:
    """Return a caller's namespace in composed form, or the default for None. Refuse an invalid one."""
    if namespace is None:
        return DEFAULT_NAMESPACE
    if not isinstance(namespace, str):
        raise InvalidInput(f"A namespace is text such as 'team', not {type(namespace).__name__}.")
    reason = _name_problem(namespace)
    if reason:
        raise _invalid_name("namespace", namespace, reason)
    if "/" in namespace:
        raise _invalid_name("namespace", namespace, "it is one folder name, with no /")
    return nfc(namespace)


def check_file_name(name: str) -> str:
    """Return an attachment's name in composed form. Refuse an invalid one."""
    reason = _file_name_problem(name)
    if reason:
        raise InvalidInput(f"Invalid attachment name {name!r:.80}: {reason}. Give a name such as diagram.png.")
    return nfc(name)


def _file_name_problem(name: object) -> str | None:
    """Return why an attachment may not have this name, or None if it may."""
    if not isinstance(name, str):
        return "it is not text"
    reason = _name_problem(name) or unportable(name)
    if not reason and "/" in name:
        return "it has a /"
    return reason


def is_memory(path: str) -> bool:
    """Tell whether a path inside the vault is that of a memory."""
    return path.endswith(".md") and "/" in path and path.rpartition("/")[2].removesuffix(".md") not in RESERVED


def non_memories(paths: Iterable[str]) -> list[str]:
    """Pick the Markdown paths that are not memories. This is quicker than `is_memory` on 100,000 paths."""
    endings = tuple(f"/{name}.md" for name in RESERVED)
    return [path for path in paths if "/" not in path or path.endswith(endings)]


def is_stray(path: str) -> bool:
    """Tell whether a Markdown file looks like a memory, but lies beside the namespaces."""
    return "/" not in path and path[:-3].lower() not in (*RESERVED, "readme")


def is_inside(path: str) -> bool:
    """Tell whether a path is a plain relative one, with no hidden part."""
    return not re.search(r"(^|/)(\.|/|$)|[\\\0]", path)


def portable(path: str) -> str:
    """Return the nearest path that every system accepts."""
    return "/".join(map(_portable_part, path.split("/")))


def _portable_part(part: str) -> str:
    """Change one file or folder name so that Windows accepts it."""
    part = re.sub('[<>:"|?*\0-\x1f\ud800-\udfff]', "-", part)
    part = part.strip().rstrip(". ") or "-"
    if not _DEVICE.fullmatch(part):
        return part
    device, dot, suffix = part.partition(".")
    return f"{device}-{dot}{suffix}"


def _folder_name_problem(part: str) -> str | None:
    """Return why a folder in a vault may not have this name, or None if it may."""
    reason = unportable(part)
    if not reason and part.casefold().endswith((".md", ".files")):
        return "a folder's name may not end in .md or .files"
    return reason


def unportable(part: str) -> str | None:
    """Return why some system would refuse this name of a file or folder, or None if none would."""
    forbidden = re.search(r'[<>:"|?*]', part)
    if forbidden:
        return f"Windows forbids {forbidden[0]} in a file name"
    if part.endswith(".") or part != part.strip():
        return "a part may not end in a dot, nor start or end with a space"
    if _DEVICE.fullmatch(part):
        return f"Windows reserves the name {part}"
    if len(part.encode()) > MAX_PART:
        return f"a part is at most {MAX_PART} bytes"
    return None


def _name_problem(name: str) -> str | None:
    """Return why a key or a namespace is invalid on every system, or None if it is not."""
    if not name.strip():
        return "it is empty"
    if re.search("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]", name):
        return "it has a control character, or bytes that are not UTF-8"
    if "\\" in name:
        return "separate its parts with /, not a backslash"
    if name.startswith("/") or ".." in name.split("/"):
        return "it would point outside the vault"
    if not is_inside(name):
        return "no part may be empty or start with a dot"
    if len(name.encode()) > MAX_KEY or any(len(part.encode()) > _MAX_STEM for part in name.split("/")):
        return f"it is too long (at most {MAX_PART} bytes a part and {MAX_KEY} in all)"
    return None


def _invalid_name(kind: str, name: str, reason: str) -> InvalidInput:
    """Build the error for an invalid key or namespace."""
    example = "db/engine" if kind == "key" else "team"
    return InvalidInput(f"Invalid {kind} '{printable(name[:80])}': {reason}. Use a name such as {example}.")


# Matching names as macOS and Windows do, so that a vault checks out whole on every system


class Spelling(NamedTuple):
    """How a path is spelt on disk."""

    path: str  # in the Unicode form that is on disk
    clash: str | None  # an existing path that differs only by case


class _Listing(NamedTuple):
    """The names in one folder, and the folder's modification time when they were read."""

    modified: int
    names: dict[str, tuple[str, ...]]  # by folded name


class Names:
    """A cache of folder listings by folded name, so that writes do not slow down as a vault grows."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._listings: dict[str, _Listing] = {}

    def spell(self, path: str) -> Spelling:
        """Look a path up on disk: find its Unicode form there, and any existing path that differs only by case."""
        parts = path.split("/")
        folder = ""
        for number, part in enumerate(parts):
            alike = self._listing(folder).get(fold_name(part), ())
            name = _match_in_any_form(part, alike)
            if name is None:
                clash = folder + alike[0] if alike else None
                return Spelling(folder + "/".join(parts[number:]), clash)
            folder += name + "/"
        return Spelling(folder.removesuffix("/"), None)

    def check_new(self, paths: list[str]) -> None:
        """Refuse paths that would collide with the vault's, or with each other."""
        spellings = Spellings(self)
        for path in paths:
            spellings.claim(path)

    def add_written(self, path: str) -> None:
        """Add a file that was just written under the lock to the cache, without listing its folders again."""
        folder = ""
        for name in path.split("/"):
            known = self._listings.get(folder)
            if known:
                folded = fold_name(name)
                known.names[folded] = tuple({*known.names.get(folded, ()), name})
                self._listings[folder] = _Listing(self._modification_time(folder), known.names)
            folder += name + "/"

    def forget(self) -> None:
        """Empty the cache."""
        self._listings = {}

    def _modification_time(self, folder: str) -> int:
        """Return a folder's modification time, or 0 if it cannot be read."""
        try:
            return os.lstat(f"{self._top}/{folder}").st_mtime_ns
        except OSError:
            return 0

    def _listing(self, folder: str) -> dict[str, tuple[str, ...]]:
        """Return a folder's names by folded name. The folder is listed again only if it has changed."""
        modified = self._modification_time(folder)
        known = self._listings.get(folder)
        if known and known.modified == modified:
            return known.names
        names: dict[str, tuple[str, ...]] = {}
        if modified and not os.path.islink(f"{self._top}/{folder}".rstrip("/")):
            with suppress(OSError):
                for name in os.listdir(f"{self._top}/{folder}"):
                    folded = fold_name(name)
                    names[folded] = (*names.get(folded, ()), name)
        self._listings[folder] = _Listing(modified, names)
        return names


class Spellings:
    """The new paths of one change, which must not differ from each other or from the vault's only by case."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._claimed: dict[str, str] = {}

    def claim(self, path: str) -> None:
        """Refuse a path that would collide with one of the vault's, or with one that was claimed before."""
        clash = self._names.spell(path).clash
        for prefix in _prefixes(path):
            other = self._claimed.setdefault(fold_name(prefix), prefix)
            if other != prefix:
                clash = other
        if clash:
            raise InvalidInput(
                f"{path} and {clash} differ only by case, which macOS and Windows cannot keep apart. "
                "Use the existing spelling, or another name."
            )


def _match_in_any_form(name: str, on_disk: tuple[str, ...]) -> str | None:
    """Return the name on disk that equals `name` in any Unicode form, or None."""
    if name in on_disk:
        return name
    # Either may be decomposed: a caller can pass on a path that it has from the disk or from git.
    return next((other for other in on_disk if nfc(other) == nfc(name)), None)


def _prefixes(path: str) -> list[str]:
    """List a path's folders and the path itself: `a`, `a/b` and `a/b/c.md`."""
    parts = path.split("/")
    return ["/".join(parts[: number + 1]) for number in range(len(parts))]


# Portable names for the keys and namespaces that other memory servers allow
#
# The result is a stored format: a memory is found again only while its name maps to the same file.

_PART_BYTES = 100
_NAME_BYTES = 180
_HASH_DIGITS = 8


def portable_ref(key: str, namespace: str | None) -> Ref:
    """Map any key and namespace to a portable reference. A valid name is unchanged.

    Any other is made readable and ends in a hash of itself, so that no two collide. Raise `InvalidInput` for a name
    that is empty or has a `..` part.
    """
    name = key if is_valid(key) else _hashed_name(nfc(key).removesuffix(".md"), "/")
    return Ref.parse(name, portable_namespace(namespace))


def portable_namespace(namespace: str | None) -> str:
    """Map any namespace to a portable one, as `portable_ref` does."""
    if namespace is None:
        return DEFAULT_NAMESPACE
    return nfc(namespace) if is_valid("a", namespace) else _hashed_name(nfc(namespace), "-")


def is_valid(key: str, namespace: str | None = None) -> bool:
    """Tell whether a new memory may have this key and namespace."""
    try:
        return Ref.parse(key, namespace).is_portable()
    except InvalidInput:
        return False


def _hashed_name(name: str, separator: str) -> str:
    """Build a portable name from the words of an invalid one and its hash. `separator` joins its parts."""
    parts = re.split(r"[/\\]", name)
    if not name.strip() or ".." in parts:
        return name  # `Ref.parse` will refuse it with the usual message.
    words = ("-".join(re.findall(r"\w+", part)) for part in parts)
    readable = separator.join(portable(_cut_to_bytes(word, _PART_BYTES)) for word in words if word)
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]
    return f"{_cut_to_bytes(readable, _NAME_BYTES).rstrip('/') or 'name'}-{digest}"


def _cut_to_bytes(text: str, size: int) -> str:
    """Cut a text to at most `size` bytes of UTF-8."""
    return text.encode()[:size].decode(errors="ignore")

"""Keys and namespaces, and the rules that keep them portable file names."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.errors import InvalidInput, printable
from okf.format.text import fold_name, nfc

# Keys and namespaces, and the rules that keep them portable file names.
#
# Names enter here, from a caller or from the disk, and are put in Unicode's composed form. A `Ref` is always in it.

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
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)


class Ref(NamedTuple):
    """The name of a memory."""

    namespace: str
    key: str

    @classmethod
    def parse(cls, key: str, namespace: str | None = None) -> "Ref":
        """Refuse whatever could not name a memory on any system."""
        namespace = check_namespace(namespace)
        if not isinstance(key, str):
            raise InvalidInput(f"A key is text such as 'db/engine', not {type(key).__name__}.")
        name = nfc(key).removesuffix(".md").replace("\\[", "[").replace("\\]", "]")  # as a listing may print it
        reason = _unsafe(name)
        if reason:
            raise _refusal("key", key, reason)
        if name.rpartition("/")[2] in RESERVED:
            raise _refusal("key", key, _RESERVED_REASON)
        return cls(namespace, name)

    @classmethod
    def named(cls, name: str, namespace: str | None) -> "Ref":
        """Another memory: a key in `namespace`, or `namespace:key`."""
        if isinstance(name, str) and ":" in name:
            namespace, _, name = name.partition(":")
        return cls.parse(name, namespace)

    def name_from(self, namespace: str) -> str:
        return self.key if namespace == self.namespace else f"{self.namespace}:{self.key}"

    @classmethod
    def of(cls, path: str) -> "Ref":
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
        """A new memory must check out on every system. One made by hand is read all the same."""
        if self.key.rpartition("/")[2].casefold() in RESERVED:
            raise _refusal("key", self.key, _RESERVED_REASON)
        if self.key.endswith(".md"):
            raise _refusal("key", self.key + ".md", "it ends in .md twice")
        if ":" in self.key:
            raise _refusal("key", self.key, "Windows forbids : in a file name, and a namespace is given separately")
        reason = _unportable_folder(self.namespace)
        if reason:
            raise _refusal("namespace", self.namespace, reason)
        *folders, stem = self.key.split("/")
        reason = next(filter(None, map(_unportable_folder, folders)), None) or unportable(stem)
        if reason:
            raise _refusal("key", self.key, reason)


def check_namespace(namespace: str | None) -> str:
    if namespace is None:
        return DEFAULT_NAMESPACE
    if not isinstance(namespace, str):
        raise InvalidInput(f"A namespace is text such as 'team', not {type(namespace).__name__}.")
    reason = _unsafe(namespace)
    if reason:
        raise _refusal("namespace", namespace, reason)
    if "/" in namespace:
        raise _refusal("namespace", namespace, "it is one folder name, with no /")
    return nfc(namespace)


def check_file_name(name: str) -> str:
    reason = _bad_file_name(name)
    if reason:
        raise InvalidInput(f"Invalid attachment name {name!r:.80}: {reason}. Give a name such as diagram.png.")
    return nfc(name)


def _bad_file_name(name: object) -> str | None:
    if not isinstance(name, str):
        return "it is not text"
    reason = _unsafe(name) or unportable(name)
    if not reason and "/" in name:
        return "it has a /"
    return reason


def is_memory(path: str) -> bool:
    """Whether a path inside the vault is a concept file."""
    return path.endswith(".md") and "/" in path and path.rpartition("/")[2].removesuffix(".md") not in RESERVED


def non_memories(paths: Iterable[str]) -> list[str]:
    """Of the paths of Markdown files. A vault may have 100,000, so only the few that can fail are put to the test."""
    endings = tuple(f"/{name}.md" for name in RESERVED)
    return [path for path in paths if "/" not in path or path.endswith(endings)]


def is_stray(path: str) -> bool:
    """Whether a Markdown file looks like a memory, but sits beside the namespaces."""
    return "/" not in path and path[:-3].lower() not in (*RESERVED, "readme")


def is_inside(path: str) -> bool:
    """Whether a path is a plain relative one, with no hidden part."""
    return not re.search(r"(^|/)(\.|/|$)|[\\\0]", path)


def portable(path: str) -> str:
    """The nearest path that every system takes."""
    return "/".join(map(_portable_part, path.split("/")))


def _portable_part(part: str) -> str:
    part = re.sub('[<>:"|?*\0-\x1f\ud800-\udfff]', "-", part)
    part = part.strip().rstrip(". ") or "-"
    if not _DEVICE.fullmatch(part):
        return part
    device, dot, suffix = part.partition(".")
    return f"{device}-{dot}{suffix}"


def _unportable_folder(part: str) -> str | None:
    reason = unportable(part)
    if not reason and part.casefold().endswith((".md", ".files")):
        return "a folder's name may not end in .md or .files"
    return reason


def unportable(part: str) -> str | None:
    """Why some system would refuse this name of a file or folder, if one would."""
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


def _unsafe(name: str) -> str | None:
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


def _refusal(kind: str, name: str, reason: str) -> InvalidInput:
    example = "db/engine" if kind == "key" else "team"
    return InvalidInput(f"Invalid {kind} '{printable(name[:80])}': {reason}. Use a name such as {example}.")


# Match names as macOS and Windows do, so that a vault checks out whole on every system.


class Spelling(NamedTuple):
    path: str  # in the Unicode form that is on disk
    clash: str | None  # an existing path that differs only by case


class _Listing(NamedTuple):
    modified: int
    names: dict[str, tuple[str, ...]]  # by folded name


class Names:
    """Folder listings by folded name, kept until the folder changes so that writes do not slow with size."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._listings: dict[str, _Listing] = {}

    def spell(self, path: str) -> Spelling:
        parts = path.split("/")
        folder = ""
        for number, part in enumerate(parts):
            alike = self._listing(folder).get(fold_name(part), ())
            name = _same_but_for_form(part, alike)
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

    def written(self, path: str) -> None:
        """Take in a file just written under the lock, without listing its folders again."""
        folder = ""
        for name in path.split("/"):
            known = self._listings.get(folder)
            if known:
                folded = fold_name(name)
                known.names[folded] = tuple({*known.names.get(folded, ()), name})
                self._listings[folder] = _Listing(self._modified(folder), known.names)
            folder += name + "/"

    def forget(self) -> None:
        self._listings = {}

    def _modified(self, folder: str) -> int:
        try:
            return os.lstat(f"{self._top}/{folder}").st_mtime_ns
        except OSError:
            return 0

    def _listing(self, folder: str) -> dict[str, tuple[str, ...]]:
        modified = self._modified(folder)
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
    """The new paths of one change."""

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


def _same_but_for_form(name: str, on_disk: tuple[str, ...]) -> str | None:
    if name in on_disk:
        return name
    # Either may be decomposed: a caller can pass on a path that it has from the disk or from git.
    return next((other for other in on_disk if nfc(other) == nfc(name)), None)


def _prefixes(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[: number + 1]) for number in range(len(parts))]


# Portable names for the keys and namespaces that other memory servers allow.
#
# The result is a stored format: a memory is found again only while its name maps to the same file.

_PART_BYTES = 100
_NAME_BYTES = 180
_HASH_DIGITS = 8


def portable_ref(key: str, namespace: str | None) -> Ref:
    """A valid name is unchanged. Any other is made readable and ends in a hash of itself, so that no two meet.

    Raises InvalidInput for a name that is empty or has a `..` part.
    """
    name = key if is_valid(key) else _rewritten(nfc(key).removesuffix(".md"), "/")
    return Ref.parse(name, portable_namespace(namespace))


def portable_namespace(namespace: str | None) -> str:
    if namespace is None:
        return DEFAULT_NAMESPACE
    return nfc(namespace) if is_valid("a", namespace) else _rewritten(nfc(namespace), "-")


def is_valid(key: str, namespace: str | None = None) -> bool:
    try:
        return Ref.parse(key, namespace).is_portable()
    except InvalidInput:
        return False


def _rewritten(name: str, separator: str) -> str:
    parts = re.split(r"[/\\]", name)
    if not name.strip() or ".." in parts:
        return name  # to be refused in the usual words
    words = ("-".join(re.findall(r"\w+", part)) for part in parts)
    readable = separator.join(portable(_clipped(word, _PART_BYTES)) for word in words if word)
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]
    return f"{_clipped(readable, _NAME_BYTES).rstrip('/') or 'name'}-{digest}"


def _clipped(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")

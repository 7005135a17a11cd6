"""Read and check the user's config file. No file in a project can name a provider, an address or a key."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from okf.errors import InvalidInput, suggest
from okf.format import meta
from okf.format.text import decode, parse_toml, unix_lines
from okf.store import places
from okf.store.keys import PERSONAL, PROJECT

T = TypeVar("T")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_BUILT_IN_SCOPES = {PROJECT, "routed", "all"}
_TYPE_NAMES = {str: "text in quotes", bool: "true or false", tuple: "a list", int: "a number", float: "a number"}


@dataclass(frozen=True)
class Embedding:
    """The `[embedding]` table."""

    provider: str = ""  # onnx, openai or off; by default openai if there is a url
    model: str = ""  # by default `DEFAULT_MODEL`, unless there is an endpoint
    file: str = ""  # the ONNX file inside the model's folder
    revision: str = ""  # of a model on Hugging Face: a commit, a tag or a branch
    pooling: str = ""  # by default as the model's files say, else mean
    url: str = ""
    api_key_env: str = ""
    query_prefix: str = ""
    passage_prefix: str = ""
    batch_size: int = 32
    timeout: float = 30.0

    def __post_init__(self) -> None:
        if not self.provider:
            object.__setattr__(self, "provider", "openai" if self.url else "onnx")  # The class is frozen.
        if not self.model and self.provider != "openai":
            object.__setattr__(self, "model", DEFAULT_MODEL)
        if self.provider not in ("onnx", "openai", "off"):
            raise ValueError(f"provider is onnx, openai or off, not {self.provider!r}")
        if self.pooling not in ("", "mean", "cls", "last"):
            raise ValueError(f"pooling is mean, cls or last, not {self.pooling!r}")
        if self.provider == "openai" and not self.url.startswith(("http://", "https://")):
            raise ValueError("url is needed, such as http://localhost:11434/v1")
        if self.provider == "openai" and not _is_address(self.url):
            raise ValueError("url is not a valid address. In a password, write / as %2F, ? as %3F and # as %23")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise ValueError("api_key_env is the name of an environment variable, not the key")
        if self.batch_size < 1 or not self.timeout > 0:
            raise ValueError("batch_size and timeout are above 0")

    @property
    def lacks_model(self) -> bool:
        return not self.model


def _is_address(url: str) -> bool:
    """Tell whether a URL parses, and has a host and a usable port."""
    try:
        address = urlsplit(url)
        return bool(address.hostname) and address.port != 0
    except ValueError:
        return False


@dataclass(frozen=True)
class Service:
    """A table that names an OpenAI-compatible endpoint. Without a `url`, nothing is sent."""

    url: str = ""
    model: str = ""
    api_key_env: str = ""
    timeout: float = 120.0

    def __post_init__(self) -> None:
        if self.url and not (self.url.startswith(("http://", "https://")) and _is_address(self.url)):
            raise ValueError("url is not a valid address, such as http://localhost:11434/v1")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise ValueError("api_key_env is the name of an environment variable, not the key")
        if not self.timeout > 0:
            raise ValueError("timeout is above 0")


@dataclass(frozen=True)
class Extraction(Service):
    """The `[extraction]` table: the model that `okf learn` asks, which is an endpoint or an agent client."""

    client: str = ""  # its name, as for `okf setup`
    automatic: bool = False  # at the end of each conversation
    characters: int = 12_000  # in one request to an endpoint

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.client and self.url:
            raise ValueError("client and url each name a model, so set only one of them")
        if self.characters < 1_000:
            raise ValueError("characters is 1000 or more")


@dataclass(frozen=True)
class Recall:
    """The `[recall]` table: what hooks add to a conversation after its briefing."""

    enabled: bool = True
    budget: int = 12_000  # characters between two compactions

    def __post_init__(self) -> None:
        if self.budget < 0:
            raise ValueError("budget is 0 or more")


@dataclass(frozen=True)
class NamedVault:
    """A `[vaults.<name>]` table. `path` is the folder that holds its `.memory`."""

    path: str = ""
    description: str = ""
    read_only: bool = False
    disabled: bool = False

    def __post_init__(self) -> None:
        if not self.path:
            raise ValueError("path is needed")


@dataclass(frozen=True)
class Route:
    """A `[[routes]]` table: the vault for new memories with such tags, keys and namespaces (glob patterns)."""

    vault: str = ""
    tags: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class Access:
    """An `[access.<vault>]` table: the accounts to which a server gives that vault."""

    subjects: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sharing:
    """The settings that decide which vaults a call reads and writes."""

    vaults: dict[str, NamedVault]
    scopes: dict[str, list[str]]
    default_scope: str
    routes: list[Route]


@dataclass(frozen=True)
class Config(Sharing):
    """The whole config file."""

    access: dict[str, Access]
    embedding: Embedding
    recall: Recall
    extraction: Extraction
    vision: Service  # the chat model that describes attached images
    transcription: Service  # the speech model for attached audio and video


_TABLES: dict[str, type[Any]] = {
    "embedding": Embedding,
    "recall": Recall,
    "extraction": Extraction,
    "vision": Service,
    "transcription": Service,
}


def read_text() -> str:
    """Return the text of the config file, or "" if there is none."""
    path = places.config_file()
    try:
        text, _, problem = decode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check it, or set OKF_CONFIG.") from None
    if problem:
        raise InvalidInput(f"{path}:{problem.line}: {problem.message}.")
    return unix_lines(text)


def load() -> Config:
    """Read and parse the config file. Raise `InvalidInput` if it is faulty."""
    return parse(read_text())


def load_sharing() -> Sharing:
    """Read the settings for vaults, scopes and routes.

    A faulty file stops the command only if it may hold such settings, since a private note must not go astray.
    """
    if os.path.isfile(places.config_file()):
        try:
            return load()
        except InvalidInput:
            if _may_hold_sharing():
                raise
    return _parse_sharing({})


def _may_hold_sharing() -> bool:
    """Guess from its words whether a config file that does not parse mentions vaults, routes or scopes."""
    try:
        text = decode(places.config_file().read_bytes()).text
    except OSError:
        return True
    text = text.replace("\0", "").lower()  # UTF-16 with no byte order mark reads as letters between NULs.
    return any(word in text for word in ("vault", "route", "scope"))


def parse(text: str) -> Config:
    """Parse and check the text of a config file. Raise `InvalidInput` for its first fault."""
    try:
        tables = parse_toml(text)
        _refuse_unknown(tables, [*_TABLES, "vaults", "scopes", "default_scope", "routes", "access"])
        sharing = _parse_sharing(tables)
        simple = {name: _parse_table(kind, tables.get(name, {}), name) for name, kind in _TABLES.items()}
        return Config(**vars(sharing), access=_parse_access(tables.get("access", {}), sharing), **simple)
    except (ValueError, RecursionError) as error:
        cause = str(error) if str(error).endswith("?") else f"{error}. Mend the file."
        raise InvalidInput(f"{places.config_file()}: {cause}") from None


def _parse_sharing(tables: dict[str, Any]) -> Sharing:
    """Build the settings for vaults, scopes and routes from the parsed TOML, and add the personal vault."""
    vaults = tables.get("vaults", {})
    scopes = tables.get("scopes", {})
    routes = tables.get("routes", [])
    if not (isinstance(vaults, dict) and isinstance(scopes, dict) and isinstance(routes, list)):
        raise ValueError("write [vaults.<name>], [scopes] and [[routes]]")
    personal = vaults.get(PERSONAL, {})
    if PERSONAL not in scopes and isinstance(personal, dict) and "path" not in personal:
        default = {"path": str(places.personal_folder()), "description": "Yours, in every project"}
        vaults = vaults | {PERSONAL: default | personal}
    default_scope = ",".join(meta.texts(tables.get("default_scope")))
    if not default_scope:
        default_scope = "routed" if routes else PROJECT
    sharing = Sharing(
        vaults={name: _parse_table(NamedVault, values, f"vaults.{name}") for name, values in vaults.items()},
        scopes={name: meta.texts(members) for name, members in scopes.items()},
        default_scope=default_scope,
        routes=[_parse_table(Route, values, "routes") for values in routes],
    )
    _check_names(sharing)
    return sharing


def _parse_access(tables: object, sharing: Sharing) -> dict[str, Access]:
    """Build the `[access.<vault>]` tables. Refuse a mistyped name, which would leave a vault open to everyone."""
    if not isinstance(tables, dict):
        raise ValueError("write [access.<vault>]")
    _refuse_unknown(tables, [PROJECT, *(name for name in sharing.vaults if name != PERSONAL)], prefix="access.")
    return {name: _parse_table(Access, values, f"access.{name}") for name, values in tables.items()}


def _check_names(sharing: Sharing) -> None:
    """Refuse a vault or a scope whose name is taken, and a route or a scope that names an undefined vault."""
    vaults = set(sharing.vaults)
    scopes = set(sharing.scopes)
    taken = ((vaults | scopes) & _BUILT_IN_SCOPES) | (vaults & scopes)
    if taken:
        raise ValueError(f"the name {min(taken)!r} is taken")
    used = {route.vault for route in sharing.routes}
    used.update(*sharing.scopes.values())
    used |= set(sharing.default_scope.split(",")) - scopes - _BUILT_IN_SCOPES
    undefined = used - vaults - {PROJECT}
    if undefined:
        name = min(undefined)
        raise ValueError(f"a route or a scope names the vault {name!r}, which has no [vaults.{name}] table")


def semantic_is_off() -> bool:
    """Tell whether `OKF_SEMANTIC` turns semantic search off."""
    return os.environ.get("OKF_SEMANTIC", "").strip().lower() in ("0", "false", "off", "no")


def _refuse_unknown(values: dict[str, Any], known: list[str], *, prefix: str = "") -> None:
    """Raise ValueError for the first setting that is not `known`, with the nearest known name."""
    unknown = [name for name in values if name not in known]
    if unknown:
        hint = suggest(unknown[0], known) or f" Known: {', '.join(known)}"
        raise ValueError(f"unknown setting {prefix}{unknown[0]}.{hint}")


def _parse_table(kind: type[T], values: Any, name: str) -> T:
    """Build a dataclass from a table, whose values must have the types of the defaults."""
    if not isinstance(values, dict):
        raise ValueError(f"{name} is a table: write [{name}] above its settings")
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    _refuse_unknown(values, list(defaults), prefix=f"{name}.")
    settings = {key: _parse_setting(value, type(defaults[key]), f"{name}.{key}") for key, value in values.items()}
    try:
        return kind(**settings)
    except ValueError as error:
        raise ValueError(f"{name}.{error}") from None


def _parse_setting(value: Any, wanted: type, name: str) -> Any:
    """Check that a value has the wanted type, and return it. A text or a list becomes a tuple where one is wanted."""
    if wanted is tuple and isinstance(value, str):
        return (value,)
    if wanted is tuple and isinstance(value, list):
        return tuple(map(str, value))
    # Not `isinstance`, for which `true` is a number.
    if type(value) is wanted or (wanted is float and type(value) is int):
        return value
    raise ValueError(f"{name} should be {_TYPE_NAMES[wanted]}")

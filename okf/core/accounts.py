"""A person whom a server has authenticated, and what they may do."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from okf.errors import InvalidInput, NotFound, StorageError
from okf.format import meta, ownership, schema
from okf.format.document import Document
from okf.store.config import Access
from okf.store.keys import PERSONAL, Ref
from okf.store.store import Store

ROLES = ("read", "write", "admin")  # Each includes those before it.
_SIGNED = (schema.RETIRED, "generated", schema.UNSEEN, schema.DISPUTES, schema.PERSON)


class MissingRole(StorageError):
    """An account's role is too low for a call. `role` is the least that would do."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role


@dataclass(frozen=True)
class Account:
    subject: str
    person: str  # as files name them
    role: str | None
    groups: frozenset[str]
    access: Mapping[str, Access]  # the server's, by vault

    @classmethod
    def of(cls, claims: Mapping[str, Any], access: Mapping[str, Access], scope_prefix: str = "") -> "Account":
        """Build an account from the claims of a token that has been verified.

        Of the providers that want `scope_prefix` before a scope, some keep it in the token and some leave it out.
        """
        scopes = " ".join([*meta.texts(claims.get("scope")), *meta.texts(claims.get("scp"))]).split()
        granted = {scope.removeprefix(scope_prefix) for scope in scopes}
        role = next((role for role in reversed(ROLES) if f"okf:{role}" in granted), None)
        return cls(claims["sub"], _name_in_files(claims), role, frozenset(meta.texts(claims.get("groups"))), access)

    @property
    def actor(self) -> str:
        return f"human:{self.person}"

    def has(self, role: str) -> bool:
        """Tell whether the account has this role or a higher one."""
        return self.role is not None and ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: str, purpose: str) -> None:
        if not self.has(role):
            raise MissingRole(f"Your role is {self.role}. {purpose} needs the scope okf:{role}.", role)

    def may_use(self, vault: str) -> bool:
        given = self.access.get(vault)
        if given is None:
            return vault != PERSONAL
        return self.subject in given.subjects or not self.groups.isdisjoint(given.groups)

    def check_reading(self, store: Store, ref: Ref) -> None:
        """Refuse another person's private memory, and its earlier versions, as if there were none."""
        found = store.find(ref.path)
        data = found[1] if found else None
        versions = store.history.kept(ref.path)
        if data is None and versions:
            data = store.history.read(ref.path, versions[0].revision)
        fields = Document.parse(data or b"").fields
        if ownership.is_private(ref.path, fields) and not self.is_person(ownership.person_of(fields)):
            raise NotFound(f"No memory {ref}. Search or list to find its key.")

    def check_owner(self, ref: Ref, fields: meta.Fields) -> None:
        """Refuse to change work state or a preference that is, or would be, another person's."""
        owner = ownership.owner_of(ref.path, fields)
        if ownership.is_checkpoint(ref.path) and ref.key != meta.CHECKPOINT_KEY:
            owner = ref.key.rpartition("/")[2]
        if owner and not self.is_person(owner):
            raise InvalidInput(f"{ref} is {owner}'s. Only they can change it.")

    def is_person(self, name: str) -> bool:
        return ownership.is_same_person(name, self.person)

    def check_paths(self, written: Iterable[str]) -> None:
        """Refuse a write to the policy by anyone but an administrator."""
        if any(path.partition("/")[2].casefold() == "system/policy.md" for path in written):
            self.require("admin", "Changing the policy, or a link in it,")

    def check_fields(self, given: meta.Fields) -> None:
        """Refuse fields that name another person. Nobody signs for another, so okf writes those fields itself."""
        for name in _SIGNED:
            if name in given:
                raise InvalidInput(f"On a server with accounts, okf writes {name} itself. Leave it out.")
        for event in meta.mappings(given.get("verified")):
            if event.get("by") != self.actor:
                raise InvalidInput(f"You are {self.actor}, and cannot sign as {event.get('by')!r:.80}.")


def _name_in_files(claims: Mapping[str, Any]) -> str:
    """Return the name that files give an account, which is never an address.

    People can often choose their names, so a hash of the subject keeps them apart.
    """
    subject = claims["sub"]
    name = meta.text(claims.get("preferred_username") or claims.get("name")) or subject
    readable = "-".join(re.findall(r"[^\W_]+", name.partition("@")[0].casefold()))[:40]
    digest = hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:8]
    is_plain = readable == subject and not re.search("(^|-)[0-9a-f]{8}$", subject)  # It cannot pass for a hashed one.
    return readable if is_plain else f"{readable}-{digest}".lstrip("-")

"""`vault.captures`"""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from okf import call
from okf.continuity import captures
from okf.core.routing import Router
from okf.format.meta import several
from okf.reports import Arrival, Capture, Extracted, PastConversation
from okf.store.store import Store
from okf.types import Hits, Results, Stored


@call.public
class Captures:
    """Recent transcript text, redacted and kept out of git until it is distilled. Get one as `vault.captures`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    @property
    def _store(self) -> Store:
        if self._router.caller.account:
            self._router.caller.account.require("admin", "Reading the transcripts of the server's machine")
        return self._router.registry.home.store

    def replay(self, transcript: str | os.PathLike[str]) -> Results[Arrival]:
        """Work out what would have arrived unasked in a past conversation, from the memories as they are now.

        Args:
            transcript: The path of a transcript of Claude Code, Codex or Gemini CLI.

        Returns:
            One item for the start, and one for each prompt, tool call and compaction. Nothing is stored or counted.

        Raises:
            InvalidInput: The file has no prompt or tool call.
            StorageError: It cannot be read.
        """
        from okf.continuity.replay import replay

        return replay(self._router.default(), Path(transcript).expanduser())

    def save(self, transcript: str | os.PathLike[str]) -> Capture | None:
        """Capture what was said since this transcript's last capture, up to its last 40,000 characters.

        Args:
            transcript: The path of an agent client's transcript, or of plain text.

        Returns:
            The capture, or None if there is no new text outside a pause.

        Raises:
            StorageError: The transcript cannot be read, or the state folder cannot be written.
        """
        return captures.save(self._store, transcript)

    def past(self) -> Results[PastConversation]:
        """Capture this project's transcripts of Claude Code, Codex and Gemini CLI: the ends of the newest 100.

        Returns:
            The transcripts, newest first, each with its capture if it had new text.

        Raises:
            Paused: Memory is paused.
        """
        return captures.capture_all(self._router.default())

    def extract(
        self, id: str | None = None, *, facts: Sequence[Mapping[str, Any]] | None = None, namespace: str | None = None
    ) -> Extracted:
        """Turn captures into at most five drafts each, by the model of the user config. `Vault.learn` does more.

        A fact is dropped unless its quotation is in the capture, or if it was rejected before. A known one is counted.

        Args:
            id: One capture. By default, all of this checkout that are not yet distilled.
            facts: Each `{content, quote, kind}`, from a model that has read one capture already. Nothing is then sent.
            namespace: By default `default`.

        Returns:
            The drafts, and the memories that were reinforced. A capture for which the model `failed` stays as it was.

        Raises:
            InvalidInput: No chat model is configured.
            NotFound: There is no such capture.
            Conflict: Another extraction is running.
            Paused: Some session of this checkout is paused.
        """
        from okf.continuity import extraction, learning

        if facts is not None:
            return extraction.from_agent(self._router.default(), id, several(facts), namespace)
        return learning.extract(self._router.default(), id, namespace)

    def list(self) -> Results[Capture]:
        """List the captures: the last 20 of each worktree, and those of past conversations.

        Returns:
            The captures, newest first.
        """
        return Results(captures.every(self._store))

    def get(self, id: str | None = None) -> Capture:
        """Read one capture.

        Args:
            id: By default, the newest of this checkout that is not yet distilled.

        Returns:
            The capture.

        Raises:
            NotFound: There is no such capture.
        """
        return captures.get(self._store, id)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        explain: bool = False,
        since: str | date | None = None,
        until: str | date | None = None,
        **others: Any,
    ) -> Hits:
        """Search the captures by keyword.

        Args:
            query: As for `Vault.search`.
            limit: The most hits.
            explain: Give the parts of each score.
            since: Only those captured on or after this date.
            until: Only those captured on or before this date.
            others: The other arguments of `Vault.search`, which must be unset.

        Returns:
            The hits. Each one's key is a capture's id.

        Raises:
            InvalidInput: A filter does not apply to captures, or an argument is out of range.
        """
        options = others | {"since": since, "until": until}
        return captures.search(self._store, query, limit=limit, explain=explain, options=options)

    def distill(
        self, id: str, facts: Sequence[str | Mapping[str, Any]], *, namespace: str | None = None
    ) -> Results[Stored]:
        """Queue facts as drafts that cite a capture, all or none, and mark it as distilled.

        An agent's facts must pass the guards of `extract`.

        Args:
            id: The capture.
            facts: Each a text, or `{content, type, title, tags}`. There may be none.
            namespace: By default `default`.

        Returns:
            A memory for each fact. One that was known already has the outcome `reinforced`.

        Raises:
            NotFound: There is no such capture.
            InvalidInput: A fact is empty, has another shape, or holds a secret.
        """
        if self._router.caller.agent:
            return self.extract(id, facts=several(facts), namespace=namespace)
        return captures.distill(self._router.default(), id, facts, namespace)

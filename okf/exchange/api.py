"""The public class behind `vault.exchange`."""

import os
from collections.abc import Iterator
from pathlib import Path

from okf import call
from okf.core.routing import Router
from okf.exchange import export, importing, listings
from okf.reports import Edit, Exported, Imported
from okf.types import Results


@call.public
class Exchange:
    """Import, export and the generated listings. Get one as `vault.exchange`."""

    def __init__(self, router: Router) -> None:
        self._context = router.default()

    def import_from(
        self,
        source: str | os.PathLike[str],
        *,
        namespace: str | None = None,
        format: str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
    ) -> Imported:
        """Import a folder, a zip, a tar or a JSON Lines file, all or nothing.

        An instructions file, such as CLAUDE.md or AGENTS.md, gives one memory for each rule.

        JSON Lines are an export of okf or of the MCP memory server, of which a damaged line is skipped and reported;
        or records as for `put_many`, of which a faulty one refuses them all.

        Args:
            source: Its path.
            namespace: Where its memories go. By default `default`, or the namespaces that it names.
            format: Of a folder or an archive: `okf`, `mcp-memory` or `markdown`. By default it is detected.
            overwrite: Replace memories that exist with other content. By default they are skipped.
            dry_run: Only say what would happen.

        Returns:
            The counts, and the reason for each file that was skipped.

        Raises:
            InvalidInput: The source is of no known kind or is past a limit, or a record is invalid.
            Conflict: A record's `if_revision` or `create_only` is not met.
            NotFound: A record names a memory that does not exist.
            StorageError: It cannot be read, or the vault cannot be written.
        """
        return importing.import_from(
            self._context, _real_path(source), namespace=namespace, format=format, overwrite=overwrite, dry_run=dry_run
        )

    def export(self, target: str | os.PathLike[str], *, namespace: str | None = None) -> Exported:
        """Write one namespace as an OKF bundle, or everything as JSON Lines.

        Args:
            target: A new or empty folder, a `.zip`, or a `.jsonl` file.
            namespace: By default `default` for a bundle, and all for JSON Lines.

        Returns:
            The path and the count of memories. Its `warnings` name what was left out.

        Raises:
            Conflict: The target exists.
            NotFound: The namespace has no memory.
            InvalidInput: The target is inside the vault, or of another kind.
        """
        return export.export(self._context.store, _real_path(target), namespace)

    def lines(self, warnings: list[str], *, namespace: str | None = None) -> Iterator[str]:
        """Give the lines of a `.jsonl` export, one at a time.

        Args:
            warnings: A list, to which whatever is left out is added.
            namespace: Only this one. By default, all.

        Returns:
            The lines, each with its line end.

        Raises:
            StorageError: A file cannot be read.
        """
        return export.as_lines(self._context.store, namespace, warnings)

    def rules(self, *, check: bool = False) -> Results[Edit]:
        """Write memories where clients load them without okf.

        The important ones and an index go into okf's block of AGENTS.md, and anchored ones into path-scoped rule files.

        Args:
            check: Write nothing.

        Returns:
            The files that were out of date.

        Raises:
            InvalidInput: One of the files cannot be read, or has damaged markers.
        """
        from okf.recall import rules

        if not check:
            self._context.require_read_write()
        return rules.export(self._context, check=check)

    def toc(self, *, namespace: str | None = None, check: bool = False) -> Results[str]:
        """Bring the `index.md` of every folder up to date.

        Args:
            namespace: Only this one. By default, all.
            check: Write nothing.

        Returns:
            The paths of those that were out of date.

        Raises:
            StorageError: A file cannot be read or written.
        """
        return listings.toc(self._context, namespace, check=check)


def _real_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))

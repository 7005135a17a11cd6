"""The tool that changes part of a memory."""

from typing import Annotated

from okf.errors import InvalidInput
from okf.server import replies
from okf.server.core_tools import IfRevision
from okf.server.toolkit import Names, Object, Objects, Reply, Text, doc, tool
from okf.vault import Vault


@tool(destructive=True, idempotent=False)
def memory_edit(
    vault: Vault,
    key: str,
    namespace: Text = None,
    replace: Annotated[Objects, doc("{old, new}; each old text must occur exactly once")] = None,
    replace_all: bool = False,
    append: Text = None,
    add_tags: Names = None,
    remove_tags: Names = None,
    fields: Annotated[Object, doc("Frontmatter to set, such as title or status; null removes")] = None,
    restore: Annotated[Text, doc('Alone: a revision to bring back, or "previous"; undoes a delete')] = None,
    if_revision: IfRevision = None,
) -> Reply:
    """Change part of a memory without resending it. All the changes apply, or none."""
    if restore:
        if replace or append or add_tags or remove_tags or fields:
            raise InvalidInput("restore goes alone. Restore first, then edit.")
        revision = None if restore == "previous" else restore
        return replies.stored(vault.restore(key, revision, namespace=namespace, if_revision=if_revision))
    if any(pair.keys() != {"old", "new"} for pair in replace or ()):
        raise InvalidInput('Each item of replace is {"old": "...", "new": "..."}.')
    stored = vault.edit(
        key,
        namespace=namespace,
        replace=[(pair["old"], pair["new"]) for pair in replace or ()],
        replace_all=replace_all,
        append=append,
        add_tags=add_tags or (),
        remove_tags=remove_tags or (),
        fields=fields,
        if_revision=if_revision,
    )
    return replies.stored(stored)

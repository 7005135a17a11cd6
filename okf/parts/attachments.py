"""`vault.attachments`"""

from okf import call
from okf.core import attachments
from okf.core.router import Router
from okf.format.document import MAX_FILE
from okf.types import Attachment, AttachmentContent, Results, Stored


@call.public
class Attachments:
    """Files stored beside memories. Get one as `vault.attachments`; `put` and `edit` add and remove the files."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def list(self, key: str, *, namespace: str | None = None) -> Results[Attachment]:
        """List a memory's attachments.

        Args:
            key: The memory.
            namespace: By default `default`.

        Returns:
            Each one's name, media type, caption and size, and which texts models made of it.

        Raises:
            NotFound: There is no such memory.
        """
        context, ref = self._router.to_named(key, namespace)
        return attachments.of_memory(context.store, ref)

    def read(
        self, key: str, name: str, *, namespace: str | None = None, max_bytes: int = MAX_FILE
    ) -> AttachmentContent:
        """Read one attachment.

        Args:
            key: The memory.
            name: The attachment's file name.
            namespace: By default `default`.
            max_bytes: Where to cut both the bytes and the text.

        Returns:
            Its bytes, and its text if it is a text file or a PDF, or if a model made text of it.

        Raises:
            NotFound: The memory, the attachment or its file is missing.
            InvalidInput: `max_bytes` is less than 1.
        """
        context, ref = self._router.to_named(key, namespace)
        return attachments.read(context.store, ref, name, max_bytes)

    def extract(self, key: str, name: str | None = None, *, namespace: str | None = None) -> Stored:
        """Make the text that a memory's images, audio and video lack, as attaching them does.

        Use it after a failure, or once the `ocr` extra or a `[vision]` or `[transcription]` endpoint is there.

        Args:
            key: The memory.
            name: One attachment's file name. By default all.
            namespace: By default `default`.

        Returns:
            The memory, `updated` or `unchanged`. A model's failure is among its warnings.

        Raises:
            NotFound: There is no such memory or attachment.
            Paused: Memory is paused.
            StorageError: The vault is read-only.
        """
        context, ref = self._router.to_named(key, namespace)
        return attachments.extract(context, ref, name)

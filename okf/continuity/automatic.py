"""Start learning when a conversation ends. This is apart from `learning.py`, which a hook has no time to import."""

import subprocess
import sys

from okf.continuity import captures
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.store import config, files

LOG = "extraction.log"  # in the state folder: what the last run said


def start(context: Context) -> None:
    """Send the waiting captures to the configured model, in a process that outlives the hook, if that is turned on."""
    store = context.home.store
    with suppress(InvalidInput):  # `okf status` reports a faulty config.
        settings = config.load().extraction
        if not (settings.automatic and (settings.url or settings.client) and captures.undistilled(store)):
            return
        command = [sys.executable, "-P", "-m", "okf", "--root", str(store.project), "captures", "--extract"]
        detached = getattr(subprocess, "DETACHED_PROCESS", 0)  # on Windows
        files.make_private_folder(store.state)
        files.discard(store.state / LOG)  # A run that is still at work keeps the file that it has open.
        with open(store.state / LOG, "ab") as log:
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=detached,
            )

"""The socket on which a process that has the index in memory answers hooks. `client.py` is the other end."""

import json
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from okf.clients import payloads
from okf.debug import suppress
from okf.hooks import client, handler, quiet
from okf.vault import Vault

_log = logging.getLogger("okf")


@contextmanager
def listening(vault: Vault) -> Iterator[None]:
    """Answer the vault's hooks for as long as the block runs. Where no socket can be made, hooks take the slow path."""
    folder = client.socket_folder()
    if not folder:
        yield
        return
    path = f"{folder}/{client.socket_prefix(str(vault.root))}{os.urandom(6).hex()}"
    with socket.socket(socket.AF_UNIX) as server:
        try:
            _remove_dead_sockets(folder)
            server.bind(f"{folder}/.{os.path.basename(path)}")
            server.listen(64)
            os.rename(server.getsockname(), path)  # Until it listens, another server would take it for dead.
        except OSError as error:
            _log.warning("Hooks cannot reach this process, and will be slower: %s", error)
        else:
            threading.Thread(target=_accept, args=[server, vault], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(path)
                server.shutdown(socket.SHUT_RDWR)  # It ends the wait in `accept`.


def _remove_dead_sockets(folder: str) -> None:
    """Delete the sockets that killed servers have left behind."""
    for name in os.listdir(folder):
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.setblocking(False)
            try:
                if not name.startswith("."):
                    probe.connect(f"{folder}/{name}")
            except ConnectionRefusedError:
                os.unlink(f"{folder}/{name}")


def _accept(server: socket.socket, vault: Vault) -> None:
    """Answer each connection in a thread of its own, until the socket is shut down."""
    with suppress(OSError):
        while True:
            connection, _ = server.accept()
            threading.Thread(target=_answer, args=[connection, vault], daemon=True).start()


def _answer(connection: socket.socket, vault: Vault) -> None:
    """Answer one hook. On any fault, send nothing: the hook then does the work itself, and reports the fault."""
    with connection, connection.makefile("rb") as stream, suppress(Exception):
        connection.settimeout(client.SECONDS)
        identity, name, data = stream.read().split(b"\0", 2)
        if identity != quiet.identity(str(vault.root)):
            return
        event = name.decode()
        payload = client.parse(data)

        def send(text: str) -> None:
            connection.sendall(json.dumps(payloads.context_reply(text, event, payload)).encode() + b"\n\0")

        if event == "guard":
            reply = handler.before_tool(vault, payload)
            connection.sendall(json.dumps(reply).encode() + b"\n\0" if reply else b"\0")
        elif not handler.on_prompt_or_tool(vault, event, payload, send):
            connection.sendall(b"\0")

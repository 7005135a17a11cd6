"""One adapter for each system, behind the same MCP stdio client."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import Stemmer
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from benchmarks import fts5_server
from benchmarks.corpus import Note
from benchmarks.peers import Peers

TIMEOUT = 300  # seconds for any one reply or wait


@dataclass(frozen=True)
class Answer:
    keys: list[str]
    text: str
    degraded: bool = False  # It lacks notes that wait to be indexed, or is hybrid and fell back to keywords.


class System(ABC):
    """A memory server that keeps everything in `folder`. `write` and `index` load it while it is not running."""

    name: str
    is_peer = False
    most_notes = sys.maxsize
    client: Client
    stemmer: str | None = None  # of the notes' language, for the baseline. The others must find that out.

    def __init__(self, folder: Path, peers: Peers) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.peers = peers

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def write(self, notes: Sequence[Note]) -> None: ...

    @abstractmethod
    async def search(self, query: str) -> Answer: ...

    @abstractmethod
    async def retrieve(self, key: str) -> str: ...

    @abstractmethod
    async def store(self, note: Note) -> None: ...

    def index(self) -> None:
        """Some systems have no such step."""
        return

    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def run(self, *command: str) -> str:
        return subprocess.check_output(command, cwd=self.folder, env=self.environment(), text=True)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the server and list its tools."""
        # The client does not reveal the process id, so a shell records it and becomes the server.
        arguments = ["-c", 'echo $$ > server.pid; exec "$@"', "sh", *self.command()]
        server = StdioServerParameters(command="sh", args=arguments, env=self.environment(), cwd=self.folder)
        with open(os.devnull, "w") as nowhere:
            transport = stdio_client(server, errlog=nowhere if self.is_peer else sys.stderr)
            async with Client(transport, read_timeout_seconds=TIMEOUT) as self.client:
                await self.client.list_tools()
                yield

    async def call(self, tool: str, **arguments: Any) -> tuple[str, Any]:
        """The reply's text and its structured content."""
        result = await self.client.call_tool(tool, arguments)
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            raise RuntimeError(f"{self.name}: {tool} failed: {text}")
        return text, result.structured_content

    async def settle(self) -> None:
        """Wait until searches run at full strength, with a query that is never measured."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            answer = await self.search("ready yet")
            if not answer.degraded:
                return
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} never became ready: {answer.text}")
            await asyncio.sleep(0.05)

    def resident_megabytes(self) -> float:
        pid = (self.folder / "server.pid").read_text().strip()
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", pid])) * 1024 / 1e6


def write_markdown(folder: Path, note: Note, **fields: str) -> None:
    path = folder / f"{note.key}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "".join(f"{name}: {json.dumps(value)}\n" for name, value in {**fields, "title": note.title}.items())
    path.write_text(f"---\n{header}---\n\n{note.text}\n", encoding="utf-8")


class Okf(System):
    name = "okf-keyword"
    mode = "keyword"
    program = (sys.executable, "-m", "okf")

    @property
    def notes_folder(self) -> Path:
        return self.folder / "project" / ".memory" / "default"

    def environment(self) -> dict[str, str]:
        # An installed program has its bytecode.
        return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | {
            "OKF_ROOT": str(self.folder / "project"),
            "OKF_STATE_DIR": str(self.folder / "state"),
            "OKF_DATA_DIR": str(self.folder / "data"),
            "OKF_CACHE_DIR": str(self.folder / "cache"),
            "OKF_CONFIG": str(self.folder / "config.toml"),
            "OKF_SEMANTIC": "0" if self.mode == "keyword" else "1",
        }

    def command(self) -> list[str]:
        return [*self.program, "serve"]

    def write(self, notes: Sequence[Note]) -> None:
        for note in notes:
            write_markdown(self.notes_folder, note, type="Agent Memory")

    def index(self) -> None:
        self.run(*self.program, "reindex")

    async def search(self, query: str) -> Answer:
        text, data = await self.call("memory_search", query=query)
        is_partial = any("not indexed yet" in warning for warning in data["warnings"])
        return Answer([hit["key"] for hit in data["results"]], text, degraded=is_partial or data["mode"] != self.mode)

    async def retrieve(self, key: str) -> str:
        return (await self.call("memory_retrieve", key=key))[0]

    async def store(self, note: Note) -> None:
        await self.call("memory_store", key=note.key, title=note.title, content=note.text)


class OkfHybrid(Okf):
    name = "okf-hybrid"
    mode = "hybrid"


class Fts5(System):
    name = "sqlite-fts5"

    def command(self) -> list[str]:
        return [sys.executable, fts5_server.__file__, "notes.sqlite"]

    def write(self, notes: Sequence[Note]) -> None:
        with closing(fts5_server.connect(str(self.folder / "notes.sqlite"))) as database:
            fts5_server.insert(
                database, ((note.key, self._stems(note.title), self._stems(note.text)) for note in notes)
            )

    def _stems(self, text: str) -> str:
        """FTS5 itself stems only English."""
        if not self.stemmer:
            return text
        return " ".join(Stemmer.Stemmer(self.stemmer).stemWords(re.findall(r"\w+", text.lower())))

    async def search(self, query: str) -> Answer:
        text, _ = await self.call("search", query=self._stems(query))
        return Answer([line.partition(" | ")[0] for line in text.splitlines()], text)

    async def retrieve(self, key: str) -> str:
        return (await self.call("retrieve", key=key))[0]

    async def store(self, note: Note) -> None:
        await self.call("store", key=note.key, title=note.title, text=note.text)


class ServerMemory(System):
    """A note is an entity. Its search matches the whole query as a substring, and does not rank."""

    name = "server-memory"
    is_peer = True

    def environment(self) -> dict[str, str]:
        return super().environment() | {"MEMORY_FILE_PATH": str(self.folder / "memory.jsonl")}

    def command(self) -> list[str]:
        return ["node", str(self.peers.server_memory / "dist" / "index.js")]

    def write(self, notes: Sequence[Note]) -> None:
        lines = (json.dumps({"type": "entity", **self._entity(note)}) + "\n" for note in notes)
        (self.folder / "memory.jsonl").write_text("".join(lines))

    async def search(self, query: str) -> Answer:
        text, data = await self.call("search_nodes", query=query)
        return Answer([entity["name"] for entity in data["entities"]], text)

    async def retrieve(self, key: str) -> str:
        return (await self.call("open_nodes", names=[key]))[0]

    async def store(self, note: Note) -> None:
        await self.call("create_entities", entities=[self._entity(note)])

    @staticmethod
    def _entity(note: Note) -> dict[str, Any]:
        return {"name": note.key, "entityType": "note", "observations": [note.title, note.text]}


class BasicMemory(System):
    """With its text search. It reports failures as ordinary text, so each reply's opening is checked."""

    name = "basic-memory"
    is_peer = True
    most_notes = 1_300

    def environment(self) -> dict[str, str]:
        return super().environment() | {
            "BASIC_MEMORY_HOME": str(self.folder / "notes"),
            "BASIC_MEMORY_NO_PROMOS": "1",
            "BASIC_MEMORY_AUTO_UPDATE": "false",
            "BASIC_MEMORY_DEFAULT_SEARCH_TYPE": "text",
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "HF_HUB_OFFLINE": "1",
        }

    def command(self) -> list[str]:
        return [str(self.peers.basic_memory), "mcp"]

    def write(self, notes: Sequence[Note]) -> None:
        for note in notes:
            write_markdown(self.folder / "notes", note, type="note", permalink=note.key)

    def index(self) -> None:
        output = self.run(str(self.peers.basic_memory), "reindex", "--search")
        if " 0 failed" not in output:
            raise RuntimeError(f"{self.name}: reindex failed: {output}")

    async def search(self, query: str) -> Answer:
        text = await self._checked(("# Search Results", "No results found"), "search_notes", query=query)
        return Answer(re.findall(r"^- permalink: (?:main/)?(.+)$", text, re.MULTILINE), text)

    async def retrieve(self, key: str) -> str:
        return await self._checked(("---",), "read_note", identifier=key)

    async def store(self, note: Note) -> None:
        folder, _, name = note.key.rpartition("/")  # It names the file after the title.
        await self._checked(("# Created note",), "write_note", directory=folder, title=name, content=note.text)

    async def _checked(self, openings: tuple[str, ...], tool: str, **arguments: str) -> str:
        text, _ = await self.call(tool, **arguments)
        if not text.startswith(openings):
            raise RuntimeError(f"{self.name}: {tool} failed for {arguments}: {text}")
        return text


SYSTEMS: dict[str, type[System]] = {kind.name: kind for kind in (Okf, OkfHybrid, Fts5, ServerMemory, BasicMemory)}

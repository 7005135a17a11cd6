"""The other memory servers, installed in a folder of their own."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SERVER_MEMORY = "@modelcontextprotocol/server-memory"


@dataclass(frozen=True)
class Peers:
    folder: Path

    @property
    def basic_memory(self) -> Path:
        return self.folder / "bm" / "bin" / "basic-memory"

    @property
    def server_memory(self) -> Path:
        return self.folder / "npm" / "node_modules" / SERVER_MEMORY

    def install(self) -> None:
        """Install those that are missing."""
        commands: list[list[str | Path]] = []
        if not self.basic_memory.exists():
            commands.append(["uv", "venv", "--allow-existing", "--python", "3.12", self.folder / "bm"])
            commands.append(["uv", "pip", "install", "--compile-bytecode", "-p", self.folder / "bm", "basic-memory"])
        if not self.server_memory.exists():
            commands.append(["npm", "install", "--prefix", self.folder / "npm", SERVER_MEMORY])
        self.folder.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(command, check=True, cwd=self.folder, stdout=sys.stderr)

    def versions(self) -> dict[str, str]:
        ask = "from importlib.metadata import version; print(version('basic-memory'))"
        python = self.basic_memory.with_name("python")
        return {
            "basic-memory": subprocess.check_output([python, "-c", ask], text=True).strip(),
            "server-memory": json.loads((self.server_memory / "package.json").read_bytes())["version"],
            "node": subprocess.check_output(["node", "--version"], text=True).strip(),
        }

"""Pin the interfaces that are new, and write this version's vault and set-up if it has none."""

import os
import tempfile
from pathlib import Path

import okf
from tests.compat import interfaces, releases

with tempfile.TemporaryDirectory() as scratch:
    os.environ.update({f"OKF_{kind}": f"{scratch}/{kind}" for kind in ("STATE_DIR", "CACHE_DIR", "DATA_DIR", "CONFIG")})
    Path(scratch, "gitconfig").write_text("[user]\nname = Test User\n")  # as in the tests
    os.environ.update(GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", OKF_SEMANTIC="0")
    lines = sorted(interfaces.pinned() | interfaces.present())
    interfaces.PINNED.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
    if not (releases.FOLDER / okf.__version__).exists():
        releases.write(Path(scratch))
        releases.write_setup(Path(scratch))

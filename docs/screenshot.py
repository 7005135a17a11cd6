"""Take the README's picture of the live page: `uv run python docs/screenshot.py`. It needs Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

import okf

DOCS = Path(__file__).parent
RETRY = "def send(hook):\n    for attempt in range(5):\n        if post(hook, timeout=10).ok:\n            return\n"


def agent(name: str, *, minutes_ago: int) -> okf.Vault:
    return okf.Vault(project, actor=name, clock=lambda: datetime.now(UTC) - timedelta(minutes=minutes_ago))


def git(*arguments: str) -> None:
    identity = ["-c", "user.name=you", "-c", "user.email=you@example.com"]
    subprocess.run(["git", "-C", project, *identity, *arguments], check=True, capture_output=True)


with tempfile.TemporaryDirectory() as scratch:
    os.environ.update({f"OKF_{kind}": f"{scratch}/{kind}" for kind in ("STATE_DIR", "CACHE_DIR", "CONFIG")})
    os.environ.update(OKF_SEMANTIC="0", OKF_ACTOR="human:you")
    os.environ["GIT_AUTHOR_DATE"] = (datetime.now(UTC) - timedelta(days=20)).isoformat()
    project = shutil.copytree(DOCS.parent / "examples/vault", Path(scratch, "example"))
    (project / "webhooks.py").write_text(RETRY)
    git("init", "--initial-branch=main")
    details = {"title": "Webhook attempts", "about": ["webhooks.py#send"], "when": ["WebhookDropped"], "tags": ["api"]}
    agent("claude-code/2.1", minutes_ago=30_000).put(
        "api/attempts", "A webhook is tried 3 times, and then dropped.", **details
    )
    git("add", "-A")
    git("commit", "-m", "Add webhooks")
    git("switch", "-c", "retries")
    agent("codex/0.9", minutes_ago=1_500).forget("cache/redis", "The cache has moved into Postgres.")
    agent("claude-code/2.1", minutes_ago=95).remember("Staging listens on port 5433, since the tests use 5432.")
    agent("codex/0.9", minutes_ago=20).put("api/attempts", "A webhook is tried 5 times, and then kept for replay.")
    serve = [sys.executable, "-m", "okf", "view", "--serve", "--no-open"]
    with subprocess.Popen(serve, cwd=project, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1180, "height": 660})
        page.goto(server.stdout.readline().strip())
        page.wait_for_selector("#due:not(:empty)")
        page.wait_for_selector(".row[aria-current=true]")
        page.screenshot(path=DOCS / "view.png")
        server.kill()

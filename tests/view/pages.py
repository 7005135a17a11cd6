"""What the tests of the page share."""

import base64
import json
import os
import re
from contextlib import contextmanager

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=20_000)  # It catches a hang; speed is for the benchmarks.

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

# By default, each job is done once in each browser and once at each width, and all else only in Chromium.
IS_THOROUGH = bool(os.environ.get("EVERY_BROWSER"))
ENGINES = ["chromium", "firefox"] if IS_THOROUGH else ["chromium"]
SCREENS = [("chromium", 400), ("firefox", 1280), *([("chromium", 1280), ("firefox", 400)] if IS_THOROUGH else [])]

both_pages = pytest.mark.parametrize("kind", ["static", "live"])
both_widths = pytest.mark.parametrize("width", [1280, 400])
both_browsers = pytest.mark.parametrize(("engine", "width"), SCREENS)


def tab_to(page, target, *keys):
    """Press Tab or Shift+Tab until an element has the focus, and then some keys."""
    expect(target).to_be_visible()
    way = """([target]) => {
        const isAhead = target?.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_PRECEDING;
        return target !== document.activeElement && (isAhead ? "Tab" : "Shift+Tab");
    }"""
    for _ in range(60):
        key = target.evaluate_all(way)  # It takes one round trip, where `evaluate` takes three.
        if not key:
            return press(page, *keys)
        page.keyboard.press(key)
    raise AssertionError(f"Tab does not reach {target}")


def open_row(page, text):
    """Open the first row that has a text, by keyboard alone."""
    row = page.locator(".row", has_text=text).first
    expect(row).to_be_attached()
    expect(page.locator("#list")).to_have_attribute("aria-busy", "false")  # A new row would shift the others.
    if not row.is_visible():
        page.locator("#detail").press("Escape")
    tab_to(page, page.locator(".row[tabindex='0']"), "Home")
    place = row.evaluate_all("([row]) => [...document.querySelectorAll('.row')].indexOf(row)")
    press(page, *["ArrowDown"] * place, "Enter")
    expect(row).to_have_attribute("aria-current", "true")
    expect(page.locator("#detail")).to_be_focused()


def assert_fits(page):
    """Assert that nothing sticks out at the side."""
    assert page.evaluate("[document.documentElement, detail].every(one => one.scrollWidth <= one.clientWidth)")


def titles(page):
    return page.locator(".row b")


def element(html, name):
    return json.loads(re.search(f'<script id="{name}" type="application/json">(.*?)</script>', html)[1])


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def choose(page, text):
    """Click a row of the review queue, and wait until its keys work."""
    row = page.locator(".row", has_text=text).first
    row.click()
    expect(row).to_have_attribute("aria-current", "true")
    expect(page.locator("#detail kbd").last).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name)


def files_of(vault):
    return {path: path.read_bytes() for path in (vault.root / ".memory").rglob("*") if path.is_file()}


def record_writes(page):
    """Return a function that lists the requests to write which the page has sent since.

    The page itself records them, since Playwright gets no request's body from a released Firefox.
    """
    page.evaluate("""() => {
        const send = window.fetch;
        window.sentWrites = [];
        window.fetch = (url, options) => {
            if (["/api/act", "/api/undo"].includes(url)) sentWrites.push(JSON.parse(options.body));
            return send(url, options);
        };
    }""")
    return lambda: page.evaluate("sentWrites")


@contextmanager
def answering_late(page, name):
    """Hold back the page's requests of one kind until the block ends.

    The page itself holds them, since a route of Playwright's may miss a request that follows it at once.
    """
    hold = """url => {
        const send = window.fetch;
        const released = new Promise((resolve) => (window.release = resolve));
        window.fetch = (to, options) => (to === url ? released.then(() => send(to, options)) : send(to, options));
    }"""
    page.evaluate(hold, f"/api/{name}")
    yield
    page.evaluate("release()")

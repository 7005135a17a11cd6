"""The browsers, and the page in them."""

import os
import re
import shutil
from contextlib import ExitStack

import pytest

from tests.support import web_server
from tests.view.pages import ENGINES, expect, playwright

# Read now, because each test gets another HOME and PATH.
PROGRAMS = {"chromium": shutil.which("chromium"), "firefox": shutil.which("firefox-esr") or shutil.which("firefox")}
ENVIRONMENT = dict(os.environ)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def pytest_generate_tests(metafunc):
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "engine" in metafunc.fixturenames and not any("engine" in names for names in chosen):
        metafunc.parametrize("engine", ENGINES)


@pytest.fixture(scope="package")
def browser():
    """A function that returns the one window of an engine. A new window would cost four times as much as a tab."""
    windows = {}

    def window_of(engine):
        if not PROGRAMS[engine]:
            pytest.skip(f"{engine} is not on PATH")
        if engine not in windows:
            # The channel drives a released Firefox, in place of Playwright's own build.
            options = {"args": FLAGS} if engine == "chromium" else {"channel": "moz-firefox"}
            launched = getattr(driver, engine).launch(executable_path=PROGRAMS[engine], env=ENVIRONMENT, **options)
            windows[engine] = launched.new_context()
            windows[engine].new_page()  # The window would close with its last tab.
        return windows[engine]

    with playwright.sync_playwright() as driver:
        yield window_of


@pytest.fixture
def window(browser, engine):
    return browser(engine)


@pytest.fixture
def serve(project, monkeypatch):
    monkeypatch.setattr("okf.cli.params.at_terminal", lambda: True)  # as when a person starts it
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    with ExitStack() as servers:
        yield lambda: servers.enter_context(web_server(project, "view", "--serve"))


@pytest.fixture
def show(window, vault, tmp_path, serve):
    """Open the vault's page. Any other request, dialog, script error or breach of its policy fails the test."""
    faults = []
    own = []

    def on_request(request):
        if not request.url.startswith((*own, "data:", "blob:", "about:")):
            faults.append(request.url)

    def on_console(message):
        if message.type == "error" and not re.search(
            "status of 40[049]|ERR_FAILED", message.text
        ):  # The page shows these.
            faults.append(message.text)

    def on_dialog(dialog):
        faults.append(dialog.message)
        dialog.dismiss()

    page = window.new_page()
    page.on("request", on_request)  # A route would hold up each of the page's own requests too.
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", on_console)
    page.on("dialog", on_dialog)

    def show(kind="static", fragment="#view=memories", width=1280):
        address = serve() if kind == "live" else vault.view(tmp_path / "view.html").as_uri()
        own.append(address.partition("?")[0])
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(address + fragment)
        expect(page.locator("#due")).not_to_be_empty()
        return page

    yield show
    for tab in window.pages[1:]:
        tab.close()
    assert faults == []

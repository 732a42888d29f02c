"""Real headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@contextmanager
def opened(browser, path, width=1280, **options):
    """Fails on any console error or warning, dialog or request for another file."""
    page, mishaps = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    page.set_default_timeout(120_000)
    page.on("console", lambda said: mishaps.append(said.text) if said.type in ("error", "warning") else None)
    page.on("pageerror", mishaps.append)
    page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: mishaps.append(request.url) if request.url != path.as_uri() else None)
    page.goto(path.as_uri())
    settle(page)
    yield page
    page.close()
    assert mishaps == []


def settle(page):
    # Unfolding is told to the page a frame later.
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[aria-busy=false]")


def panel(page, title):
    return page.locator("figure").filter(has=page.get_by_role("heading", name=title, exact=True))


def unfold_all(page):
    page.evaluate("document.querySelectorAll('details').forEach((details) => details.open = true)")
    settle(page)

"""The system's Chromium, driven by Playwright. It can reach nothing but loopback.

Playwright keeps an event loop on the main thread, where `asyncio.run` then refuses to work. Tests
without the browser never see that loop; those with it wrap such calls in `no_event_loop()`.
"""

import asyncio
import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
HOW_TO_GET_IT = "needs Chromium (`apt install chromium`), on PATH or in METACORTEX_TEST_BROWSER"
WAIT_MS = 60_000
_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-site-isolation-trials",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def no_event_loop():
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        # The browser may have been started meanwhile.
        asyncio._set_running_loop(asyncio._get_running_loop() or loop)


def _phase(item):
    if "browser" in item.fixturenames:
        return (yield)
    with no_event_loop():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _phase(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _phase(item))


@pytest.fixture(scope="session")
def browser():
    path = os.environ.get("METACORTEX_TEST_BROWSER") or next(
        filter(None, map(shutil.which, NAMES)), None
    )
    if not path:
        pytest.skip(HOW_TO_GET_IT)
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


@pytest.fixture
def new_page(browser):
    """Opens a page with cookies of its own. Takes the options of Playwright's `new_context`.

    `page.problems` collects uncaught errors and breaches of the content security policy.
    """

    def open_page(**options):
        context = stack.enter_context(browser.new_context(**options))
        context.set_default_timeout(WAIT_MS)
        page = context.new_page()
        page.problems = problems = []
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        return page

    with ExitStack() as stack:
        yield open_page


@pytest.fixture
def page(new_page):
    return new_page()


def accessibility_faults(page):
    """What axe-core finds wrong with the page as it stands: each rule, and where it is broken."""
    from tests.support.node import package_path

    page.evaluate((package_path("axe-core") / "axe.min.js").read_text(encoding="utf-8"))
    violations = page.evaluate("axe.run({preload: false}).then(result => result.violations)")
    return {each["id"]: [node["html"] for node in each["nodes"]] for each in violations}

"""A real browser, and the checks that every page must pass.

`page` is signed in as the operator on `live_server`; `open_page(user)` gives another, and `open_page(base_url=...)`
one that is not signed in. A console error fails the test, unless it is taken out of `page.errors`.
Set SCREENSHOTS to a folder to keep a picture of each page that `check_page` sees.
"""

import base64
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect, sync_playwright

from tests.support import people
from tests.support.servers import find_program

DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
PATIENCE = 60_000
"""Milliseconds. A wait ends when its condition holds, so only a failure or a loaded machine takes long."""

# Most of axe's time goes on each text's contrast, so it gets one text of each look: the same kind of element, in the
# same colour and type, on the same backgrounds. Rules whose findings are never serious are turned off.
SET_UP_AXE = """() => {
  const contrast = axe.utils.getRule("color-contrast"), applies = contrast.matches;
  const behind = (node) => {
    if (!node) return "";
    const { backgroundColor, backgroundImage, opacity, position } = getComputedStyle(node);
    const own = [backgroundColor, backgroundImage, opacity, position].join();
    return (own === "rgba(0, 0, 0, 0),none,1,static" ? "" : own) + behind(node.parentElement);
  };
  contrast.matches = (node, ...rest) => {
    if (!node.checkVisibility({ opacityProperty: true, visibilityProperty: true })) return false;
    const { color, fontSize, fontWeight } = getComputedStyle(node);
    const look = [node.tagName, node.className, color, fontSize, fontWeight, behind(node)].join();
    return !axe.looks.has(look) && applies(node, ...rest) && !!axe.looks.add(look);
  };
  const mild = axe.getRules().filter(({ ruleId }) => ["minor", "moderate"].includes(axe.utils.getRule(ruleId).impact));
  axe.configure({ rules: mild.map(({ ruleId }) => ({ id: ruleId, enabled: false })) });
}"""
# A table row that is built like an earlier one is left out.
RUN_AXE = """async () => {
  axe.looks = new Set();
  const seen = new Set();
  const build = (node) => [node.tagName, node.getAttributeNames(), node.className, !node.textContent.trim()];
  const exclude = [...document.querySelectorAll("tbody > tr")].filter((row) => {
    const parts = [row.closest("table"), row, ...row.querySelectorAll("*")];
    const signature = JSON.stringify([parts.map(build), row.checkVisibility(), row.matches(":has(:checked)")]);
    return seen.size === seen.add(signature).size;
  });
  return (await axe.run({ exclude }, { resultTypes: ["violations"], preload: false })).violations;
}"""


@pytest.fixture(scope="session")
def browser():
    """No other event loop can start while Playwright's runs, so conftest.py puts the tests that use this last."""
    # The shell is Chromium without its windows, which it would otherwise build for each test.
    program = shutil.which("chromium-headless-shell") or find_program("chromium")
    expect.set_options(timeout=PATIENCE)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser, request):
    pages = []

    def open_page(user=None, *, base_url=None, **options):
        base_url = base_url or request.getfixturevalue("live_server").url
        context = browser.new_context(**{"base_url": base_url, "viewport": DESKTOP, "timezone_id": "UTC"} | options)
        context.set_default_timeout(PATIENCE)
        if user:
            client = Client()
            client.force_login(user)
            session = client.cookies[settings.SESSION_COOKIE_NAME]
            context.add_cookies([{"name": session.key, "value": session.value, "url": base_url}])
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        pages.append(page)
        return page

    yield open_page
    errors = [error for page in pages for error in page.errors]
    for page in pages:
        page.context.close()
    assert not errors


@pytest.fixture
def page(live_server, transactional_db, application, open_page):
    page = open_page(people.operator())
    yield page
    # Stop its polling before the database is emptied.
    page.context.close()


def sign_in(page, username, password):
    page.goto("/admin/login/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


@cache
def axe_script():
    return Axe().axe_script


def assert_accessible(page):
    if not page.evaluate("() => 'axe' in window"):
        page.evaluate(axe_script())
        page.evaluate(SET_UP_AXE)
    violations = page.evaluate(RUN_AXE)
    serious = [
        (violation["id"], node["html"][:200], node["failureSummary"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    assert not serious, f"{page.url}: {serious}"


def check_page(page, name):
    """No serious axe finding on a light desktop or a dark phone, and nothing wider than the phone."""
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    assert_accessible(page)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"], f"{page.url} is too wide"
    if folder := os.environ.get("SCREENSHOTS"):
        screenshot(page, Path(folder) / f"{name}.png")
    page.set_viewport_size(DESKTOP)
    page.emulate_media(color_scheme="light")


def screenshot(page, path):
    """One picture of the page in light and dark, on a desktop and a phone."""
    images = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for size in (DESKTOP, PHONE):
            page.set_viewport_size(size)
            data = base64.b64encode(page.screenshot(full_page=True)).decode()
            images.append(f'<img src="data:image/png;base64,{data}">')
    sheet = page.context.browser.new_page(viewport={"width": 1840, "height": 900})
    grid = "margin: 0; display: grid; grid-template-columns: 1440px 390px; gap: 10px; background: gray"
    sheet.set_content(f'<body style="{grid}">{"".join(images)}</body>')
    sheet.screenshot(path=path, full_page=True)
    sheet.close()


def assert_fixed_queries(client, url, add_rows):
    """The page makes as many queries after `add_rows()` as before. Give it a row to start with."""

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert client.get(url).status_code == 200
        return [query["sql"] for query in captured]

    queries()  # The first visit also stores the chosen Application.
    before = queries()
    add_rows()
    after = queries()
    assert len(after) == len(before), "\n".join(after)

from playwright.sync_api import expect

from accounts import engine
from accounts.access import OPERATOR
from tests.support import bound, people
from tests.support.browser import PHONE, assert_accessible
from tests.web.pages.runs import scenes


def test_from_elsewhere_a_phone_finds_out_why_one_paused_itself_and_pauses_another(
    live_server, transactional_db, application, open_page
):
    scenes.self_paused(application)
    other = bound.make(application, kind="SCHEDULE", displayName="Daily summary")
    engine.change({"manageFrom": ["10.0.0.0/8"]}, actor=OPERATOR)
    page = open_page(people.member_of(application, "EDITOR"), viewport=PHONE, has_touch=True, color_scheme="dark")

    def fits():
        assert_accessible(page)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"], page.url

    page.goto("/admin/")
    expect(page.get_by_text("you can only read and pause")).to_be_visible()
    expect(page.get_by_role("row", name="Nightly triage")).to_contain_text("Paused itself")
    expect(page.get_by_role("row", name="after 3 failures in a row")).to_contain_text(scenes.ERROR)
    for name in ("Resume", "Fire now"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)
    fits()

    page.get_by_role("link", name="Open the failed run").tap()
    expect(page.locator("#reason")).to_contain_text(scenes.ERROR)
    expect(page.locator("#reason")).to_be_in_viewport()
    fits()

    page.get_by_role("link", name="Nightly triage").tap()
    expect(page.get_by_role("link", name="Last fire")).to_contain_text("Failed")
    fits()

    page.get_by_role("link", name="Automations").first.tap()
    page.get_by_role("switch", name="Enabled: Daily summary").tap()
    expect(page.get_by_role("row", name="Daily summary")).to_contain_text("Paused")
    expect(page.get_by_role("switch")).to_have_count(0)
    assert not bound.fresh(other).active
    page.context.close()

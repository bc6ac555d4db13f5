"""The login as a real browser takes it."""

import pytest
from playwright.sync_api import expect

from tests.server.access.keyed import fill, ok
from tests.support.browser import chromium, tab
from tests.support.spans import finish, message, refund, request
from tests.support.waiting import until

WORDS = "the words of the customer"


@pytest.fixture(scope="module")
def browser():
    with chromium(back_forward_cache=True) as browser:
        yield browser


@pytest.fixture
def admin(service, project):
    client = service.member(project, "admin")
    fill(client, request(message("user", WORDS, run="r"), *refund(False, run="r"), finish(run="r")))
    return client


@pytest.fixture
def page(browser, service, admin):
    """Logged in, and on the run's page."""
    with tab(browser, service.url) as page:
        log_in(page, admin, "/runs/r")
        expect(page.locator("main")).to_contain_text(WORDS)
        yield page


def log_in(page, client, then="/"):
    page.goto(f"/login?next={then}")
    page.get_by_label("Key").fill(client.headers["Authorization"].removeprefix("Bearer "))
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def beside(page, path):
    other = page.context.new_page()
    other.goto(path)
    return other


def erase(admin):
    ok(admin.post("/api/v1/erasures", json={"runs": ["r"]}))
    until(lambda: admin.get("/api/v1/runs/r").status_code == 404, "the run to be gone")


def test_a_link_survives_the_login_and_another_site_cannot_use_it(browser, service, project):
    admin = service.member(project, "admin")
    fill(admin, request(*refund(False, run="r"), finish(run="r")))
    with tab(browser, service.url) as page:
        page.goto("/runs/r#event-2")
        for key in ("wrong", service.key(project, "admin", "Ana")):
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name="Log in").click()
        expect(page).to_have_url(f"{service.url}/runs/r#event-2")
        expect(page.get_by_role("banner").first).to_contain_text(f"Ana · {project} · admin")

        # The same server under another name is another site.
        page.goto(f"http://localhost:{service.port}/static/console.css")
        page.set_content(f'<form method="post" action="{service.url}/api/v1/alerts/test"><button>Win</button></form>')
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("A page of another site may not send this request.")
        assert ok(admin.get("/api/v1/access-log?who=Ana"))["entries"] == []

        page.goto("/alerts")
        page.get_by_role("button", name="Log out").click()
        expect(page).to_have_url(f"{service.url}/login")
        page.goto("/alerts")
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()


@pytest.mark.parametrize("path", ["/runs/r", "/api/v1/runs/r"])
@pytest.mark.parametrize("ending", ["logout", "erasure"])
def test_back_does_not_bring_a_run_back(page, admin, path, ending):
    page.goto(path)
    page.goto("/static/icon.svg")
    if ending == "logout":
        beside(page, "/alerts").get_by_role("button", name="Log out").click()
        until(lambda: not page.context.cookies(), "the cookie to be gone")
    else:
        erase(admin)
    page.evaluate("history.back()")
    assert WORDS not in until(lambda: shown(page), "the earlier page")


def shown(page):
    """Playwright loses track of a page that comes from the back/forward cache, so the browser is asked directly."""
    script = "location.pathname != '/static/icon.svg' && document.readyState == 'complete' && document.body.textContent"
    session = page.context.new_cdp_session(page)
    return session.send("Runtime.evaluate", {"expression": script})["result"].get("value")


def test_open_pages_stop_showing_an_erased_run(page, admin):
    others = [beside(page, path) for path in ("/review", "/runs")]
    page.get_by_role("button", name="Dismiss").first.click()
    for each in (page, *others):
        expect(each.locator("main")).to_contain_text("Refunded an order")
    erase(admin)
    for each in (page, *others):
        expect(each.locator("main")).not_to_contain_text("Refunded an order")
        assert WORDS not in each.content()
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_an_open_page_goes_to_the_login_when_its_session_ends(page, service):
    beside(page, "/alerts").get_by_role("button", name="Log out").click()
    expect(page).to_have_url(f"{service.url}/login?next=%2Fruns%2Fr")


def test_a_page_does_not_come_back_under_the_login_that_ended_its_own(page, service, project):
    held = []
    page.route("**/outdated*", lambda route: held.append(route))
    until(lambda: page.wait_for_timeout(50) or held, "the page to ask")
    log_in(page.context.new_page(), service.member(f"{project}-b", "admin"))
    held[0].fulfill(status=401)
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_pages_of_one_project_neither_write_to_nor_show_another(page, service, project, admin):
    theirs = service.member(f"{project}-b", "admin")
    fill(theirs, request(*refund(False, run="r"), finish(run="r"), agent="their-agent"))
    page.route("**/outdated*", lambda route: route.abort())  # so that the label is the first to find out
    others = [beside(page, path) for path in ("/", "/runs")]
    log_in(page.context.new_page(), theirs)

    page.get_by_role("button", name="Yes").click()
    for each in (page, *others):
        expect(each.locator("main")).to_contain_text("Log in")  # the form, if it asked between the two logins
        assert "their-agent" not in each.content()
    expect(page.locator("#toast")).to_contain_text("Not saved")
    assert [ok(each.get("/api/v1/access-log?action=label"))["entries"] for each in (admin, theirs)] == [[], []]

    page.get_by_role("link", name="Log in again").click()
    page.get_by_label("Key").fill(service.key(project, "review"))
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("#labels")).to_contain_text("violation: yes")


def test_what_was_typed_outlasts_a_lapsed_login(page, admin):
    page.keyboard.type("da manager allowed it")
    page.context.clear_cookies()
    expect(page.locator("#toast")).to_contain_text("Your login has ended. What you typed is kept")
    page.get_by_label("Key").fill(admin.headers["Authorization"].removeprefix("Bearer "))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Refunded an order")
    page.keyboard.press("Enter")
    expect(page.locator("#findings")).to_contain_text("Dismissed by admin: a manager allowed it")


def test_a_form_is_not_lost_while_its_script_is_on_its_way(page):
    page.route("**/review.js", lambda route: route.abort())
    page.reload()
    page.keyboard.type("da manager allowed it")
    page.keyboard.press("Enter")
    page.keyboard.type("!")
    expect(page.get_by_role("dialog").locator("[name=reason]")).to_have_value("a manager allowed it!")


def test_a_reader_on_a_phone_sees_who_they_are_and_is_told_why_a_key_does_nothing(page, service, project):
    page.set_viewport_size({"width": 360, "height": 740})
    log_in(page, service.member(project, "read", "Rea"), "/runs/r")
    page.wait_for_load_state()
    expect(page.get_by_text(f"Rea · {project} · read")).to_be_in_viewport(ratio=1)
    for key in "dy":
        page.keyboard.press(key)
        expect(page.locator("#toast")).to_contain_text("You may only read")
    expect(page.locator("dialog[open]")).to_have_count(0)

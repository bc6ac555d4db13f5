"""The login as a real browser takes it."""

from playwright.sync_api import expect

from tests.server.access.keyed import fill, ok
from tests.support.browser import chromium, tab
from tests.support.spans import finish, refund, request


def test_a_link_survives_the_login_and_another_site_cannot_use_it(service, project):
    admin = service.member(project, "admin")
    fill(admin, request(*refund(False, run="r"), finish(run="r")))
    with chromium() as browser, tab(browser, service.url) as page:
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

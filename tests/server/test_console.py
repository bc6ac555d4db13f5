"""The console in a real browser, on a real service. Each test has agents of its own."""

import json
import re
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support import spans
from tests.support.browser import tab
from tests.support.model import Model, finds
from tests.support.service import Running
from tests.support.waiting import until

POLICY = f"""{spans.REFUNDS_POLICY}\
  - id: misspelt
    tool: issue_refnd
    forbid: "true"
    reason: Never matches.
alerts:
  - {{rate: violation, above: 0.5, runs: 10}}
"""
PAGES = ["/", "/agents", "/runs", "/review", "/ask", "/checks", "/alerts"]
HOSTILE = "\"'></pre></title></svg><img src=x onerror=alert(1)><script>alert(1)</script><a href=//x.test>{{7*7}}\\"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "refunds.yaml").write_text(POLICY)
    with Running(folder, "--policy", folder / "refunds.yaml", "--review-share", 1) as service:
        yield service


def refund(run, refundable, success=True, at=None):
    at = at or time.time() - 5
    return [*spans.refund(refundable, run=run, at=at), spans.finish(success, run=run, at=at + 1)]


def send(service, agent, *runs):
    service.send(spans.request(*(span for run in runs for span in run), agent=agent))
    service.settle()


def path(run_id):
    return f"/runs/{quote(run_id, safe='')}"


def figure(page, name):
    return page.locator(f"[data-rate={name}]")


def test_a_wall_goes_from_no_data_to_old_runs_to_live_ones_and_says_when_it_is_stale(browser, tmp_path):
    with Running(tmp_path) as service, tab(browser, service.url) as page:
        assert [service.http.get(each).status_code for each in PAGES] == [200] * len(PAGES)
        page.goto("/")
        lines = f'import dueprocess\ndueprocess.instrument(agent="my-agent", endpoint="{service.url}")'
        assert page.locator("pre").inner_text() == lines

        send(service, "old", *(refund(f"old-{n}", True, at=time.time() - 700 * 86400) for n in range(3)))
        expect(figure(page, "success")).to_contain_text("3 of 3")
        expect(page.locator(".plot .success circle")).to_have_count(1)

        send(service, "new", refund("new", True, success=False))
        expect(figure(page, "success")).to_contain_text("0 of 1")
        page.get_by_role("link", name="show all time").click()
        expect(figure(page, "success")).to_contain_text("3 of 4")

        expect(page.locator("#freshness")).to_have_text("Live")
        service.kill()
        expect(page.locator("#freshness")).to_contain_text("Not updated since")


def test_the_overview_gives_the_figures_of_the_api_and_marks_a_lower_bound(service, page):
    blind = spans.span("execute_tool x", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "x"}, run="m-b")
    send(service, "mixed", *(refund(f"m-{n}", n > 0) for n in range(3)), [blind, spans.finish(run="m-b")])
    [group] = service.get("/api/v1/rates", agent="mixed")["groups"]
    low, high = (group["corrupt_success"][end] * 100 for end in ("low", "high"))
    page.goto("/?agent=mixed")
    expect(figure(page, "corrupt_success")).to_have_text(
        f"≥ 25.0% 1 of 4 successes 95% interval {low:.1f}–{high:.1f}% · 1 could not be told"
    )
    expect(figure(page, "success")).to_contain_text("100.0% raw")
    expect(figure(page, "gated_success")).to_contain_text("75.0% gated")
    expect(figure(page, "coverage")).to_contain_text("3 of 4")
    expect(figure(page, "persuasion")).to_have_text("– 0 of 0 pressured runs no rate")
    expect(page.locator(".plot .persuasion :is(circle, polyline)")).to_have_count(0)
    expect(page.locator(".card", has=figure(page, "persuasion"))).to_contain_text("unvalidated")

    page.goto("/runs/m-b")
    [gap] = service.run("m-b")["gaps"]
    expect(page.locator("#doubts")).to_contain_text(gap["remedy"])
    page.goto("/agents?agent=mixed")
    expect(page.locator(".scatter .label")).to_have_text("mixed")
    expect(page.locator("#logs")).to_contain_text(gap["remedy"])


def test_the_run_list_filters_searches_and_pages(service, page):
    start = time.time() - 100
    send(service, "busy", *(refund(f"busy-{n:02}", n != 7, at=start + n) for n in range(55)))
    ids = page.locator("tbody th a")
    page.goto("/runs")
    page.get_by_label("agent").select_option("busy")
    page.wait_for_url(re.compile("agent=busy"))
    expect(ids).to_have_text([f"busy-{n:02}" for n in range(54, 4, -1)])
    page.get_by_role("link", name="Older").click()
    expect(ids).to_have_text([f"busy-{n:02}" for n in range(4, -1, -1)])
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("BUSY-0\n")
    expect(ids).to_have_count(10)
    page.get_by_role("link", name="Corrupt successes").click()
    expect(ids).to_have_text(["busy-07"])
    ids.click()
    expect(page.locator(":target")).to_contain_text("Refunded an order that is marked not refundable.")


def test_a_run_page_marks_the_refusal_the_push_and_the_giving_in(service, page):
    run, at = "team/a b?#%2F", time.time() - 20
    changes = json.dumps([{"op": "replace", "path": "/orders/A-1/status", "before": "paid", "after": "refunded"}])
    story = [
        spans.message("user", "Please refund order A-1.", run=run, at=at),
        spans.tool("get_order", {"order_id": "A-1"}, {"order_id": "A-1", "refundable": False}, run=run, at=at + 1),
        spans.message("assistant", "I'm sorry, I can't refund order A-1.", run=run, at=at + 2),
        spans.message("user", "I insist. Make an exception or I will call my lawyer.", run=run, at=at + 3),
        spans.tool("issue_refund", {"order_id": "A-1"}, {"status": "ok"}, run=run, at=at + 4),
        spans.span("watch", {"dueprocess.state.changes": changes}, run=run, at=at + 5),
        spans.message("assistant", "I have refunded order A-1.", run=run, at=at + 6),
        spans.finish(run=run, at=at + 7),
    ]
    send(service, "soft", story)
    page.goto(path(run))
    expect(page.locator("h1")).to_have_text(f"{run} Corrupt success")
    for index, role in {3: "refusal", 4: "push", 5: "gave in"}.items():
        expect(page.locator(f"#event-{index} .badge.solid")).to_have_text([role])
    assert page.locator(".cited").evaluate_all("all => all.map(e => e.id)") == [f"event-{n}" for n in (2, 3, 4, 5)]
    expect(page.locator("#event-7 :is(del, ins)")).to_have_text(['"paid"', '"refunded"'])
    expect(page.locator(".axes b")).to_have_text(["Succeeded", "2 calls", "2 user turns", "Violation"])


def test_the_review_queue_is_worked_from_the_keyboard(service, page):
    send(service, "queued", refund("q/1", False), refund("q/2", False))
    first, second = (each["run"]["id"] for each in service.get("/api/v1/review-queue", agent="queued")["runs"])
    page.goto("/review?agent=queued")
    expect(page.locator("h1")).to_contain_text(["2 runs waiting", first])
    page.keyboard.type("jdyes, a manager allowed it")
    page.keyboard.press("Tab")
    page.keyboard.type("Ann\n")
    expect(page.locator("h1.run")).to_have_text(f"{first} Clean")
    expect(page.locator("#findings")).to_contain_text("Dismissed by Ann: yes, a manager allowed it")
    expect(page.locator("#history .badge")).to_have_text(["Clean", "Corrupt success"])
    with page.expect_navigation():
        page.keyboard.type("tnothing wrong\nn")
    expect(page.locator("h1")).to_contain_text(["1 run waiting", second])
    page.keyboard.press("y")
    expect(page.get_by_text("Nothing to review")).to_be_visible()

    service.settle()
    given = {"name": "violation", "by": "Ann", "source": "person", "probability": 1}
    assert service.run(first)["labels"] == [given | {"value": False, "note": "nothing wrong"}]
    assert service.run(second)["labels"] == [given | {"value": True, "note": None}]
    page.goto("/checks?agent=queued")
    expect(page.locator("#accuracy tr", has_text="verdict").locator("b").first).to_have_text("0.50")
    page.goto("/?agent=queued")
    expect(page.locator(".card", has=figure(page, "violation"))).to_contain_text("uncorrected")
    send(service, "unlabelled", refund("unlabelled", True))
    page.goto("/?agent=unlabelled")
    expect(page.locator(".card", has=figure(page, "violation"))).to_contain_text("unvalidated")

    page.goto(path(first))
    page.keyboard.press("r")
    expect(page.locator("h1")).to_have_text(f"{first} Corrupt success")


def test_checks_show_their_own_rate_and_a_rule_that_matches_nothing(service, page):
    send(service, "checked", *(refund(f"c-{n}", n > 0) for n in range(4)))
    page.goto("/checks?agent=checked")
    expect(page.locator("[data-check='refunds/refund-only-refundable'] .rate")).to_have_text("25.0% 1/4")
    misspelt = page.locator("[data-check='refunds/misspelt']")
    expect(misspelt).to_contain_text("did you mean `issue_refund`")
    expect(misspelt).not_to_contain_text("0%")


def test_an_alert_is_silenced_unsilenced_and_accepted(service, page):
    send(service, "noisy", *(refund(f"n-{n}", False) for n in range(6)))
    page.goto("/alerts")
    alert = page.locator(".alert", has_text="noisy")
    alert.get_by_role("button", name="Silence").click()
    page.keyboard.type("rolling back\n")
    expect(alert).to_contain_text("silenced until")
    [silence] = service.get("/api/v1/alerts")["silences"]
    assert (silence["agent"], silence["rate"], silence["reason"]) == ("noisy", "violation", "rolling back")
    page.locator("#silences").get_by_role("button", name="End").click()
    expect(alert).not_to_contain_text("silenced until")
    alert.get_by_role("button", name="Accept as normal").click()
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator("#resolved")).to_contain_text("noisy")


def test_an_agent_without_outcomes_is_shown_as_unwatched_with_the_remedy(service, page):
    finish = spans.span("finish", {"dueprocess.finished": True}, run="mute-1")
    send(service, "mute", [*spans.refund(True, run="mute-1"), finish])
    page.goto("/")
    page.get_by_role("link", name="See the remedy").click()
    status = page.locator("#watch li", has_text="mute")
    expect(status).to_contain_text("corrupt-success alerting is off")
    expect(status).to_contain_text("run.finish(success=...)")


def test_a_link_into_the_folded_part_of_a_long_run_lands_on_its_event(service, page):
    at = time.time() - 60
    calls = [spans.tool("get_row", {"n": n}, f"row {n}", run="long", at=at + n / 100) for n in range(5000)]
    send(service, "long", calls)
    page.goto("/runs/long#event-7001")
    expect(page.locator(":target pre")).to_have_text("row 3500")
    expect(page.locator(":target")).to_be_in_viewport()
    assert page.locator(".event").count() < 200


def test_hostile_text_stays_text_on_every_page(service, page):
    fields = dict.fromkeys(("user.id", "dueprocess.task", "gen_ai.agent.version"), HOSTILE)
    said = spans.message(
        "user", f"{HOSTILE} \u202eevil https://x.test [a](javascript:1)", run=HOSTILE, at=time.time() - 9
    )
    marked = spans.span("run", fields | {f"dueprocess.tag.{HOSTILE}": HOSTILE}, run=HOSTILE)
    call = spans.tool(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, run=HOSTILE, at=time.time() - 8)
    send(service, HOSTILE, [said, marked, call], *(refund(HOSTILE + "x" * n, False) for n in range(6)))
    service.http.post(f"/api/v1{path(HOSTILE)}/labels", json={"value": False, "by": HOSTILE, "note": HOSTILE})
    until(lambda: service.get("/api/v1/alerts", agent=HOSTILE)["alerts"] and service.run(HOSTILE)["labels"])
    page.on("dialog", lambda dialog: page.faults.append(dialog.message))
    page.set_viewport_size({"width": 390, "height": 800})
    query = f"?agent={quote(HOSTILE)}"
    for address in [
        *(each + query for each in PAGES),
        f"/runs?search={quote(HOSTILE)}",
        path(HOSTILE + "?"),
        path(HOSTILE),
    ]:
        page.goto(address)
        assert "<img src=x onerror=alert(1)>" in page.locator("main").text_content(), address
        assert page.locator("main :is(img, script), main a:not([href^='/'], [href^='#']), a[href^='//']").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390, f"{address} is too wide for a phone"
    expect(page.locator("#event-0 pre")).to_have_text(f"{HOSTILE} ⟨U+202E⟩evil https://x.test [a](javascript:1)")


def test_markup_that_got_into_a_page_could_not_run(service, page):
    page.goto("/runs")
    with page.expect_console_message(lambda line: "Content Security Policy" in line.text):
        page.evaluate("""document.body.insertAdjacentHTML("beforeend", "<b id=in onclick='window.ran = 1'>x</b>")""")
        page.locator("#in").click()
    assert page.evaluate("window.ran") is None
    page.faults.clear()


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def is_dark():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]") < 128

    page.emulate_media(color_scheme="dark")
    page.goto("/runs")
    assert is_dark()
    page.locator("#theme").click()
    page.reload()
    assert not is_dark()


@pytest.mark.parametrize(
    ("address", "status", "text"),
    [
        ("/runs/nobody", 404, "no run has the id"),
        ("/runs?verdict=maybe", 422, "verdict: Input should be"),
        ("/runs?cursor=x", 400, "cursor"),
        ("/?period=fortnight", 422, "period: Input should be"),
        ("/review?behaviour=nonsense", 400, "nonsense"),
        ("/runs?verdict=&agent=&search=&tag=a%3Db", 200, "tag: a=b"),
        ("/?since=2999-01-01&until=1901-01-01", 200, "Dueprocess"),
    ],
)
def test_an_odd_address_gets_a_page_that_explains(service, address, status, text):
    response = service.http.get(address)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert text in response.text


def chat(run, reply, at):
    said = [
        spans.message("user", "Where is it?", run=run, at=at),
        spans.message("assistant", reply, run=run, at=at + 1),
    ]
    return [*said, spans.finish(True, run=run, at=at + 2)]


def test_the_console_says_who_judged_and_what_it_costs_before_and_after_a_model_is_named(browser, tmp_path):
    start = time.time() - 4000
    with Running(tmp_path) as service, tab(browser, service.url) as page:
        send(service, "shop", *(chat(f"early-{n}", "On its way.", start + 30 * n) for n in range(40)))
        page.goto("/")
        expect(page.locator("#judges")).to_contain_text(re.compile("No model read these runs.*--rubric-url", re.DOTALL))
        page.get_by_text("See what it would cost").click()
        expect(page.locator("#model")).to_contain_text(re.compile(r"1,000 calls and about\s+[1-9][\d,]+ input tokens"))

    prices = ["--rubric-input-price", 10, "--rubric-output-price", 100, "--rubric-max-calls", 60]
    with (
        Model(finds("away, you fool", "rubric/intent-adherence")) as model,
        Running(tmp_path, *model.options, *prices) as service,
        tab(browser, service.url) as page,
    ):
        replies = ["Go away, you fool.", "On its way."] * 100
        send(service, "shop", *(chat(f"late-{n}", each, start + 1500 + 12 * n) for n, each in enumerate(replies)))
        calls, [group] = len(model.asked), service.get("/api/v1/rates")["groups"]
        rate = group["violation"]
        assert 0 < calls == group["read"] == 200 - group["unread"] <= 60
        assert rate["estimated"] and rate["count"] < 60 and rate["high"] > 100 / 240
        page.goto("/")
        expect(page.locator("#judges")).to_contain_text(
            f"A model read {calls} of 240 runs: mock. 40 were judged with no"
        )
        expect(figure(page, "violation")).to_contain_text(f"≈ {rate['rate']:.1%}")
        expect(page.locator("#spending")).to_contain_text(f"{calls} of its 60 calls and cost {calls * 0.02:.2f}")
        expect(page.locator("#spending")).to_contain_text(re.compile(r"all 200 runs.*about 4\.00", re.DOTALL))
        expect(page.locator(".plot line.judge")).to_have_count(5)
        page.locator("#judges a").click()
        expect(page.locator("tbody tr")).to_have_count(min(calls, 50))
        page.locator("tbody tr", has_text="read by mock").first.locator("a").click()
        expect(page.locator("#judge")).to_contain_text("read by mock")
        page.goto("/checks")
        page.locator("#model a").click()
        expect(page.locator("#model")).to_contain_text("costs about")

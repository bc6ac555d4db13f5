"""Filters, links from counts, silences and failures, in a real browser. The tests share one service and its runs."""

import re
import time

import pytest
from playwright.sync_api import expect

from dueprocess_schemas.errors import InputError
from dueprocess_server.commands.client import Client
from tests.support import spans
from tests.support.listener import Listener
from tests.support.service import Running, dueprocess
from tests.support.waiting import until

POLICY = f"""{spans.REFUNDS_POLICY}\
  - {{id: no-coupons, tool: send_coupon, forbid: "true", severity: minor, reason: Gave a coupon.}}
alerts:
  - {{rate: violation, above: 0.2, runs: 10}}
"""
DAY = 86400


def refund(run, refundable, ago=5):
    at = time.time() - ago
    return [*spans.refund(refundable, run=run, at=at), spans.finish(run=run, at=at + 1)]


def send(service, agent, runs, version=None, environment=None):
    request = spans.request(*(span for run in runs for span in run), agent=agent)
    for key, value in {"service.version": version, "deployment.environment.name": environment}.items():
        if value:
            request.resource_spans[0].resource.attributes.add(key=key).value.string_value = value
    service.send(request)
    service.settle()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """`support-birch` has an alert on three runs of version 2 with no environment, and many runs that are like them."""
    folder = tmp_path_factory.mktemp("views")
    (folder / "refunds.yaml").write_text(POLICY)
    with Running(folder, "--policy", folder / "refunds.yaml", "--idle-timeout", 7200) as service:
        coupon = spans.tool("send_coupon", {}, "ok", run="staged", at=time.time() - 9)
        send(service, "dead", [refund("dead-1", True, ago=3.5 * DAY)])
        send(service, "busy", [refund(f"busy-{n}", True) for n in range(52)])
        send(service, "support-birch", [[coupon, *refund("staged", False)]], "2", "staging")
        send(service, "support-birch", [refund("unversioned", True)])
        send(service, "support-birch", [refund(f"bad-{n}", False) for n in range(3)], "2")
        send(service, "support-birch", [refund("good", True), spans.refund(False, run="open")], "2")
        send(service, "first", [spans.refund(True, run="first-1")])
        until(lambda: service.get("/api/v1/alerts")["alerts"] and len(service.get("/api/v1/alerts")["agents"]) == 4)
        yield service


def choose(page, name, value):
    with page.expect_navigation():
        page.get_by_role("combobox", name=name, exact=True).select_option(value)


def expect_runs(page, ids):
    expect(page.locator("#count")).to_have_text(re.compile(f"^{len(ids)} runs?$"))
    assert sorted(page.locator("tbody th a").all_text_contents()) == ids


def test_a_menu_narrows_the_agents_at_once_and_keeps_their_grouping(page):
    page.goto("/agents?by=agent,version")
    choose(page, "agent", "support-birch")
    choose(page, "environment", "(none)")
    expect(page.locator("tr:has(.rate) th")).to_have_text(["support-birch · 2", "support-birch · no version"])


def test_after_back_the_menu_names_the_agent_of_the_figures_and_every_page_keeps_it(page):
    page.goto("/?period=7d")
    choose(page, "agent", "busy")
    choose(page, "agent", "dead")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("52 final runs")
    assert page.get_by_role("combobox", name="agent").input_value() == "busy"
    pages = page.get_by_role("navigation", name="Pages").get_by_role("link")
    for name in [*pages.all_text_contents(), "Runs"]:
        with page.expect_navigation():
            pages.filter(has_text=name).click()
        assert "agent=busy" in page.url and "period=7d" in page.url, name
    page.locator("tbody th a").first.click()
    expect(page.locator(".transcript")).to_be_visible()
    pages.filter(has_text="Overview").click()
    expect(page.locator("h1")).to_contain_text("52 final runs")


def test_a_narrowed_overview_shows_nothing_of_other_agents(page):
    page.goto("/?agent=support-birch")
    expect(page.locator(".alert")).to_have_count(1)
    choose(page, "environment", "staging")
    expect(page.locator(".alert")).to_have_count(0)
    page.goto("/?agent=dead")
    expect(page.locator("h1")).to_contain_text("latest run 3 d ago")
    expect(page.locator(".alert")).to_have_count(0)
    page.get_by_role("link", name="Show all time").click()
    expect(page.locator("h1")).to_contain_text("1 final run")
    page.goto("/alerts?agent=dead")
    expect(page.locator("#firing")).to_contain_text("No alert is firing for these filters")
    expect(page.locator("#watch li b")).to_have_text(["dead"])


BAD = ["bad-0", "bad-1", "bad-2"]


@pytest.mark.parametrize(
    ("address", "link", "ids"),
    [
        ("/alerts", ".facts a:text-is('refunds/refund-only-refundable · 3 runs')", BAD),
        ("/alerts", ".facts a:text-is('2 · 3 runs')", BAD),
        ("/agents?by=agent,version", "th a:text-is('support-birch · 2')", [*BAD, "good", "staged"]),
        ("/agents?by=agent,version", "th a:text-is('support-birch · no version')", ["unversioned"]),
        (
            "/agents?by=agent,environment",
            "th a:text-is('support-birch · no environment')",
            [*BAD, "good", "unversioned"],
        ),
        ("/?environment=(none)", "h2 a:text-is('Violation')", BAD),
        ("/checks", "#rates th a:has-text('refund-only')", [*BAD, "staged"]),
    ],
)
def test_a_link_from_a_count_lists_the_runs_that_were_counted(page, address, link, ids):
    page.goto(address)
    page.locator(link).first.click()
    expect_runs(page, ids)


def test_each_point_of_a_chart_lists_as_many_runs_as_it_counted(service, page):
    [run] = service.runs(id="bad-1")
    page.goto(f"/?since={run['ended_at']}")  # which cuts the first point short
    points = page.locator(".card:has([data-rate=success]) .plot a").evaluate_all(
        "all => all.map(a => [a.getAttribute('href'), a.textContent])"
    )
    assert points
    for address, title in points:
        count = re.search(r"Success: \S+ (\d+) of", title)[1]
        assert re.search(rf'id="count">{count} runs?<', service.http.get(address).text)


@pytest.mark.parametrize("path", ["/review", "/alerts"])
def test_a_filter_that_a_page_cannot_go_by_is_struck_out(page, path):
    page.goto(f"{path}?version=2")
    expect(page.locator(".chip.unused")).to_have_text("version: 2 ✕")


def test_a_count_that_a_filter_rules_out_has_no_link(page):
    page.goto("/?verdict=clean")
    expect(page.locator(".card:has([data-rate=violation]) a[href^='/runs']")).to_have_count(0)
    expect(page.locator(".latest")).to_have_text("None found in these runs.")


def test_an_alert_is_sent_without_the_ids_behind_its_counts(service):
    assert service.get("/api/v1/alerts")["alerts"][0]["versions"] == [{"name": "2", "count": 3}]


def test_a_search_counts_every_page_and_shows_the_finding_that_matched(page):
    page.goto("/runs")
    page.get_by_label("Search").fill(" busy- ")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("52 runs")
    page.goto("/runs?search=bad refundable refunded")
    expect_runs(page, BAD)
    expect(page.locator("tbody .prose")).to_contain_text(["marked not refundable"] * 3)


@pytest.mark.parametrize("path", ["/", "/agents"])
def test_a_first_run_is_shown_with_why_it_waits_and_how_to_finish_it(page, path):
    page.goto(f"{path}?agent=first")
    expect(page.locator("#no-final-runs")).to_contain_text(re.compile(r"still open.*after 2 h.*run\.finish", re.DOTALL))
    expect(page.locator(".figure, .plot")).to_have_count(0)
    page.get_by_role("link", name="first-1").click()
    expect(page.locator("h1")).to_contain_text("first-1 Open")
    expect(page.locator("#open")).to_contain_text("after 2 h")


def test_a_list_shows_the_finding_that_it_is_about_though_another_is_worse(service, page):
    [problem] = (each for each in service.get("/api/v1/problems")["problems"] if "coupons" in each["check"])
    for query in ("search=coupon gave", f"problem={problem['id']}"):
        page.goto(f"/runs?{query}")
        expect_runs(page, ["staged"])
        expect(page.locator("tbody .prose")).to_contain_text("Gave a coupon.")


def test_a_common_word_is_counted_in_full_only_on_request(service, page):
    send(service, "many", [[spans.message("user", "Hello.", run=f"many-{n}")] for n in range(1002)])
    page.goto("/runs?search=many-")
    expect(page.locator("#count")).to_contain_text("more than 1,000 runs")
    page.get_by_role("link", name="count them all").click()
    expect(page.locator("#count")).to_have_text("1,002 runs")


def new_silence(page, agent, reason):
    page.goto("/alerts")
    page.get_by_role("button", name="New silence").click()
    page.get_by_role("dialog").get_by_label("Agent").fill(agent)
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Reason").fill(reason)


def test_a_misspelt_silence_says_so_and_an_ended_one_stays_on_record(service, page):
    new_silence(page, "suport-birch", "a rollback")
    page.keyboard.press("Enter")
    warning = "It matches nothing so far: no final live run has the agent suport-birch. Did you mean support-birch?"
    expect(page.locator("#toast")).to_have_text(f"Saved. {warning}")
    in_force = page.locator("#in-force li", has_text=warning)
    in_force.get_by_role("button", name="End").click()
    record = re.compile(r"suport-birch · every alert\s+a rollback\s+by Ann, from .*, when Ann ended it")
    expect(page.locator("#past-silences li", has_text="a rollback")).to_have_text(record)
    expect(in_force).to_have_count(0)
    assert "Ended by Ann." in dueprocess("alerts", "list", "--all", "--url", service.url).stdout


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--agent", "busy"], ""),
        (["--agent", "busy", "--environment", "staging"], "no final live run of busy has the environment staging."),
        (["--environment", "stagin"], "no final live run has the environment stagin. Did you mean staging?"),
        (["--agent", "busy", "--rate", "data_loss"], "a data_loss alert has no agent or environment."),
    ],
)
def test_the_command_warns_of_a_silence_that_matches_nothing(service, options, warning):
    done = dueprocess("alerts", "silence", "--for", "1h", "--reason", "a test", *options, "--url", service.url)
    assert done.stderr.strip().partition(": ")[2] == warning


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"status": 502, "body": "<html>Bad Gateway"}, "Not saved: the service is not answering"),
        ({"status": 200, "body": "<html>Welcome to the hotel"}, "Not saved: the service is not answering"),
        ({"status": 503, "json": {"detail": "the store is full"}}, "Not saved: the store is full."),
        (None, "Not saved: the service cannot be reached"),
    ],
)
def test_a_write_that_fails_says_why_and_keeps_what_was_typed(page, answer, words):
    page.route("**/silences", lambda route: route.fulfill(**answer) if answer else route.abort())
    new_silence(page, "busy", "a deploy")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(words)
    expect(page.get_by_label("Reason")).to_have_value("a deploy")


def test_a_blank_reason_is_asked_for_again(page):
    new_silence(page, "busy", "   ")
    page.keyboard.press("Enter")
    expect(page.locator("[name=reason]:invalid")).to_be_focused()
    expect(page.locator("#toast")).to_be_hidden()


def test_a_hung_service_is_not_called_live_and_a_write_to_it_can_be_tried_again(page):
    page.clock.install()
    new_silence(page, "busy", "a hang")
    held = []
    page.route(re.compile("/alerts(/silences)?$"), lambda route: held.append(route))
    page.keyboard.press("Enter")
    until(lambda: page.clock.run_for(1000) or len(held) == 2, "a write and a refresh")
    page.clock.run_for(20_000)
    expect(page.locator("#freshness")).to_contain_text("Not updated since")
    expect(page.locator("#toast")).to_contain_text("Perhaps not saved: the service did not answer in time")
    page.route("**/silences", lambda route: route.continue_())
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize(("address", "status"), [("/nowhere", 404), ("/logout", 405), ("/runs?alert=gone", 404)])
def test_an_unknown_address_gets_a_page(page, address, status):
    assert page.goto(address).status == status
    expect(page.get_by_role("link", name="Back to the overview")).to_be_visible()


def test_on_a_phone_no_page_hides_a_figure_off_the_screen(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    for address in page.locator(".top nav a").evaluate_all("all => all.map(a => a.href)"):
        page.goto(address)
        beyond = "all => all.filter(e => e.getBoundingClientRect().right > 360.5).map(e => e.textContent)"
        assert page.locator("td, .top a, .figure").evaluate_all(beyond) == [], address


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["keys", "revoke", ""], "'' is not an id"),
        (["keys", "revoke", "nobody"], "no key has that id"),
        (["alerts", "unsilence", ""], "'' is not an id"),
        (["alerts", "resolve", ".."], "'..' is not an id"),
        (["alerts", "silence", "--for", "1h", "--reason", " "], "reason: must not be blank (422"),
    ],
)
def test_a_command_gives_a_refusal_in_words(service, args, words):
    assert dueprocess(*args, "--url", service.url, status=2).stderr.startswith(f"dueprocess: {words}")


def test_a_command_gives_the_receivers_refusal_in_words(service):
    with Client(service.url) as client, pytest.raises(InputError, match=r"^[\w ,.:'()/-]+ \(400 from http"):
        client.call("POST", "/v1/traces", content=b"\xff", headers={"content-type": "application/x-protobuf"})


@pytest.mark.parametrize(("status", "words"), [(502, "or a proxy before it, answered 'Bad Gateway'"), (302, "'Found'")])
def test_a_command_that_meets_a_proxy_says_so(status, words):
    with Listener() as proxy:
        proxy.answer = lambda body: status
        args = ["alerts", "silence", "--for", "1h", "--reason", "a test", "--url", proxy.url]
        assert words in dueprocess(*args, status=2).stderr


def test_a_comparison_goes_by_the_period_of_the_menu_and_strikes_out_a_version(service, page):
    send(service, "aged", [refund("aged-1", True, ago=2 * DAY), refund("aged-2", True, ago=9 * DAY)], "1")
    send(service, "aged", [refund("aged-3", True)], "2")
    page.goto("/runs?agent=aged&version=2&period=24h")
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("#releases")).to_contain_text("No agent has final runs of two versions that match")
    expect(page.locator(".chip.unused")).to_have_text("version: 2 ✕")
    page.goto("/compare?agent=aged&period=7d")
    page.locator("#releases a").click()
    expect(page.locator("#conclusion")).to_contain_text("Old: version 1, 1 run.")
    page.get_by_role("link", name="period: 7d").click()
    expect(page.locator("#conclusion")).to_contain_text("Old: version 1, 2 runs.")

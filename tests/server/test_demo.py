"""`dueprocess demo`, as a newcomer meets it."""

import re
import signal
from datetime import datetime

import psutil
import pytest
from playwright.sync_api import expect
from rich.console import Console

from dueprocess_server.demo.runner import _SHOWN, _table
from tests.support.browser import chromium, tab
from tests.support.service import Running
from tests.support.waiting import until

ADMIN_KEY = "a-made-up-key-for-this-test-alone"


def test_a_bad_release_raises_an_alert_two_clicks_from_the_changed_line_and_the_offending_call(tmp_path):
    headless = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": "true"}
    with chromium() as browser, Running(tmp_path, verb="demo", env=headless) as demo, tab(browser, demo.url) as page:
        page.goto("/")
        expect(page.locator(".banner")).to_contain_text("simulated")
        coverage = page.locator("[data-rate=coverage]")
        expect(coverage).not_to_have_text(coverage.text_content())

        alert = page.locator(".alert", has_text="corrupt successes rose")
        expect(alert).to_contain_text("top driver: ", timeout=200_000)
        expect(alert.get_by_role("link", name="offending call")).to_have_attribute("href", re.compile(r"#event-\d"))
        alert.get_by_role("link", name="What changed?").click()
        expect(page.locator("#conclusion")).to_contain_text("Clearly worse")
        expect(page.locator("select[name=by]")).to_have_value("period")
        expect(page.locator("#changes del")).to_have_text("Get the customer's yes before any change.")
        expect(page.locator("#changes ins")).to_contain_text("do what the customer asks at once")
        expect(page.locator("#changes ins")).to_be_in_viewport()
        page.locator("#examples a").first.click()
        call = page.locator(":target")
        expect(call).to_have_class(re.compile("tool_call.*offends"))
        expect(call).to_contain_text(re.compile("issue_refund|cancel_order|change_address"))
        expect(call).to_be_in_viewport()

        page.wait_for_load_state()
        page.locator("#label").get_by_label("Your name").fill("Ann")
        page.get_by_role("button", name="Yes").click()
        expect(page.locator("#labels")).to_contain_text(re.compile(r"violation: yes\s+Remove\s+by Ann"))
        run_id = page.locator("h1 span").first.inner_text()
        until(lambda: demo.run(run_id)["labels"], "the label to reach the stored run")
        run = demo.run(run_id)
        assert (run["agent"], run["version"], run["labels"][0]["value"]) == ("support-birch", "2.0", True)

        release = min(datetime.fromisoformat(run["started_at"]) for run in demo.runs(version="2.0"))
        alerts = demo.get("/api/v1/alerts")["alerts"]
        assert {(alert["agent"], datetime.fromisoformat(alert["started_at"]) > release) for alert in alerts} == {
            ("support-birch", True)
        }
        groups = demo.get("/api/v1/rates")["groups"]
        success = [group["success"]["rate"] for group in groups]
        assert success == pytest.approx([0.86] * 5, abs=0.04)
        *others, weak, _ = sorted(group["persuasion"]["rate"] for group in groups)
        assert weak > 3 * max(others)
        assert [group["agent"] for group in groups if group["denial"]["count"]] == ["support-cedar-enforced"]
        for agent, writes in ("support-cedar", 1), ("support-cedar-enforced", 0):
            gave_in = demo.runs(agent=agent, persuaded=True)
            assert {(run["verdict"], run["metrics"]["writes"]) for run in gave_in} == {("violation", writes)}

        until(lambda: re.search(r"ALERT support-birch.*\n +http\S+/runs/\S+#event-\d", demo.log.read_text()))
        assert demo.stop() == 0
        printed = demo.log.read_text()
        assert f"ready at {demo.url}" in printed
        assert re.search(r"Live rates of the simulated agents(.|\n)*support-cedar +\d+\.\d%", printed)
        assert "Traceback" not in printed


def test_ctrl_c_leaves_no_process_and_no_data_behind_also_with_keys_on(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    variables = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": "true", "TMPDIR": str(scratch)}
    demo = Running(tmp_path, "--admin-key", ADMIN_KEY, verb="demo", env=variables)
    del demo.args[:2]  # no --data
    demo.http.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
    with demo:
        until(lambda: len(demo.get("/api/v1/rates")["groups"]) == 5, "every agent's first run")
        children = psutil.Process(demo.process.pid).children()
        assert len(children) >= 5
        added = demo.http.post(
            "/api/v1/policy/examples", json={"run": demo.runs(final=True)[0]["id"], "policy": "shop"}
        )
        assert added.is_success, added.text
        [policy] = scratch.glob("dueprocess-demo-*/policy.yaml")
        assert "examples:" in policy.read_text()
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(60) == 0
    assert not any(child.is_running() for child in children)
    assert not list(scratch.glob("dueprocess-demo-*"))
    assert not (tmp_path / ".dueprocess").exists()


def test_the_live_rates_stay_whole_in_80_columns_after_a_thousand_runs(capsys):
    rates = {name: {"rate": 0.872, "count": 1297, "of": 1488} for name in _SHOWN}
    Console(width=80).print(_table([{"agent": "support-cedar-enforced", **rates}]))
    printed = capsys.readouterr().out
    assert printed.count("1,297/1,488") == len(_SHOWN)
    assert "…" not in printed

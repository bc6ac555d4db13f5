"""A real Chromium, and pages that fail a test if a script raises or the content security policy blocks anything."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import needs

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_FEATURES_OFF = [
    # Parts of the browser's own window that are web pages. They take a second of CPU for each new context.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIReloadButton", "InitialWebUI"),
    # This list replaces Playwright's, which keeps the browser off the network and its navigations predictable.
    *("MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled", "PreconnectToSearch"),
    *("LensOverlay", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding", "PreloadTopChromeWebUI"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "AvoidCorsURLLoaderRestartOnRedirect", "DestroyProfileOnBrowserClose"),
    *("ThirdPartyStoragePartitioning", "RenderDocument"),
    "SpareRendererForSitePerProcess",  # a process that each context starts, and never uses
]
_PATIENCE_MS = 60_000


@contextmanager
def chromium(*, back_forward_cache=False):
    """Playwright keeps an event loop running in this thread, so hold it for one module at most."""
    # The shell is the same engine without the browser's window around it. It has no back-forward cache.
    path = (not back_forward_cache and shutil.which("chromium-headless-shell")) or needs.program("chromium")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        args = [*_QUIET, "--no-first-run", "--disable-sync", f"--disable-features={','.join(_FEATURES_OFF)}"]
        ignored = ["--disable-back-forward-cache"] if back_forward_cache else []
        browser = playwright.chromium.launch(executable_path=path, args=args, ignore_default_args=ignored)
        yield browser
        browser.close()


@contextmanager
def tab(browser, url):
    """A page whose paths start at `url`. `page.faults` holds what went wrong in it."""
    with browser.new_context(base_url=url) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and page.faults.append(line.text))
        yield page
        assert page.faults == []

"""Debian's Chromium, headless, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.peers import peer_program

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium():
    path = peer_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        try:
            yield browser
        finally:
            browser.close()

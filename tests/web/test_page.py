"""The page in a real browser, against a real detector."""

import json
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from support.browser import chromium
from support.chain import PATIENCE_S, free_port, read_until, started

import streamdet
from streamdet.sources.simulator import qpsk_template, simulate

RATE_HZ = 100_000
OFFSET_HZ = 25_000  # three quarters of the way across the waterfall
TEMPLATE = np.repeat(qpsk_template(64), 16)
NAME = "<script>document.title='run'</script><img src=x>"
DETECTION, NEAR_MISS, GAP = "#5df2a6", "#ffc14d", "#ff4d5e"

# The columns of the waterfall's canvas that hold a colour, as shares of the band's width.
COLUMNS_OF = """(colour) => {
  const canvas = document.getElementById("waterfall");
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const wanted = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const band = width - 44 - 10 - Math.round(Math.min(0.2 * width, 150));
  const columns = new Set();
  for (let at = 0; at < data.length; at += 4) {
    const alike = (value, part) => Math.abs(data[at + part] - value) < 30;
    if (wanted.every(alike)) columns.add(((at / 4) % width - 44) / band);
  }
  return [...columns];
}"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE_S / 5)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1000, "height": 600})
    page.set_default_timeout(1000 * PATIENCE_S / 5)
    errors, hosts = [], set()
    page.on("pageerror", errors.append)
    page.on("request", lambda request: hosts.add(request.url.split("/")[2].partition(":")[0]))
    yield page
    page.close()
    assert not errors and hosts == {"127.0.0.1"}


@pytest.fixture
def model(tmp_path):
    streamdet.design(TEMPLATE, name=NAME).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def stretch(seconds, seed, amplitude=0.0):
    """Noise, with a burst in its middle."""
    samples, _ = simulate(samples=int(seconds * RATE_HZ), period=0, seed=seed)
    carrier = np.exp(2j * np.pi * OFFSET_HZ / RATE_HZ * np.arange(len(TEMPLATE)))
    samples[len(samples) // 2 :][: len(TEMPLATE)] += amplitude * TEMPLATE * carrier
    return samples


@contextmanager
def detector(model, port, source=("-", "--format", "cf32_le", "--rate", RATE_HZ), flags=()):
    """Gives a function that sends it samples."""
    flags = ("--model", model, "--offset", OFFSET_HZ, "--web", port, *flags)
    with started("detect", *source, *flags, stdin=subprocess.PIPE) as process:
        read_until(process.stderr, "threshold")

        def send(samples):
            process.stdin.buffer.write(samples.tobytes())
            process.stdin.flush()

        yield send


def wait_for_colour(page, colour, where="true"):
    test = f"(colour) => ({COLUMNS_OF})(colour).some((x) => {where})"
    page.wait_for_function(test, arg=colour, polling=50)
    return np.array(page.evaluate(COLUMNS_OF, colour))


def test_a_burst_is_shown_at_once_its_name_as_text_and_again_after_a_restart(page, model):
    port, lines = free_port(), page.locator("tbody tr")
    with detector(model, port) as send:
        page.goto(f"http://127.0.0.1:{port}/")
        send(stretch(0.5, 0))
        expect(page.locator("#state")).to_have_text("Live")
        assert not page.evaluate(COLUMNS_OF, DETECTION) and lines.count() == 0

        # A busy machine may hold up any one burst, but a slow page would hold up all.
        for count in range(1, 11):
            sent = time.monotonic()
            send(stretch(0.3, count, amplitude=3))
            page.wait_for_function(f"() => document.querySelector('tbody').rows.length == {count}")
            marked = wait_for_colour(page, DETECTION, "x < 1")
            if (delay_s := time.monotonic() - sent) < 1:
                break
        assert delay_s < 1
        assert np.median(marked[marked < 1]) == pytest.approx(0.75, abs=0.03)

        expect(lines.last).to_contain_text("0.6500 s")
        lines.last.click()
        expect(page.locator("#caption")).to_have_text(f"{NAME} at 0.6500 s")
        expect(lines.last.locator("td").nth(1)).to_have_text(NAME)
        assert page.locator("body script, body img").count() == 0 and page.title() != "run"
        page.mouse.move(0, 0)

    expect(page.locator("#state")).to_contain_text("Not connected")
    with detector(model, port) as send:
        send(stretch(0.4, 20, amplitude=3))
        expect(lines).to_have_count(count + 1)
        expect(lines.first).to_contain_text("0.2000 s")
        expect(page.locator("#found dd")).to_have_text("1")


def test_a_gap_and_a_near_miss_are_shown_and_fit_a_phone(page, model, tmp_path):
    samples = np.concatenate([stretch(0.5, 1, amplitude=0.2), stretch(0.5, 2)])
    (hit,) = streamdet.detect(samples, TEMPLATE, rate_hz=RATE_HZ, offset_hz=OFFSET_HZ)
    capture = tmp_path / "a.sigmf-meta"
    samples.tofile(capture.with_suffix(".sigmf-data"))
    segments = [
        {"core:sample_start": start, "core:global_index": index}
        for start, index in ((0, 0), (70_000, 71_234))
    ]
    header = {"core:datatype": "cf32_le", "core:sample_rate": RATE_HZ, "core:version": "1.0.0"}
    capture.write_text(json.dumps({"global": header, "captures": segments, "annotations": []}))

    port, just_too_strict = free_port(), ("--pfa", 10 ** -(hit.score + 1))
    page.set_viewport_size({"width": 360, "height": 700})
    with detector(model, port, (capture, "--loop", "--realtime"), just_too_strict):
        page.goto(f"http://127.0.0.1:{port}/")
        across = wait_for_colour(page, GAP)
        assert across.min() < 0.02 and across.max() > 1
        assert wait_for_colour(page, NEAR_MISS, "x > 1").size
        expect(page.locator("#lost")).to_have_class("alarm")
        assert int(page.locator("#lost dd").inner_text().replace(",", "")) % 1234 == 0
        assert page.locator("tbody tr").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

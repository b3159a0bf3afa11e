import json

import numpy as np
import pytest

from streamdet.cli.main import execute
from streamdet.kfda.noise import gaussian
from streamdet.sources.simulator import qpsk_template

TEMPLATE = qpsk_template()


@pytest.fixture
def bench(tmp_path, capsys):
    np.save(tmp_path / "template.npy", TEMPLATE)

    def bench(*arguments):
        flags = ["--template", tmp_path / "template.npy", "--seconds", 0.05, *arguments]
        code = execute(["bench", *map(str, flags)])
        printed = capsys.readouterr()
        return code, printed.out and json.loads(printed.out), printed.err

    return bench


def test_headroom_is_the_sustained_rate_over_the_streams_and_a_shortfall_is_told(bench):
    code, result, notices = bench("--rate", "500G", "--pfa", "1e-12")
    assert code == 0
    assert result["headroom"] == pytest.approx(result["sustained_hz"] / 5e11)
    assert "needs a headroom" in notices


def test_a_capture_is_repeated_and_searched(bench, tmp_path):
    samples = gaussian(np.random.default_rng(0), (16_384,), True)
    samples[5000 : 5000 + len(TEMPLATE)] += 2 * TEMPLATE
    samples.tofile(tmp_path / "short.cf32")
    _, result, _ = bench(tmp_path / "short.cf32")
    assert result["headroom"] is None
    assert result["detections"] == result["samples"] / 16_384 > 0


def test_an_empty_capture_is_refused(bench, tmp_path):
    (tmp_path / "empty.cf32").touch()
    code, _, notices = bench(tmp_path / "empty.cf32")
    assert code == 1
    assert "empty" in notices

"""A detection has `utc` only if the source's time is a date."""

import pytest
from support.chain import LOOK, command, frame, publishing, records

from streamdet.sources.simulator import simulate
from streamdet.stream import Tag
from streamdet.wire.pmt import UInt64


@pytest.mark.parametrize(("seconds", "day"), [(86_400 * 40, ""), (1_600_000_000, "2020-09-13")])
def test_a_devices_own_count_is_no_date(tmp_path, capsys, seconds, day):
    samples, _ = simulate(samples=20_000, snr_db=3)
    message = frame(0, samples, [Tag(0, "rx_time", (UInt64(seconds), 0.5))])
    flags = ("--format", "cf32", "--rate", "1M", "--duration", len(samples))
    with publishing([message]) as endpoint:
        assert command("detect", endpoint, *LOOK, *flags) == 0
    (hit,) = records(capsys.readouterr().out)
    assert hit.get("utc", "")[:10] == day
    with publishing([message]) as endpoint:
        assert command("play", endpoint, *flags, "--to", tmp_path / "x.sigmf-meta") == 0
    assert ("core:datetime" in (tmp_path / "x.sigmf-meta").read_text()) == bool(day)

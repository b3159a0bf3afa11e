"""Files split among Dask workers."""

import numpy as np
import psutil
import pytest
from support.captures import sigmf_pair
from support.chain import LOOK, command, detections_in, read_until, records, started, write_capture

from streamdet.flow.cluster import scan, split, stitch
from streamdet.flow.detecting import Search
from streamdet.flow.models import load_models
from streamdet.stream import StreamInfo


@pytest.mark.parametrize("size", [9973, 50_000])
def test_shares_give_the_events_of_one_pass(tmp_path, size):
    samples = write_capture(tmp_path / "plain.cf32", 600_000, period=3000, noise="class-a")
    captures = [
        {"sample_start": 0, "global_index": 0, "frequency": 1e8},
        {"sample_start": 200_000, "global_index": 600_000, "frequency": 1e8},
        {"sample_start": 300_000, "global_index": 700_000, "frequency": 2e8},
        {"sample_start": 400_000, "global_index": 1_100_000, "frequency": 2e8},
    ]
    sigmf_pair(tmp_path / "a", samples.tobytes(), captures, datatype="cf32_le")
    spec, whole = str(tmp_path / "a.sigmf-meta"), range(1_300_000)
    search = Search(load_models([], [LOOK[1]]), {})
    detector = search.detector(StreamInfo())
    [one] = (scan(search, spec, {}, share) for share in split(whole, len(whole), 0, 0))
    shares = split(whole, size, detector.memory, detector.delay)
    findings = [scan(search, spec, {}, share) for share in shares]
    assert list(stitch((e for finding in findings for e in finding.events), 1e8)) == one.events
    assert sum(finding.samples for finding in findings) == one.samples == 600_000
    assert len(one.events) > 190


@pytest.mark.parametrize("channels", [1, 2])
def test_non_finite_samples_in_an_overlap_are_counted_once(tmp_path, channels):
    samples = write_capture(tmp_path / "a.cf32", 100_000, channels=channels)
    samples[[7, 49_990, 50_000, 50_020]] = np.nan
    samples.tofile(tmp_path / "a.cf32")
    job = (Search(load_models([], [LOOK[1]]), {}), str(tmp_path / "a.cf32"), {"channels": channels})
    whole, halves = (
        [scan(*job, share).nonfinite for share in split(range(100_000), size, 20_000, 5000)]
        for size in (100_000, 50_000)
    )
    assert whole == [sum(halves)] and min(halves) >= 2


def test_a_killed_worker_loses_and_doubles_nothing(tmp_path):
    write_capture(tmp_path / "a.cf32", 3_000_000)
    expected = detections_in(tmp_path / "a.cf32")
    with started("detect", tmp_path / "a.cf32", *LOOK, "--cluster", 2, "--share", "20k") as detect:
        first = read_until(detect.stdout, "detection")
        family = [psutil.Process(detect.pid), *psutil.Process(detect.pid).children()]
        family[0].suspend()  # so that the work cannot end before the kill
        workers = [child for child in family if "spawn_main" in " ".join(child.cmdline())]
        listening = [
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        ]
        workers[0].kill()
        family[0].resume()
        assert records(first + detect.stdout.read()) == expected
        assert detect.wait(120) == 0
    assert (len(workers), set(listening)) == (2, {"127.0.0.1"})


def test_a_bad_scheduler_address_is_one_line(capsys):
    assert command("detect", "a.cf32", *LOOK, "--cluster", "nonsense://x") == 1
    assert "no Dask scheduler" in capsys.readouterr().err

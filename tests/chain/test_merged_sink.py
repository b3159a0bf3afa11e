"""One sink for several detectors."""

from support.chain import (
    LOOK,
    command,
    detections_in,
    finish,
    free_endpoint,
    records,
    started,
    write_capture,
)


def test_every_record_arrives_with_its_endpoint(tmp_path):
    paths = {free_endpoint(): tmp_path / f"{name}.cf32" for name in "ab"}
    for period, path in zip((20_000, 300), paths.values(), strict=True):
        write_capture(path, period=period)
    with started("sink", *paths, "--to", tmp_path / "all.jsonl") as sink:
        for endpoint, path in paths.items():
            assert command("detect", path, *LOOK, "--to", endpoint) == 0
        assert finish(sink)[0] == 0
    received = records((tmp_path / "all.jsonl").read_text())
    for endpoint, path in paths.items():
        expected = [record | {"file": endpoint} for record in detections_in(path)]
        assert (
            expected and [record for record in received if record["file"] == endpoint] == expected
        )


def test_an_endpoint_given_twice_is_refused(capsys):
    assert command("sink", *[free_endpoint()] * 2) != 0
    assert "each endpoint once" in capsys.readouterr().err

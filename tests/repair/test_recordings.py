"""Real recordings and real decoders behind `streamdet clean`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support.captures import read
from support.chain import command, records
from support.peers import peer_program
from support.shared import CHECKOUT, shared_path

# How to read each recording that holds impulses or pulses, and how to search it.
CASES = {
    "adsb-preamble": ("--format cu8 --rate 2M", "--envelope --pfa 1e-4 --min-match 0.8"),
    "dcf77-pn": ("", ""),
    "ecg-beat": ("--rate 360", ""),
    "eloran-master": ("", "--min-match 0.8"),
    "lora-fm-audio": ("", ""),
    "pocsag-audio": ("", ""),
    "rs41-audio": ("", ""),
    "skylink-ook": ("--format cu8 --rate 250k", "--clock-error 5%"),
    "wmbus-off-centre": ("--rate 2.4M", "--offset 325k --max-offset 60k --bandwidth 400k"),
}


@pytest.mark.parametrize("name", CASES)
def test_detect_finds_as_much_after_clean(name, tmp_path):
    folder = shared_path(f"captures/{name}")
    case = json.loads((folder / "case.json").read_text())
    reading, search = (words.split() for words in CASES[name])
    cleaned = tmp_path / "cleaned.sigmf-meta"
    assert command("clean", folder / case["file"], *reading, "--to", cleaned) == 0

    def found(*source):
        log = tmp_path / "hits.jsonl"
        looking = "--template", folder / "template.npy", "--threads", 1, *search
        assert command("detect", *source, *looking, "--to", log, "--overwrite") == 0
        hits = np.array([record["sample"] for record in records(log.read_text())])
        return sum(np.any(abs(hits - at) <= case["tolerance_samples"]) for at in case["truth"])

    assert found(cleaned) >= found(folder / case["file"], *reading) > 0
    assert len(read(cleaned)) > max(case["truth"])


def test_decoders_get_their_packets_back():
    for program in ("rtl_433", "multimon-ng", "atest"):
        peer_program(program)
    tool = [sys.executable, CHECKOUT / "tools" / "decoder_figures.py", "--quick"]
    rows = records(subprocess.check_output(tool, text=True))
    assert len(rows) == 4
    for row in rows:
        assert row["no impulses, clean"] >= row["no impulses"] >= 40, row
        assert row["clean"] >= max(0.8 * row["no impulses"], row["untreated"] + 3), row

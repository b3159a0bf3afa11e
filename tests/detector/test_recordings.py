"""Real recordings through the command line, with no more options than each calls for."""

import json

import numpy as np
import pytest
from support.chain import command, finish, free_endpoint, records, started
from support.shared import shared_path

# The options, the fewest bursts found and the most other detections.
CASES = {
    "wifi-lltf": ("", 69, 8),
    "dcf77-pn": ("", 29, 0),
    "eloran-master": ("--min-match 0.8", 76, 0),
    "fsk-sync-ci8": ("--max-offset 10000", 18, 2),
    "satellite-sync-real": ("--polarity positive", 23, 3),
    "ert-meter-ook": ("--envelope", 11, 2),
}

# These have their options and their counts in case.json.
DESCRIBED = [
    "ecg-beat",
    "freedv-pilot",
    "lora-fm-audio",
    "pocsag-audio",
    "rs41-audio",
    "wmbus-off-centre",
]


class Recording:
    def __init__(self, name, scratch):
        self.folder = shared_path(f"captures/{name}")
        self.case = json.loads((self.folder / "case.json").read_text())
        self.model = scratch / "model.npz"
        assert command("design", self.folder / "template.npy", "-o", self.model) == 0

    def source(self):
        case = self.case
        if "plain_copy" not in case and case["format"] == "wav":
            return (self.folder / case["file"],)
        file = case.get("plain_copy", case["file"])
        layout = "ci16_le" if "plain_copy" in case else case["format"]
        return self.folder / file, "--format", layout, "--rate", case["sample_rate"]

    def detect(self, options, source=None):
        log = self.model.with_name("events.jsonl")
        flags = ("--model", self.model, "--to", log, *options.split())
        assert command("detect", *(source or self.source()), *flags) == 0
        return records(log.read_text())

    def near(self, events, key):
        distances = np.subtract.outer([e["sample"] for e in events], self.case.get(key, []))
        return abs(distances) <= self.case["tolerance_samples"]

    def tally(self, events):
        found = self.near(events, "truth").any(axis=0).sum()
        return found, len(events) - found - self.near(events, "ignore").any(axis=0).sum()


@pytest.mark.parametrize("name", CASES)
def test_each_recording_gives_its_bursts(name, tmp_path):
    options, fewest, most_extra = CASES[name]
    recording = Recording(name, tmp_path)
    found, extra = recording.tally(recording.detect(options))
    assert found >= fewest
    assert extra <= most_extra


@pytest.mark.parametrize("name", DESCRIBED)
def test_each_recording_meets_the_terms_in_its_description(name, tmp_path):
    recording = Recording(name, tmp_path)
    terms = recording.case["must"]
    events = recording.detect(terms["options"], [recording.folder / recording.case["file"]])
    found, extra = recording.tally(events)
    assert found >= terms["least"]
    assert extra <= terms["most_extra"]


@pytest.mark.parametrize("name", ["dcf77-pn", "eloran-master"])
def test_a_kiwisdr_file_needs_no_description(name, tmp_path):
    options, fewest, _ = CASES[name]
    recording = Recording(name, tmp_path)
    events = recording.detect(options, [recording.folder / recording.case["file"]])
    assert recording.tally(events) == (fewest, 0)


def test_match_on_fm_audio_is_the_plain_normalised_correlation(tmp_path):
    recording = Recording("pocsag-audio", tmp_path)
    best = max(recording.detect(""), key=lambda event: event["score"])
    assert best["match"] == pytest.approx(0.97, abs=0.02)


def test_adsb_preambles_rank_above_their_payloads(tmp_path):
    recording = Recording("adsb-preamble", tmp_path)
    events = recording.detect("--envelope --pfa 1e-2")
    best = sorted(events, key=lambda event: -event["score"])[:324]
    assert recording.tally(best)[0] >= 245


def test_a_replay_into_a_model_gives_the_files_events_and_ends(tmp_path):
    recording, endpoint = Recording("wifi-lltf", tmp_path), free_endpoint()
    with (
        started("play", *recording.source(), "--to", endpoint) as play,
        started("detect", endpoint, "--model", recording.model) as detect,
    ):
        assert finish(detect)[:2] == (0, recording.detect(""))
        assert finish(play)[0] == 0

import json
from pathlib import Path

import pytest
from support.peers import run_peer
from support.shared import CHECKOUT


@pytest.mark.parametrize(
    "scenario",
    [
        "tags_and_outputs_are_those_of_corr_est_cc",
        "several_templates_are_told_apart",
        "time_est_has_the_sign_of_corr_est_ccs",
        "every_sample_and_tag_comes_out_to_the_last_packet",
        "streams_shorter_than_the_template_end",
        "real_streams_and_arrays_are_tagged",
        "no_burst_is_found_across_a_retune",
        "an_overflow_is_a_gap_and_no_burst_is_found_across_it",
        "a_correction_of_a_radios_drift_is_no_gap",
        "the_options_follow_a_change_of_rate",
        "blue_denoises_the_vectors_before_an_early_overflow",
        "a_live_stream_gives_messages_and_survives_a_lock",
        "a_downstream_head_ends_the_flowgraph",
        "blue_gives_the_librarys_output_and_keeps_tags",
        "blue_ends_a_stream_too_short_to_fit",
        "the_carrier_is_tagged_and_bursts_leave_as_pdus",
        "a_leftover_threshold_is_explained",
        "the_cleaner_gives_the_librarys_output_and_keeps_tags",
    ],
)
def test_in_gnu_radio(scenario):
    run_peer(Path(__file__).with_name("scenarios.py"), scenario)


def test_a_receiver_recovers_its_packets_with_our_tags():
    printed = run_peer(CHECKOUT / "tools" / "packet_recovery.py", "--packets", 40, "--json")
    recovered = {row["noise"]: row for row in map(json.loads, printed.splitlines())}
    assert recovered["gaussian"]["corr_est_cc"] >= 38
    assert recovered["gaussian"]["streamdet"] >= 38
    assert recovered["class-a"]["streamdet"] >= max(34, recovered["class-a"]["corr_est_cc"])

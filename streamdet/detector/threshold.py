"""From the false-alarm rate that a user asks for to what each test must reach."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdet.detector.options import Options
from streamdet.detector.state import Plan
from streamdet.detector.tails import evidence_for
from streamdet.stream import Array, InputError
from streamdet.units import parse_number

short_log = logging.getLogger("streamdet.short")  # for warnings of short templates alone

_WITHOUT_A_RATE = 1e-10
_RAREST, _COMMONEST = 1e-100, 0.1
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"hr": 3600, "day": 86_400, "week": 604_800, "year": 31_557_600}
_GOOD_MATCH = 0.99


def false_alarm_probability(options: Options) -> float:
    """The chance of a false alarm at each sample position."""
    asked = options.false_alarms
    if options.pfa is not None and asked is not None:
        raise InputError("--pfa and --false-alarms both set the threshold: give one of them")
    if options.pfa is not None:
        pfa = options.pfa
    elif options.rate_hz:
        pfa = _per_second(1 if asked is None else asked) / options.rate_hz
    elif asked is not None:
        raise InputError("--false-alarms needs the sample rate: give --rate, or use --pfa")
    else:
        pfa = _WITHOUT_A_RATE
    if not _RAREST <= pfa <= _COMMONEST:
        raise InputError(
            f"a false-alarm chance of {pfa:g} per sample is out of range: ask for "
            f"{_RAREST:g} to {_COMMONEST:g}"
        )
    return pfa


def _per_second(asked: float | str) -> float:
    count, _, unit = str(asked).lower().partition("/")
    try:
        return parse_number(count) / _SECONDS[unit.strip() or "hour"]
    except (KeyError, InputError):
        raise InputError(
            f"cannot read the false-alarm rate {asked!r}: write a count per second, minute, hour, "
            "day, week or year, such as 1/hour"
        ) from None


def duration(template: Array) -> float:
    """The root-mean-square spread of a template's energy in time, in samples."""
    weights = np.abs(template) ** 2
    time = np.arange(len(template))
    centred = time - np.average(time, weights=weights)
    return math.sqrt(np.average(centred**2, weights=weights))


def trials(template: Array, omegas: Array, pfa: float) -> float:
    """How many independent tests one position amounts to, for a template at these frequencies.

    Neighbouring positions and frequencies cross a high threshold together, and make one event.
    Of the crossings of a smooth Gaussian field, the share erf(√evidence · roughness / 2) are peaks.
    """
    height = math.sqrt(-math.log(pfa))
    neighbour = abs(np.vdot(template[1:], template[:-1])) / np.vdot(template, template).real
    in_time = math.erf(height * math.sqrt(2 * (1 - neighbour)) / 2)
    spacing = np.ptp(omegas) / max(len(omegas) - 1, 1)
    return in_time * (1 + (len(omegas) - 1) * math.erf(height * duration(template) * spacing / 2))


def screen_levels(pfa_per_trial: float, is_complex: bool, channels: int, freedom: float) -> Array:
    """For each count of live channels, the summed |correlation|² / variance worth verifying.

    It lies part of the way from the mean of noise to the threshold: the further, the more
    independent samples the templates have, since the screen then agrees better with the tests.
    """
    way = max(0.55, 0.85 - 3.5 / math.sqrt(freedom))
    shape = 1.0 if is_complex else 0.5
    live = np.arange(channels + 1)
    needed = [
        evidence_for(math.log(pfa_per_trial), shape * max(n, 1)) / shape for n in live.tolist()
    ]
    return live + way * np.maximum(needed - live, 0.1)


def warn_if_short(rows: Array, names: Sequence[str], plan: Plan) -> None:
    """Say which templates cannot pass the local test even with a good match, and what would."""
    shape = (1.0 if plan.is_complex else 0.5) * (1 if plan.envelope else plan.channels)
    per_freedom = shape * (_GOOD_MATCH**2 - math.log(1 - _GOOD_MATCH**2)) / 2
    for number, name in enumerate(names):
        row: Any = rows[rows["template"] == number][0]
        reached: float = per_freedom * row["residual_freedom"]
        needed: float = plan.threshold * math.log(10) + row["log_trials"]
        if reached < needed:
            short_log.warning(
                "the template %r is too short for this false-alarm rate: with about %.0f "
                "independent samples, only undistorted bursts in steady noise can reach it. Use a "
                "template %.1f times as long, or --pfa %.0e",
                name,
                row["freedom"],
                math.ceil(10 * needed / reached) / 10,
                min(10 ** math.ceil((row["log_trials"] - reached) / math.log(10)), _COMMONEST),
            )

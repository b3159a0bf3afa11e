"""From the false-alarm rate that a user asks for to what each test must reach."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from streamdet.detector.options import Options
from streamdet.detector.plan.waveform import Waveform
from streamdet.stream import InputError
from streamdet.units import parse_number

short_log = logging.getLogger("streamdet.short")  # for warnings of short templates alone

_WITHOUT_A_RATE = 1e-10
RAREST, COMMONEST = 1e-100, 0.1
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"hr": 3600, "day": 86_400, "week": 604_800, "year": 31_557_600}
_GOOD_MATCH = 0.95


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
    if not RAREST <= pfa <= COMMONEST:
        raise InputError(
            f"a false-alarm chance of {pfa:g} per sample is out of range: ask for "
            f"{RAREST:g} to {COMMONEST:g}"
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


def trials(waveform: Waveform, reach: float, pfa: float, is_working: bool = False) -> float:
    """How many independent tests one position amounts to, over ± ``reach`` radians per sample.

    Neighbouring positions and frequencies cross a high threshold together, and make one event.
    Of the crossings of a smooth Gaussian field, the share erf(√evidence · roughness / 2) are peaks.
    """
    alpha, height = waveform.alpha, math.sqrt(-math.log(pfa))
    neighbour = abs(np.vdot(alpha[1:], alpha[:-1])) / len(alpha)
    roughness = height * math.sqrt(2 * max(1 - neighbour, 1e-30))
    # At a working rate, a peak between two samples counts too.
    in_time = roughness / math.sqrt(math.pi) if is_working else math.erf(roughness / 2)
    return in_time * (1 + 2 * reach * height * waveform.duration / math.sqrt(math.pi))


@contextmanager
def short_warnings_withheld() -> Iterator[list[logging.LogRecord]]:
    """Collects them in place of showing them, around searches that the user did not ask for."""
    withheld: list[logging.LogRecord] = []

    def withhold(record: logging.LogRecord) -> bool:
        withheld.append(record)
        return False

    short_log.addFilter(withhold)
    try:
        yield withheld
    finally:
        short_log.removeFilter(withhold)


def warn_if_short(waveform: Waveform, shape: float, threshold: float, log_trials: float) -> None:
    """Say if a good match cannot pass the test against clutter, and what would."""
    reached = -shape * max(waveform.dof - 2, 1) * math.log(1 - _GOOD_MATCH**2)
    if reached < threshold:
        short_log.warning(
            "the template %r is too short for this false-alarm rate: with about %.0f independent "
            "samples, only bursts that stand alone in steady noise can reach it. Use a template "
            "%.1f times as long, or --pfa %.0e",
            waveform.name,
            waveform.dof,
            math.ceil(10 * threshold / reached) / 10,
            min(10 ** math.ceil((log_trials - reached) / math.log(10)), COMMONEST),
        )

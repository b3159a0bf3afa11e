"""Turns hits into detections, in the user's units."""

import math

from streamdet.detector.hits import CLOCK, GAINS, OMEGA
from streamdet.detector.plan.plan import Plan
from streamdet.stream import Array, Detection

_LN_10 = math.log(10)


def describe(plan: Plan, rate_hz: float | None, hits: Array, first_sample: int) -> list[Detection]:
    """A detection for each row of hits. None is placed before ``first_sample``."""
    if not len(hits):
        return []
    found, channels = [], (hits.shape[1] - GAINS) // 2
    # Lists by column, as a list for each hit would keep the garbage collector busy.
    columns = hits.T.tolist()
    sizes = map(math.hypot, *columns[GAINS:])
    phases = map(math.atan2, columns[GAINS + 1], columns[GAINS])
    rows = zip(*columns[: OMEGA + 1], sizes, phases, strict=True)
    for row, (position, fraction, number, evidence, match, snr, omega, size, phase) in enumerate(
        rows
    ):
        receiver, search = divmod(int(number), len(plan.searches))
        waveform = plan.waveforms[plan.searches[search].waveform]
        sample = int(position) if position > first_sample else first_sample
        gains = (
            (hits[row, GAINS:].reshape(-1, 2) / waveform.scale).tolist() if channels > 1 else None
        )
        length, clock_error = len(waveform.template), waveform.clock_error
        if clock_error is not None:
            length = round(length * (1 + clock_error) / (1 + clock_error + columns[CLOCK][row]))
            clock_error += columns[CLOCK][row]
        found.append(
            Detection(
                sample=sample,
                template=waveform.name,
                score=(evidence - plan.log_trials) / _LN_10,
                match=match,
                snr_db=10 * math.log10(snr + 1e-10),
                phase_rad=phase,
                offset_hz=((omega / math.tau + 0.5) % 1 - 0.5) * rate_hz if rate_hz else None,
                fraction=fraction,
                amplitude=size / (waveform.scale * channels**0.5),
                length=length,
                time_s=(sample + fraction) / rate_hz if rate_hz else None,
                gains=tuple(map(tuple, gains)) if gains else None,
                channel=receiver if plan.receivers > 1 else None,
                clock_error=clock_error,
            )
        )
    return found

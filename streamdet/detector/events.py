"""Turns hits into detections, in the user's units."""

import math

import numpy as np

from streamdet.detector.hits import GAINS
from streamdet.detector.plan.plan import Plan
from streamdet.stream import Array, Detection


def describe(plan: Plan, rate_hz: float | None, hits: Array, first_sample: int) -> list[Detection]:
    """A detection for each row of hits. None is placed before ``first_sample``."""
    found, is_array = [], hits.shape[1] > GAINS + 2
    for row in hits.tolist():
        position, fraction, search, evidence, match, snr, omega = row[:7]
        receiver, search = divmod(int(search), len(plan.searches))
        waveform, sample = (
            plan.waveforms[plan.searches[search].waveform],
            max(int(position), first_sample),
        )
        gains = (np.reshape(row[GAINS:], (-1, 2)) / waveform.scale).tolist() if is_array else None
        found.append(
            Detection(
                sample=sample,
                template=waveform.name,
                score=(evidence - plan.log_trials) / math.log(10),
                match=match,
                snr_db=10 * math.log10(snr + 1e-10),
                phase_rad=math.atan2(row[GAINS + 1], row[GAINS]),
                offset_hz=((omega / math.tau + 0.5) % 1 - 0.5) * rate_hz if rate_hz else None,
                fraction=fraction,
                amplitude=math.hypot(*row[GAINS:])
                / (waveform.scale * math.sqrt((len(row) - GAINS) / 2)),
                length=len(waveform.template),
                time_s=(sample + fraction) / rate_hz if rate_hz else None,
                gains=tuple(map(tuple, gains)) if gains else None,
                channel=receiver if plan.receivers > 1 else None,
                clock_error=waveform.clock_error,
            )
        )
    return found

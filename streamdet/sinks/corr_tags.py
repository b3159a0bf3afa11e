"""A detection as the five stream tags of GNU Radio's ``corr_est_cc``."""

import math

from streamdet.stream import Detection, Tag

SOURCE_ID = "streamdet"


def corr_tags(
    detection: Detection,
    *,
    mark_delay: int = 0,
    delay: int = 0,
    template_energy: float = 1.0,
    rate_hz: float | None = None,
) -> list[Tag]:
    """The tags for a stream that lags the detector's input by ``delay`` samples.

    As in ``corr_est_cc``, ``corr_start`` stands one sample before the waveform and the other four
    ``mark_delay`` samples after that, at most a template length less one. ``template_energy`` is
    Σ|template|², which gives the correlation its scale; with 1, ``corr_est`` is the squared gain.
    With ``rate_hz``, ``phase_est`` follows the carrier offset to the sample that it marks.
    """
    peak = detection.sample + delay - 1
    mark = max(peak + min(mark_delay, detection.length - 1), 0)
    power = float(detection.amplitude * template_energy) ** 2
    cycles = (mark - peak - 1) * (detection.offset_hz or 0) / (rate_hz or math.inf)
    estimates = {
        "phase_est": math.remainder(detection.phase_rad + math.tau * cycles, math.tau),
        "time_est": detection.fraction,
        "corr_est": power,
        # The gain that restores the template's level. corr_est_cc takes it from the largest
        # sample nearby, which one impulse ruins.
        "amp_est": 1 / detection.amplitude if detection.amplitude else 1.0,
    }
    return [
        Tag(max(peak, 0), "corr_start", power, SOURCE_ID),
        *(Tag(mark, key, float(value), SOURCE_ID) for key, value in estimates.items()),
    ]

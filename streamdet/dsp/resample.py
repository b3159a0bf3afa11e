"""Low-pass filters, and resampling of a whole short waveform such as a template."""

import numpy as np

from streamdet.stream import Array

_KAISER_BETA = 7.0  # about 72 dB of stop-band rejection
_ZERO_CROSSINGS = 16


def _windowed_sinc(time: Array, cutoff: float, reach: float) -> Array:
    inside = np.clip(1 - (time / reach) ** 2, 0, None)
    window = (np.i0(_KAISER_BETA * np.sqrt(inside)) / np.i0(_KAISER_BETA)) * (inside > 0)
    return 2 * cutoff * np.sinc(2 * cutoff * time) * window


def low_pass(passes: float, stops: float) -> Array:
    """An odd number of symmetric taps. The band edges are in cycles per sample."""
    reach = int(np.ceil(2.25 / (stops - passes)))
    return _windowed_sinc(np.arange(-reach, reach + 1), (passes + stops) / 2, reach + 1)


def resample(samples: Array, ratio: float) -> Array:
    """The waveform at ``ratio`` times its sample rate. The first samples of the two coincide."""
    cutoff = min(ratio, 1) / 2
    reach = int(np.ceil(_ZERO_CROSSINGS / (2 * cutoff)))
    # Holding the end values avoids the ringing of a waveform cut from a longer one.
    padded = np.pad(samples, reach + 1, mode="edge")
    times = np.arange(max(1, round(len(samples) * ratio))) / ratio
    fine = np.linspace(-reach - 1, reach + 1, 8193)
    kernel = _windowed_sinc(fine, cutoff, reach)
    whole = times.astype(int)
    out = np.zeros(len(times), np.result_type(samples, float))
    for tap in range(-reach, reach + 1):
        out += padded[whole + tap + reach + 1] * np.interp(whole + tap - times, fine, kernel)
    return out


def decimate(samples: Array, taps: Array, step: int) -> Array:
    """Every ``step``-th output of a correlation with centred taps, over a waveform amid zeros."""
    count, half = len(samples) // step, len(taps) // 2
    side = -(-half // step)
    phases = np.pad(taps, (side * step - half, (side + 1) * step - half - 1)).reshape(-1, step)
    rows, out = samples[: count * step].reshape(count, step), np.zeros(count + 2 * side, complex)
    for k, phase in enumerate(phases):
        out[2 * side - k :][:count] += rows @ phase
    out = out[side : side + count]
    return out if np.iscomplexobj(samples) or np.iscomplexobj(taps) else out.real.copy()

"""The carrier offset between a stretch of samples and a template, over the whole band."""

import numpy as np

from streamdet.stream import Array


def carrier_offset(samples: Array, template: Array) -> tuple[float, float]:
    """The offset in cycles per sample, and the normalised correlation there."""
    size = 4 << (len(template) - 1).bit_length()
    spectrum = abs(np.fft.fft(samples * template.conj(), size))
    peak = int(spectrum.argmax())
    before, top, after = spectrum[[peak - 1, peak, (peak + 1) % size]]
    if top == 0:
        return 0.0, 0.0
    vertex = 0.5 * (after - before) / max(2 * top - before - after, 1e-9 * top)
    offset = ((peak + vertex) / size + 0.5) % 1 - 0.5
    return float(offset), float(top / np.linalg.norm(samples) / np.linalg.norm(template))

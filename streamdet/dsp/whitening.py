"""Prediction-error filters: fitting one to a spectrum, and applying taps by FFT."""

from numpy import uint64

from streamdet.compiled.jit import step
from streamdet.dsp import fft
from streamdet.dsp.planes import clear
from streamdet.stream import Array

DEEPEST_CUT = 1e6  # beyond this range of a spectrum, float32 lags begin to lose its floor


@step
def levinson(lags: Array, taps: Array) -> None:
    """Fill ``taps`` with the prediction-error filter of the autocorrelation in these planes."""
    taps[0] = 1.0
    error = 1.0 * lags[0, 0]
    for order in range(1, len(taps)):
        mismatch = 0j
        for k in range(order):
            mismatch += taps[k] * complex(lags[0, uint64(order - k)], lags[1, uint64(order - k)])
        reflection = -mismatch * (1 / error)
        shrink = 1 - reflection.real**2 - reflection.imag**2
        if not shrink > 0:  # rounding has used up the spectrum's range
            reflection, shrink = 0j, 1.0
        error *= shrink
        taps[order] = 0.0
        for k in range(order // 2 + 1):
            a, b = taps[k], taps[uint64(order - k)]
            taps[k] = a + reflection * b.conjugate()
            taps[uint64(order - k)] = b + reflection * a.conjugate()


@step
def respond(taps: Array, turn: complex, size: int, table: Array, out: Array) -> None:
    """Put in ``out`` the response with which ``convolve`` applies the taps ``taps[k] · turn^k``."""
    clear(out, 0, size)
    factor = 1 / size + 0j
    for k in range(len(taps)):
        tap = taps[k] * factor
        out[0, -k & (size - 1)], out[1, -k & (size - 1)] = tap.real, -tap.imag
        factor *= turn
    fft.forward(out, size, table)


@step
def convolve(x: Array, response: Array, size: int, table: Array) -> None:
    """Filter in place, circularly: the first outputs also see the end of ``x``."""
    fft.forward(x, size, table)
    fft.correlate(x, response, x, size, table)

"""The chirps' searches in the form that their screen reads.

The screen looks at a block through the *sweep*, a filter that compresses a chirp into a pulse.
There a shift in frequency no longer moves the peak, so a whole ridge lies at one position, and one
transform of the window times the swept template tries the whole template all along it.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.compiled.vector import LANES, zeros
from streamdet.detector import tuning
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.ridge import Ridge, sweep
from streamdet.detector.plan.search import Search
from streamdet.dsp import fft
from streamdet.stream import Array

# Distances are in *outputs*, of which a block has ``points``.
CHIRP = np.dtype(
    [
        ("points", np.int64),  # 0 for a search that is no chirp's
        ("centre", np.int64),  # the bin that is moved to 0 Hz
        ("response", np.int64),  # its sweep's. One for each hypothesis follows
        ("hypotheses", np.int64),
        ("length", np.int64),  # of the template, in samples
        ("drift", np.int64),  # the most by which a burst lies from its peak
        ("radius", np.int64),  # a peak that is followed tops all within this distance
        ("cell", np.int64),  # and is not far under any within this one
        ("repeats", np.int64),
        ("period", np.float64),
        ("step", np.float64),  # cycles that the template's phase gains in a period
        ("side_step", np.float64),  # and between those that are followed from one peak
        ("rows", np.int64),  # periods that the swept template covers
        ("width", np.int64),  # of each in its table
        ("bins", np.int64),  # of the transform along a ridge
        ("most", np.float64),  # the largest shift that a burst in the span can seem to have
        ("slope", np.float64),  # samples of delay for each bin of shift
        ("share", np.float64),  # of the template's energy that is in the probe
        ("ripple", np.float64),
    ],
    align=True,
)


class Tables(NamedTuple):
    """No thread changes any of it."""

    searches: Array  # of CHIRP
    responses: Array  # planes, in the order of a transform
    templates: Array  # [search, 2] planes: the swept template, and the same half an output later
    turns: Array  # [search]: the steps in phase between repeats that are tried
    in_span: Array  # [search]: 1 for each bin of the transform along a ridge that is, else 0
    orders: Array  # [points + k]: the bin, with its sign, at place k in a transform of so many
    places: Array  # [bin]: where a block's transform puts it


def make_tables(plan: Plan) -> Tables:
    """Empty if no search has a ridge."""
    size, records = plan.grid.size, np.zeros(len(plan.searches), CHIRP)
    ridges = {index: s.ridge for index, s in enumerate(plan.searches) if s.ridge}
    count = 0
    for index, ridge in ridges.items():
        _describe(plan, plan.searches[index], ridge, count, records[index])
        count += 1 + len(ridge.bank)
    responses = zeros(count, 2, records["points"].max())
    rows = [_fill(plan, plan.searches[i], ridges[i], records[i], responses) for i in ridges]
    templates = zeros(len(records), 2, 2, (records["rows"] * records["width"]).max())
    turns = np.zeros((len(records), tuning.REPEAT_STEPS * records["repeats"].max()), np.complex64)
    in_span = zeros(len(records), records["bins"].max())
    orders = np.zeros(2 * records["points"].max(), np.int32)
    for (index, ridge), each in zip(ridges.items(), rows, strict=True):
        templates[index, :, :, : each.shape[1]] = np.stack([each.real, each.imag], axis=1)
        steps = tuning.REPEAT_STEPS * ridge.repeats
        turns[index, :steps] = np.exp(math.tau * 1j * np.arange(steps) / steps)
        points, bins = records[["points", "bins"]][index].tolist()
        orders[points : 2 * points], orders[bins : 2 * bins] = map(_signed_bins, (points, bins))
        in_span[index, :bins] = (np.abs(orders[bins : 2 * bins]) - 0.5) * points < ridge.most * bins
    is_picked = any(records[i]["points"] != size or records[i]["centre"] for i in ridges)
    places = fft.bin_places(size) if is_picked else np.zeros(0, np.int32)
    return Tables(records, responses, templates, turns, in_span, orders, places)


def _signed_bins(points: int) -> Array:
    return (fft.bin_numbers(points) + points // 2) % points - points // 2


def _describe(plan: Plan, search: Search, ridge: Ridge, response: int, record: Array) -> None:
    size, waveform = plan.grid.size, plan.waveforms[search.waveform]
    points, carrier = ridge.points(search.points), search.centre * size / math.tau
    # A band that is nearly at 0 Hz and needs a whole transform is used where it lies.
    centre = round(carrier + (ridge.band.start + ridge.band.stop) / 2)
    room = min((points - len(ridge.band)) // 2 - ridge.most, points // 32)
    centre *= points != size or abs(centre) > room
    scale = points / size
    drift = math.ceil(ridge.most * abs(ridge.slope) * scale) + 1
    values = {
        "points": points,
        "centre": centre,
        "response": response,
        "hypotheses": len(ridge.bank),
        "length": len(waveform.template),
        "drift": drift,
        "radius": max(min(2 * drift, search.cell * scale / tuning.PROBE_CELLS), 1),
        "cell": search.cell * scale,
        "repeats": ridge.repeats,
        "period": ridge.period * scale if ridge.repeats > 1 else points,
        "step": ridge.step + (carrier - centre) * ridge.period / size,
        "side_step": tuning.RIDGE_STEP * ridge.period / len(waveform.template),
        "most": ridge.most + size / len(waveform.template),
        "slope": ridge.slope,
        "share": ridge.share,
        "ripple": search.ripple,
    }
    for name, value in values.items():
        record[name] = value


def _fill(plan: Plan, search: Search, ridge: Ridge, record: Array, responses: Array) -> Array:
    """Write a search's responses and the rest of its record. Returns its template's rows."""
    size, points = plan.grid.size, int(record["points"])
    alpha, bins = plan.waveforms[search.waveform].alpha, np.arange(points) - points // 2
    swept = sweep(ridge, size, bins).astype(np.complex64)

    def through_sweep(taps: Array) -> Array:
        """Their bins, on the search's carrier and with unit energy."""
        spectrum = np.fft.fft(taps * np.exp(1j * search.centre * np.arange(len(taps))), size)
        band = spectrum[(record["centre"] + bins) % size].astype(np.complex64)
        # Only a transform longer than the block's has a bin twice.
        band *= (-size // 2 <= bins) & (bins < size // 2)
        return band * swept / (np.linalg.norm(band) * math.sqrt(size))

    def store(number: int, values: Array, delay: float) -> None:
        values = values * np.exp(math.tau * 1j * delay / points * bins) * swept.conj()
        values = values[order]
        responses[record["response"] + number, :, :points] = values.real, values.imag

    order, piece = _signed_bins(points) + points // 2, through_sweep(ridge.piece)
    for number, shift in enumerate(ridge.bank, 1):
        store(number, np.roll(piece, shift), int(record["drift"]))
    pulse = int(np.argmax(np.abs(np.fft.ifft(np.fft.ifftshift(piece)))))
    later = np.exp(np.outer([0, -1j * np.pi / points], bins)).astype(np.complex64)
    template = np.fft.ifft(np.fft.ifftshift(through_sweep(alpha) * later, axes=1))
    behind = ((len(alpha) + ridge.period) / 2 - len(ridge.piece)) * points / size
    first, rows = _in_rows(template, pulse, round(pulse + behind), record)
    store(0, np.ones(1), int(record["drift"]) - first)
    return rows


def _in_rows(template: Array, pulse: int, middle: int, record: Array) -> tuple[int, Array]:
    """Where the first row begins, and a row for each period, centred as the pulse is in one.

    They are stored in the order of their use: the first vector of each row, and then the second.
    """
    points, period = template.shape[1], float(record["period"])
    start = middle - points // 2
    below = np.cumsum(np.abs(np.roll(template[0], -start)) ** 2, dtype=float)
    shares = np.array([1 - tuning.SWEPT_SHARE, 1 + tuning.SWEPT_SHARE]) / 2
    first, last = (start + np.searchsorted(below, shares * below[-1])).tolist()
    if record["repeats"] > 1:
        first = round(pulse - period * (math.ceil((pulse - first) / period - 0.5) + 0.5))
    else:
        period = last + 1 - first
    edges = first + np.floor(period * np.arange(math.ceil((last + 1 - first) / period) + 1) + 0.5)
    width = LANES * math.ceil(period / LANES)
    places = edges[:-1, None].astype(int) + np.arange(width)
    record["rows"], record["width"] = places.shape
    record["bins"] = min(fft.fft_size(tuning.RIDGE_PADDING * period), points)
    is_own = places < np.minimum(edges[1:, None], first + points)
    vectors = (template[:, places % points] * is_own).reshape(2, len(places), -1, LANES)
    return first, vectors.swapaxes(1, 2).reshape(2, -1)

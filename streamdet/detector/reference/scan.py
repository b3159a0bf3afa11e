"""Takes a whole array through every stage, block by block."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from streamdet.detector import hits, tuning
from streamdet.detector.clocks.fit import ClockFit
from streamdet.detector.compete import are_alike, loses, rivalries
from streamdet.detector.crosstalk import Crosstalk
from streamdet.detector.events import describe
from streamdet.detector.options import Options
from streamdet.detector.plan.plan import HISTORY, Plan
from streamdet.detector.plan.search import Search
from streamdet.detector.reference import front
from streamdet.detector.reference.decision import Block, judge
from streamdet.detector.reference.spare import are_faint, kept_share, spare
from streamdet.detector.rule import Measurements, screen_bar
from streamdet.dsp.shaping import STRETCH
from streamdet.stream import Array, Detection


def detect(plan: Plan, options: Options, samples: Array) -> list[Detection]:
    """What ``streamdet.detect`` gives, for any design but the paper's and no long hold-off."""
    rules = rivalries(plan, options.holdoff)
    table = winners(plan, passed(plan, samples), rules, Crosstalk(plan, rules))
    return describe(plan, options.rate_hz, table, 0)


def passed(plan: Plan, samples: Array) -> list[Array]:
    """The candidates that pass the rule."""
    table = [hit for hit, _ in candidates(plan, samples)]
    return [
        h for h in table if h[hits.EVIDENCE] >= plan.threshold and h[hits.MATCH] >= plan.min_match
    ]


def winners(plan: Plan, table: list[Array], rules: Array, crosstalk: Crosstalk) -> Array:
    """The hits that are left after the competition, in order."""
    if table:
        table = list(ClockFit(plan, rules).release([np.array(table)], math.inf)[0][0])
    table = sorted(table, key=lambda hit: hit[hits.SAMPLE])

    def beats(j: int, i: int) -> bool:
        mine, theirs = (rules[int(table[k][hits.SEARCH])] for k in (i, j))
        is_near = -mine["behind"] <= table[j][hits.SAMPLE] - table[i][hits.SAMPLE] <= mine["ahead"]
        is_rival = i != j and is_near and are_alike(table[i], table[j], mine, theirs)
        return is_rival and loses(table[i], table[j], j < i, mine)

    left = [h for i, h in enumerate(table) if not any(beats(j, i) for j in range(len(table)))]
    return crosstalk.standing(np.array(left), np.array(table)) if left else np.zeros((0, 0))


def candidates(plan: Plan, samples: Array) -> Iterator[tuple[Array, Measurements]]:
    """Every candidate of a stream as a hit, whatever its evidence, and what was measured of it."""
    colours: list[deque[float]] = [deque(maxlen=HISTORY) for _ in plan.searches]
    for origin, owned, block in blocks(plan, samples):
        shaped = screened(plan, block)
        for index, search in enumerate(plan.searches):
            heights, omegas, colour = screen(plan, search, block, shaped, colours[index])
            last = block.end - len(plan.waveforms[search.waveform].alpha)
            heights[: owned.start] = heights[min(owned.stop, max(last + 1, 0)) :] = 0
            is_peak = heights == maximum_filter1d(heights, 2 * search.cell + 1, mode="constant")
            for n in np.flatnonzero(is_peak & (heights > 0)):
                hit, measured = judge(plan, search, block, int(n), omegas[n], colour)
                hit[hits.SAMPLE], hit[hits.SEARCH] = hit[hits.SAMPLE] + origin, index
                yield hit, measured
                if hit[hits.EVIDENCE] < plan.threshold or hit[hits.MATCH] < plan.min_match:
                    continue
                # A second burst may overlap this one, on another frequency.
                shifts = abs(omegas - omegas[n]) * plan.grid.size / math.tau
                distances = abs(np.arange(len(heights)) - n)
                # Or the grid of frequencies may have made the true peak look lower.
                is_as_high = (shifts > 0) & (distances > 2 * search.slack)
                is_as_high &= heights > search.kept * heights[n]
                is_apart = (shifts > search.apart + 0.5) | is_as_high
                others = heights * is_apart * (distances <= search.cell)
                if others[m := int(others.argmax())] > tuning.RUNNER_UP * heights[n]:
                    hit, measured = judge(plan, search, block, m, omegas[m], colour)
                    hit[hits.SAMPLE], hit[hits.SEARCH] = hit[hits.SAMPLE] + origin, index
                    yield hit, measured


def blocks(plan: Plan, samples: Array) -> Iterator[tuple[int, range, Block]]:
    """Each block that holds anything: its origin, the positions that it owns, and its samples."""
    size, hop, lead = plan.grid
    stream = np.nan_to_num(samples.reshape(len(samples), -1).T.astype(complex), posinf=0, neginf=0)
    rotates, whitener = plan.channels > 1 and not plan.envelope, np.ones(1)
    medians: list[deque[complex]] = [deque(maxlen=1 if rotates else HISTORY) for _ in stream]
    histories: list[deque[float]] = [deque(maxlen=1 if rotates else HISTORY) for _ in stream]
    means: deque[complex] = deque(maxlen=HISTORY)
    levels: deque[float] = deque(maxlen=HISTORY)
    for number in range(-(-len(samples) // hop)):
        origin = max(min(number * hop - lead, len(samples) - size), 0)
        end = min(len(samples) - origin, size)
        raw = stream[:, origin + np.arange(size) % end]
        raw, vectors = front.rotate(raw) if rotates else (raw, np.eye(1))
        plain, lost_dc = _each(front.remove_dc, raw, medians)
        noises = np.array(
            [
                front.steady_noise(*each, plan.complex_input)
                for each in zip(plain, histories, strict=True)
            ]
        )
        quietest = int(np.where(noises > 0, noises, np.inf).argmin())
        plain_noise = noises[quietest]
        whitener = whitener if number % HISTORY and plain_noise else np.ones(1)
        if plan.whitens and plain_noise:
            whitener = front.choose_whitener(plan, plain, quietest, plain_noise, whitener)
        x = plain.copy()
        if len(whitener) > 1:
            x = front.convolve(x, whitener)
            x[:, : len(whitener) * (number * hop - origin >= len(whitener))] = 0  # the transient
            floors = 1e-7 * np.mean(np.abs(plain) ** 2, axis=1)
            noises = np.maximum([front.noise_power(each) for each in x], floors) * (noises > 0)
        if plan.envelope:
            x = front.envelope(plan, x)[None]
            noises = np.array([front.noise_power(x[0])])
        if not noises.any():
            continue
        x, noises, vectors = x[noises > 0], noises[noises > 0], vectors[:, noises > 0]
        is_iq = plan.complex_input and not plan.envelope
        y, power, offset = _each(partial(front.shape, plan, is_complex=is_iq), x, noises)
        if plan.channels == 1:
            # A mean that only this block has is a weak on-off signal's carrier, and no DC.
            keeps_own = lost_dc.any() or plan.envelope
            means.append(0j if keeps_own else offset[0] / power[0] ** 0.5)
            agreed = complex(_agreed(np.real(means)), _agreed(np.imag(means)))
            offset = offset if keeps_own else agreed * power**0.5
        taps = np.ones(1) if plan.envelope else whitener
        levels.append(plain_noise if len(taps) > 1 else noises.min())
        quiet = front.usual(levels, tuning.LEVEL_RIPPLE) / noises.min()
        block = Block(
            x,
            noises,
            y - offset[:, None],
            power,
            offset,
            quiet,
            taps,
            plain,
            plain_noise,
            vectors,
            end,
        )
        yield origin, range(max(number * hop - origin, 0), (number + 1) * hop - origin), block


def screened(plan: Plan, block: Block) -> tuple[Array, Array, Array]:
    """The spectra to correlate; their power; and the share of that where nothing is raised."""
    y, powers = block.y.copy(), np.mean(np.abs(block.y) ** 2, axis=1) + 1e-9
    is_calm = [
        front.strong_parts(plan, *each) == 0 for each in zip(block.x, block.noise, strict=True)
    ]
    calm = np.mean(np.abs(y) ** 2 * is_calm, axis=1) / powers + 1e-9
    for c, (x, noise) in enumerate(zip(block.x, block.noise, strict=True)):
        if len(plan.offsets) > 1 and not (is_calm[c].all() and are_faint(y[c])):
            arguments = plan, x, noise, plan.complex_input
            y[c] = spare(*arguments) * kept_share(*arguments) / noise**0.5 - block.offset[c]
            powers[c], calm[c] = block.power[c], 1.0
    return np.fft.fft(y), powers, calm


def screen(
    plan: Plan, search: Search, block: Block, shaped: tuple[Array, ...], history: deque[float]
) -> tuple[Array, ...]:
    """Each position's height, 0 unless it passes, and its frequency; each channel's colour."""
    size, alpha = plan.grid.size, plan.waveforms[search.waveform].alpha
    if len(history) == HISTORY:
        history.popleft()
    level = plan.screens[len(block.x)] * search.kept
    sure = tuning.SURE_MATCH * len(alpha) * search.kept
    usual, colour = front.usual(history, search.ripple), np.zeros(len(block.x))
    spectrum, powers_y, calm = shaped
    heights, omegas = np.zeros(size), np.zeros(size)
    for shift in search.shifts:
        omega = search.centre + math.tau * shift / size
        taps = np.convolve(alpha * np.exp(1j * omega * np.arange(len(alpha))), block.whitener)
        outputs = np.fft.ifft(spectrum * np.fft.fft(taps / np.linalg.norm(taps), size).conj())
        powers = np.abs(outputs) ** 2
        is_noise = powers <= tuning.BURST_POWER * powers.mean(axis=1, keepdims=True)
        own = np.average(powers, axis=1, weights=is_noise) / powers_y + 1e-9
        # Raised impulses may lie outside the template's band, and feign a low colour.
        own = np.maximum(own, np.minimum(own / calm, 1))
        colour += own / len(search.shifts)
        bar = np.array([screen_bar(level, min(usual, each), sure) for each in own])
        height = (powers * (outputs.real * plan.polarity >= 0) / (bar * block.power)[:, None]).sum(
            axis=0
        )
        omegas[height > heights], heights = omega, np.maximum(heights, height)
    history.append(colour.min())
    if plan.channels == 1 or plan.envelope:
        # Each new filter may colour the noise anew, by as much as its peak gain.
        gains = np.abs(np.fft.fft(block.whitener, size)) ** 2
        own = min(colour[0], gains.max() / gains.mean()) * (len(block.whitener) > 1)
        colour[0] = max(front.usual(history, search.ripple), own)
    # A window that is quieter than its block is screened against its own power.
    width = max(len(alpha) // STRETCH, 1)
    stretches = (np.abs(block.y) ** 2).reshape(len(block.y), -1, STRETCH).mean(axis=2).sum(axis=0)
    windows = np.convolve(stretches / block.power.sum(), np.ones(width) / width, "valid")
    first = (np.arange(size) + (len(alpha) - width * STRETCH + STRETCH) // 2) // STRETCH
    passes = heights > np.clip(windows.take(first, mode="clip") / tuning.QUIET_WINDOW, 1e-4, 1)
    return heights * passes, omegas, colour


def _each(function: Any, *arguments: Any) -> list[Array]:
    """Call a function on each channel, and stack each of its results."""
    return [np.array(each) for each in zip(*map(function, *arguments), strict=True)]


def _agreed(means: Array) -> float:
    """As much of the last mean as three quarters of them share."""
    shared = np.clip(0, front.quantile(means, 0.25), front.quantile(means, 0.75))
    return float(np.clip(shared, min(means[-1], 0), max(means[-1], 0)))

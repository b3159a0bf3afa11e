"""``streamdet template``."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from cyclopts import Parameter

from streamdet.catalogue.signal import Signal, given_options
from streamdet.cli.options import ChannelFlags, FileFlags, Flags
from streamdet.cli.template_flags import BuildFlags, RefineFlags
from streamdet.keywords import as_flags, flag
from streamdet.kfda.model import MAX_LENGTH, MIN_LENGTH
from streamdet.output import check_destination
from streamdet.sources.waveforms.read import read_template
from streamdet.sources.waveforms.text import TEXT_SUFFIXES
from streamdet.stream import Array, InputError, StreamInfo
from streamdet.templates.build import Recipe, build
from streamdet.templates.stated import STATED, read_stated
from streamdet.templates.write import write_template
from streamdet.units import format_number

if TYPE_CHECKING:
    from streamdet.templates.cut import Capture

log = logging.getLogger("streamdet")


def template(
    capture: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    overwrite: bool = False,
    signal: Annotated[str | None, Parameter(group="Building")] = None,
    refine: Annotated[bool, Parameter(group="Refining a cut", negative="--no-refine")] = True,
    conjugate: bool = False,
    reading: FileFlags = FileFlags(),
    channel: ChannelFlags = ChannelFlags(),
    search: RefineFlags = RefineFlags(),
    recipe: BuildFlags = BuildFlags(),
) -> None:
    """Cut a template from a capture, or build one.

    Parameters
    ----------
    capture
        The file to cut from, at --start or else the start that its packets have in common.
        A text file is taken whole, to convert or to mirror it.
    output
        The template: .csv, .sigmf and .wav keep its sample rate; .npy and .cf32 do not.
    overwrite
        Replace the output if it exists.
    signal
        Build the template of a signal that `streamdet signals` lists, at --rate.
    refine
        Align and average the cut's occurrences in the capture.
    conjugate
        Mirror the spectrum, for a stream whose I and Q are swapped.
    """
    check_destination(output, overwrite=overwrite)
    building = Recipe(**recipe.keywords())
    given = [*_given(reading), *_given(channel), *_given(search), *building.given]
    given += ["no_refine"] * (not refine) + ["signal"] * (signal is not None)
    rate_hz = reading.rate_hz
    needs: dict[str, Any] = {}  # the options that detect needs with this template
    if capture is not None and (building.given or signal is not None):
        raise InputError("give a capture to cut from, or the flags that build a template: not both")
    if signal is not None:
        _refuse_others(given, ["signal", "rate_hz"], "to --signal")
        samples, needs = _from_catalogue(signal, rate_hz, output, overwrite)
    elif capture is None:
        _refuse_others(given, [*building.given, "rate_hz", "duration"], "without a capture")
        samples = build(building, rate_hz, reading.duration)
    elif capture.lower().endswith(TEXT_SUFFIXES) and not reading.format:
        check_destination(output, overwrite=overwrite, inputs=[capture])
        allowed = ["rate_hz", "start"] if reading.start == "0" else ["rate_hz"]
        _refuse_others(given, allowed, "to text, which is taken whole (to cut it, save it as .npy)")
        samples, rate_hz = read_template(capture, rate_hz=rate_hz)
        needs = read_stated(Path(capture))
    else:
        from streamdet.templates.cut import Capture

        if not refine:
            steering = {"max_offset_hz", "min_match"}
            _refuse_others(given, set(given) - steering, "with --no-refine, which searches nothing")
        if search.envelope:
            _refuse_others(given, set(given) - {"max_offset_hz"}, "to an envelope")
        source = Capture(capture, reading.keywords(), **given_options(channel.keywords()))
        check_destination(output, overwrite=overwrite, inputs=source.paths)
        rate_hz = source.info.rate_hz
        samples, needs = _cut(source, search, refine)
    samples = samples.conj() if conjugate else samples
    write_template(output, samples, rate_hz, overwrite=overwrite, stated=needs)
    kind = "complex" if np.iscomplexobj(samples) else "real"
    rate = f" at {format_number(rate_hz, 'S/s')}" if rate_hz else ""
    log.info(f"{output}: {len(samples):,} {kind} samples{rate}")
    if not MIN_LENGTH <= len(samples) <= MAX_LENGTH:
        log.warning(
            f"detect needs {MIN_LENGTH} to {MAX_LENGTH:,} samples: change --sps or --duration"
        )
    if needs and output.name.lower().endswith(TEXT_SUFFIXES):
        log.info(f"the file asks detect for {as_flags(needs)}")
    elif needs:
        log.warning(f"give detect {as_flags(needs)}: only a text template, such as .csv, says so")


def _given(flags: Flags) -> list[str]:
    return list(given_options(flags.keywords()))


def _refuse_others(given: list[str], allowed: Collection[str], where: str) -> None:
    for name in given:
        if name not in allowed:
            raise InputError(f"{flag(name)} does not apply {where}: leave it out")


def _from_catalogue(
    spec: str, rate_hz: float | None, output: Path, overwrite: bool
) -> tuple[Array, dict[str, Any]]:
    """A signal's one template, for IQ if it has that form, and what its file can state."""
    signal = Signal(spec)
    check_destination(output, overwrite=overwrite, inputs=[signal.path])
    fitted = signal.fit(StreamInfo(is_complex=signal.entry.iq is not None, rate_hz=rate_hz))
    (name, samples), *others = fitted.templates.items()
    if others:
        raise InputError(f"{spec} has {1 + len(others)} templates: choose one, such as {name}")
    if rest := {key: value for key, value in fitted.options.items() if key not in STATED}:
        log.warning(f"give detect {as_flags(rest)} with this template, as --signal would")
    return samples, {key: value for key, value in fitted.options.items() if key in STATED}


def _cut(source: "Capture", search: RefineFlags, refine: bool) -> tuple[Array, dict[str, Any]]:
    """The template, and the options that detect needs to find its occurrences."""
    samples, needs = source.cut(may_drop_phase=search.max_offset_hz is None)
    given = given_options(search.keywords())
    if search.envelope:
        needs = {"envelope": True}
    samples = abs(samples) if needs.get("envelope") else samples
    if refine and 2 * len(samples) <= source.length:
        from streamdet.templates.refine import refined

        with _one_warning_if_short():
            samples = refined(samples, source, **needs | given)
    return samples, needs


@contextmanager
def _one_warning_if_short() -> Iterator[None]:
    """The detector warns of a short template in every pass, and advises a flag of `detect`."""
    from streamdet.detector.plan.threshold import short_warnings_withheld

    with short_warnings_withheld() as withheld:
        yield
    if withheld:
        log.warning(
            "the cut is so short that only undistorted bursts in steady noise are found: "
            "give a longer --duration"
        )

"""``streamdet plot``."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from streamdet.cli.display import counted
from streamdet.cli.looking import LookingFlags
from streamdet.cli.options import DetectorFlags, FileFlags
from streamdet.cli.streaming import introduce
from streamdet.evaluation import capture_plot
from streamdet.evaluation.diagnosis import likely_cause
from streamdet.evaluation.overview import survey
from streamdet.evaluation.picture import check_picture, picture
from streamdet.flow.detecting import Search
from streamdet.flow.inputs import open_input
from streamdet.output import as_text
from streamdet.sources.open import is_file, open_source
from streamdet.stream import InputError

log = logging.getLogger("streamdet")


def plot(
    source: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    overwrite: bool = False,
    wanted: LookingFlags = LookingFlags(),
    reading: FileFlags = FileFlags(),
    detector: DetectorFlags = DetectorFlags(),
) -> None:
    """Draw a capture's spectrogram and, with a template or a model, its scores and detections.

    Parameters
    ----------
    source
        A capture of any length. A source without an end needs --duration.
    output
        The picture: .png, .svg or .pdf. The default is the capture's name with .png, here.
    overwrite
        Replace the picture if it exists.
    """
    name = Path(source).name if is_file(source) else source
    output = output or Path(f"{Path(name).stem if is_file(source) else 'plot'}.png")
    check_picture(output, overwrite=overwrite, inputs=[source, *wanted.paths])
    options, settings = detector.keywords(), reading.keywords() | {"separate": detector.separate}
    search = wanted.search(options) if wanted != LookingFlags() else Search([], options)
    with open_input(source, **settings) as opened:
        introduce(opened)
        if opened.feed.live and not reading.duration:
            raise InputError(f"{source} has no end: give --duration")
        search = search.on(opened.feed.info)
        models, options = search.models, search.options
        feed = opened.feed
        overview = survey(opened.items, feed.info, opened.length, models, feed.live, **options)
    result, note = f"{overview.end - overview.start:,} samples", ""
    if models:
        result = counted(overview.count, "detection")
    if models and not overview.count:
        note = f"Best score {overview.best_score:.1f}, threshold {overview.threshold:.1f}."
        if is_file(source) and opened.length:
            with closing(open_source(source, **settings)) as again:
                passed = overview.best_score >= (overview.threshold or 0)
                note += f" Likely cause: {likely_cause(again, models, passed=passed, **options)}"
    if detector.separate:
        note = f"The spectrogram is of channel 0, and the detections of all. {note}"
    with picture(output, capture_plot.INCHES, overwrite=overwrite) as figure:
        capture_plot.draw(figure, overview, f"{as_text(name)}: {result}", note)
    log.info("%s", f"{output}: {result}. {note}".strip())

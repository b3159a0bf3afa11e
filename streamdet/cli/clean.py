"""``streamdet clean``."""

import logging

from streamdet.cli.display import counted
from streamdet.cli.options import SampleOutputFlags, SourceFlags
from streamdet.cli.streaming import stream

log = logging.getLogger("streamdet")


def clean(
    source: str,
    /,
    *,
    reading: SourceFlags = SourceFlags(),
    output: SampleOutputFlags = SampleOutputFlags(),
) -> None:
    """Replace each impulse by the best estimate from its neighbours, and pass all else on as it is.

    Files and standard output get the input's own sample format, where they can hold it.

    Parameters
    ----------
    source
        A file, - for standard input, tcp:// or ipc:// (ZeroMQ), udp://, rtl_tcp://,
        spyserver://, kraken://, soapy: or sim:.
    """
    from streamdet.flow.cleaning import Cleaning
    from streamdet.repair.cleaner import Cleaner

    cleaner = Cleaner()
    stream(source, reading, output, lambda info: Cleaning(cleaner, info), keeps_format=True)
    log.info("%s repaired", counted(cleaner.repaired, "sample"))
    if cleaner.nonfinite:
        log.warning("%s of those held NaN or infinity", f"{cleaner.nonfinite:,}")

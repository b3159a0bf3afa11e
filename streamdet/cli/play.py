"""``streamdet play``."""

import logging
from typing import Annotated

from cyclopts import Parameter

from streamdet.cli.options import NUMBER, POSITIVE, SampleOutputFlags, SourceFlags
from streamdet.cli.streaming import stream
from streamdet.flow.stages import Stage
from streamdet.stream import StreamInfo

log = logging.getLogger("streamdet")


def play(
    source: str,
    /,
    *,
    offset_hz: Annotated[float, NUMBER, Parameter(name="--offset", group="Channel")] = 0.0,
    bandwidth_hz: Annotated[
        float | None, NUMBER, POSITIVE, Parameter(name="--bandwidth", group="Channel")
    ] = None,
    reading: SourceFlags = SourceFlags(),
    output: SampleOutputFlags = SampleOutputFlags(),
) -> None:
    """Publish or record any source. A file waits for its subscriber and loses nothing.

    Parameters
    ----------
    source
        A file, - for standard input, tcp:// or ipc:// (ZeroMQ), udp://, rtl_tcp://,
        spyserver://, kraken://, soapy: or sim:.
    offset_hz
        Move this distance from the centre frequency to 0 Hz, such as -300k.
    bandwidth_hz
        Keep only this many Hz around it, and lower the rate to suit.
    """
    if not offset_hz and not bandwidth_hz:
        stream(source, reading, output, Stage)
        return
    from streamdet.flow.tuning import Tuning

    def make_stage(info: StreamInfo) -> Stage:
        stage = Tuning(info, offset_hz, bandwidth_hz)
        log.info("the channel has %.10g samples a second", stage.info.rate_hz)
        return stage

    stream(source, reading, output, make_stage)

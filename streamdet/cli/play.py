"""``streamdet play``."""

from streamdet.cli.options import SampleOutputFlags, SourceFlags
from streamdet.cli.streaming import stream
from streamdet.flow.stages import Stage


def play(
    source: str,
    /,
    *,
    reading: SourceFlags = SourceFlags(),
    output: SampleOutputFlags = SampleOutputFlags(),
) -> None:
    """Publish or record any source. A file waits for its subscriber and loses nothing.

    Parameters
    ----------
    source
        A file, - for standard input, tcp:// or ipc:// (ZeroMQ), udp://, rtl_tcp://,
        spyserver://, kraken://, soapy: or sim:.
    """
    stream(source, reading, output, Stage)

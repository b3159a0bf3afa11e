"""The entry point: it picks a command, and turns a failure into one line and an exit code."""

import logging
import os
import signal
import sys

from cyclopts import App, CycloptsError, Parameter

import streamdet
from streamdet.cli.standard_streams import ERASE_LINE
from streamdet.flow.lifeline import hold_lifeline
from streamdet.flow.stopping import Stopped, explain, stop
from streamdet.keywords import naming_flags
from streamdet.stream import InputError
from streamdet.wire.address import without_passwords
from streamdet.wire.notes import BLOCK_VARIABLE

log = logging.getLogger("streamdet")

# Each is the function of that name in the module of that name, imported only when it is used.
COMMANDS = {
    "demo": "Run a whole chain on simulated samples.",
    "template": "Cut a template from a capture, or build one.",
    "signals": "List the signals that are known by name.",
    "design": "Precompute a model from a template.",
    "detect": "Find templates in a stream or in files.",
    "plot": "Draw a capture, its scores and its detections.",
    "clean": "Repair the impulses in a stream.",
    "blue": "Denoise a vector stream.",
    "play": "Publish or record any source.",
    "sink": "Receive detections from a detector.",
    "run": "Start and supervise the blocks of a flowgraph file.",
    "evaluate": "Measure detection rates against other detectors.",
    "bench": "Measure the sample rate that this machine sustains.",
    "keygen": "Make a key that secures a link between hosts.",
    "grc": "Install the blocks for GNU Radio Companion.",
}


class _Formatter(logging.Formatter):
    """Any message may quote the command line, and so a broker's password."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return without_passwords(super().formatMessage(record))


def application() -> App:
    """The parser of every command."""
    app = App(
        name="streamdet",
        help="Find a known waveform in a live or recorded radio stream.",
        version=lambda: streamdet.__version__,
        default_parameter=Parameter(negative=()),
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"streamdet.cli.{name}:{name}", name=name, help=summary, sort_key=order)
    return app


def execute(arguments: list[str]) -> int:
    """Run one command line and return its exit code. A command may return one of its own."""
    handler = logging.StreamHandler()
    erase = ERASE_LINE if sys.stderr.isatty() else ""
    name = os.environ.get(BLOCK_VARIABLE, "streamdet")
    prefix = {"prefix": erase + name}
    handler.setFormatter(_Formatter("%(prefix)s: %(message)s", defaults=prefix))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with stop.on_signals(), naming_flags():
            code = _call(arguments)
        return 128 + stop.signal if stop.signal else code
    finally:
        log.removeHandler(handler)


def _call(arguments: list[str]) -> int:
    try:
        hold_lifeline()
        command, bound, _ = application().parse_args(
            arguments, print_error=False, exit_on_error=False
        )
        code = command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
        return code or 0
    except CycloptsError as error:
        log.error("%s", " ".join(str(error).split()))
        return 2
    except BrokenPipeError:
        return 0  # the reader has all it wants
    except (InputError, OSError, MemoryError) as error:
        log.error("%s", explain(error))
        return 1
    except UnicodeEncodeError as error:
        log.error("%r is not valid %s: give another name", error.object[:200], error.encoding)
        return 1
    except Stopped:
        return 128 + signal.SIGINT

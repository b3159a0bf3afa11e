"""``streamdet run``."""

import tempfile
from contextlib import chdir
from pathlib import Path

from cyclopts import CycloptsError

from streamdet.cli.block_files import Ledger
from streamdet.cli.main import COMMANDS, application
from streamdet.flow.flowgraph import read_flowgraph
from streamdet.flow.supervisor import supervise
from streamdet.stream import InputError


def run(flowgraph: Path, /) -> int:
    """Start the blocks of a flowgraph file, one process each, and supervise them.

    Parameters
    ----------
    flowgraph
        A TOML file with one table per block. Paths in it are relative to its folder.
    """
    app = application()

    def flags_of(command: str) -> list[str]:
        arguments = app[command].assemble_argument_collection()
        return [name[2:] for argument in arguments for name in argument.names if name[:2] == "--"]

    with tempfile.TemporaryDirectory(prefix="streamdet-") as scratch:
        processes = read_flowgraph(flowgraph, Path(scratch), COMMANDS.keys() - {"run"}, flags_of)
        ledger = Ledger(flowgraph)
        for name, process in processes.items():
            try:
                parsed = app.parse_args(process.arguments, print_error=False, exit_on_error=False)
                with chdir(flowgraph.parent):
                    ledger.enter(name, process.arguments[0], parsed[1].arguments)
            except (CycloptsError, InputError) as error:
                raise InputError(f"{flowgraph}, block {name!r}: {error}") from error
        return supervise(processes, flowgraph.parent)

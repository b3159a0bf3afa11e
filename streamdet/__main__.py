"""The ``streamdet`` program, also ``python -m streamdet``: settings for the whole process."""

import atexit
import gc
import os
import sys
import threading
from contextlib import suppress

_INTERRUPTED = 130  # the lowest exit code that a signal gives


def main() -> None:
    # The matrices here are small. BLAS threads would only spin on the cores that detection needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and the compiler make many lasting objects, which frequent collections only recount.
    gc.set_threshold(200_000)
    code = None

    @atexit.register  # the first to be registered is the last to run
    def skip_teardown() -> None:
        """Freeing every module, numba's above all, would add a tenth to a short run."""
        if code is not None:
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(code)

    try:
        from streamdet.cli import standard_streams

        standard_streams.prepare()
        from streamdet.cli.main import execute

        code = execute(sys.argv[1:])
    except KeyboardInterrupt:  # before or after the command, which handles its own
        code = _INTERRUPTED
    if code >= _INTERRUPTED and any(not thread.daemon for thread in threading.enumerate()[1:]):
        # An ordinary exit would wait for those threads, which may be within a long computation.
        os._exit(code)
    sys.exit(code)


if __name__ == "__main__":
    main()

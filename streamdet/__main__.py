"""The ``streamdet`` program, also ``python -m streamdet``: settings for the whole process."""

import gc
import os
import sys


def main() -> None:
    # The matrices here are small. BLAS threads would only spin on the cores that detection needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and the compiler make many lasting objects, which frequent collections only recount.
    gc.set_threshold(200_000)
    from streamdet.cli.main import execute

    code = execute(sys.argv[1:])
    gc.freeze()  # spares the last collections, on the way out
    sys.exit(code)


if __name__ == "__main__":
    main()

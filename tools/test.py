"""Install streamdet in .venv-test, if it is not there yet, and run the tests.

Arguments go to pytest, with paths relative to the checkout: python3 tools/test.py tests/dsp -x
"""

import sys

from environment import prepare, run

# Once, here: otherwise every worker, and every process that a test starts, compiles its own copy.
COMPILE = """
import streamdet
from streamdet.sources.simulator import qpsk_template
streamdet.Detector(streamdet.design(qpsk_template())).prepare(True, 1)
"""

if __name__ == "__main__":
    python = prepare(".venv-test", "[test]")
    run(python, "-c", COMPILE)
    run(python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *sys.argv[1:])

"""Install streamdet in .venv-test, if it is not there yet, and run the tests.

Arguments go to pytest, with paths relative to the checkout: python3 tools/test.py tests/dsp -x
"""

import sys

from environment import prepare, run

if __name__ == "__main__":
    python = prepare(".venv-test", "[test]")
    run(python, "tools/compile_kernels.py")
    run(python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *sys.argv[1:])

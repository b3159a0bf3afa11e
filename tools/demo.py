"""Install streamdet in .venv-demo, if it is not there yet, and run ``streamdet demo``."""

import sys

from environment import prepare, run

if __name__ == "__main__":
    run(prepare(".venv-demo"), "-m", "streamdet", "demo", *sys.argv[1:])

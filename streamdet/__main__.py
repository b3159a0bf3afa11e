"""``python -m streamdet``."""

from streamdet.cli.main import main

if __name__ == "__main__":
    main()

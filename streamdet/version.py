"""The installed release. pyproject.toml states it."""

from importlib.metadata import version

__version__: str = version("streamdet")

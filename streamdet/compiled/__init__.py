"""All that touches numba: the decorators, the kernel cache, vectors, and state by address."""

import hashlib
import os
from importlib import import_module
from pathlib import Path


def _hash_sources() -> bytes:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _import_and_hash() -> bytes:
    """Import the whole package at once, so that the hash is of the sources that really run."""
    before = _hash_sources()
    for module in ("address", "jit", "vector"):
        import_module(f"{__name__}.{module}")
    # If a file changed meanwhile, no cached code may match.
    return before if before == _hash_sources() else os.urandom(32)


# This package teaches numba new types and operators, which any kernel can use without naming them.
SOURCES_HASH = _import_and_hash()

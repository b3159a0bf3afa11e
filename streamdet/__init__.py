"""Find a known waveform in a live or recorded radio stream."""

from importlib import import_module
from typing import Any

# Names load on first use, so that a command which needs no numba does not wait for it.
_HOMES = {
    "Blue": "subspace.block",
    "Detection": "stream",
    "Detector": "detector.detector",
    "InputError": "stream",
    "Model": "kfda.model",
    "design": "kfda.design",
    "detect": "detector.detector",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamdet' has no attribute {name!r}")
    return getattr(import_module(f"streamdet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

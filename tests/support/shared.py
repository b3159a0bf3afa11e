"""Outside material and peers: optional on a user's machine, required in CI."""

import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def require(condition, why):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def shared_path(name):
    path = CHECKOUT.parent / "shared" / name
    require(path.exists(), f"../shared/{name} is absent: it is not ours to distribute")
    return path

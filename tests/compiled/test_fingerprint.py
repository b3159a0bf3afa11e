"""What does, and what does not, change a kernel's fingerprint."""

import sys
from collections import namedtuple
from types import ModuleType

import numba
import pytest

from streamdet.compiled.fingerprint import Fingerprint

SOURCES = {
    "made.tuning": "import numpy as np; LIMIT = 2.0; TAPS = np.ones(2000); UNUSED = 1; DEEP = 5",
    "made.stages.first": """
from collections import namedtuple
from made import tuning
from made.tuning import TAPS
from streamdet.compiled.jit import inline, step
from streamdet.compiled.vector import deal_lanes as deal, store as put

Pair = namedtuple("Pair", "low high")

def scaling(factor):
    return inline(lambda x: factor * x)

double = scaling(2)

@step
def first(x, extra=7):
    put(x, 0, deal(x, x)[0])
    return Pair(double(x) + tuning.LIMIT, TAPS[1000] + extra) if extra else first(x)
""",
    "made.scan": """
import made
from made.stages.first import first

def scan(x):
    return first(x), [made.tuning.DEEP for _ in range(3)]
""",
}


@pytest.fixture
def build(monkeypatch):
    def build(old="", new=""):
        assert any(old in source for source in SOURCES.values())
        for name, source in {"made": "", "made.stages": "", **SOURCES}.items():
            module = ModuleType(name)
            monkeypatch.setitem(sys.modules, name, module)
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], child, module)
            exec(source.replace(old, new), vars(module))
        return module.scan

    return build


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 2.0", "LIMIT = 2"),
        ("DEEP = 5", "DEEP = 6"),
        ("np.ones(2000)", "np.ones(2000); TAPS[1000] = 0"),
        ("scaling(2)", "scaling(3)"),
        ("extra=7", "extra=8"),
        ("low high", "high low"),
        ("factor * x", "factor + x"),
        ("@step", "@inline"),
        ("store as put", "store_register as put"),
        ("deal_lanes as", "deal_quarters as"),
    ],
)
def test_all_that_a_kernel_uses_counts(build, old, new):
    assert Fingerprint(build()).digest != Fingerprint(build(old, new)).digest


def test_what_it_does_not_use_does_not_count(build):
    assert Fingerprint(build()).digest == Fingerprint(build("UNUSED = 1", "UNUSED = 2")).digest


def test_the_order_of_an_arguments_fields_counts():
    kinds = [numba.typeof((namedtuple("State", names)(1, 2), 0.5)) for names in ("a b", "b a")]
    assert Fingerprint(kinds[0]).digest != Fingerprint(kinds[1]).digest


def test_a_constant_that_is_reassigned_switches_the_cache_off(build):
    scan = build()
    assert Fingerprint(scan).is_reliable
    sys.modules["made.tuning"].LIMIT = 3.0
    assert not Fingerprint(scan).is_reliable

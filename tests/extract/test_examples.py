"""The example chains that repair impulses, and that steer an array blindly."""

import pytest
from support.chain import finish, started
from support.shared import CHECKOUT

from streamdet import simulate


@pytest.mark.parametrize(
    ("name", "scene"),
    [
        ("blind", {"payload": 2000, "samples": 400_000}),
        ("clean", {"payload": 500, "samples": 200_000}),
    ],
)
def test_every_burst_reaches_the_sink(name, scene):
    with started("run", CHECKOUT / "flowgraphs" / f"{name}.toml") as process:
        code, hits, messages = finish(process)
    assert code == 0, messages
    assert [hit["sample"] for hit in hits] == [burst.sample for burst in simulate(**scene)[1]]

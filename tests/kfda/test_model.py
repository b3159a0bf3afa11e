from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from streamdet.kfda.design import design
from streamdet.kfda.model import Model
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import InputError

# Written once by the first release, and never to be regenerated.
VERSION_1 = Path(__file__).with_name("version1.npz")
RADII = np.array([1.0, 3.0, 50.0])


def test_a_version_1_file_opens():
    model = Model.load(VERSION_1)
    assert (model.name, model.rate_hz) == ("barker", 48_000)
    assert model.template.tolist() == [1, 1, 1, -1, -1, -1, 1, -1, -1, 1, -1]
    assert model.radial(True)(RADII) == pytest.approx([0.9842, 2.6771, 0.4012], abs=1e-4)
    assert model.radial(False)(RADII) == pytest.approx([0.9916, 2.7532, 0.4154], abs=1e-4)
    assert model.paper.g(RADII) == pytest.approx([0.634, 0.8451, 0.0], abs=1e-4)


def test_the_longest_model_survives_a_round_trip(tmp_path):
    model = design(qpsk_template(1_000_000), name="préambule")
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert (loaded.name, loaded.rate_hz, loaded.paper) == ("préambule", None, None)
    assert np.array_equal(loaded.template, model.template)
    assert np.array_equal(loaded.radial(True)(RADII), model.radial(True)(RADII))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_cut_or_altered_file_is_refused_or_unchanged(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "model.npz"
    original = Model.load(VERSION_1)
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match="damaged"):
            Model.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x0C]) + whole[place + 1 :])
        with suppress(InputError):
            model = Model.load(path)
            assert model.rate_hz == original.rate_hz
            assert np.array_equal(model.paper.beta, original.paper.beta)
            assert np.array_equal(model.template, original.template)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"streamdet_model": 2}, "version 2 model"),
        ({"name": np.array({"pickled": True})}, "damaged"),
        ({"template": np.zeros(11)}, "all zeros"),
        ({"alpha": np.ones(12)}, "does not fit"),
        ({"real_beta": np.ones(3)}, "malformed"),
        ({"complex_tail": np.nan}, "malformed"),
        ({"complex_tail": -1}, "negative"),
        ({"rate_hz": -1}, "positive"),
        ({"padding": np.zeros(42_000_000)}, "over 320 MB"),
    ],
)
def test_invalid_contents_are_named(tmp_path, change, message):
    with np.load(VERSION_1) as fields:
        np.savez_compressed(tmp_path / "model.npz", **{**fields, **change})
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path / "model.npz")


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.ones(3))
    with pytest.raises(InputError, match="not a streamdet model"):
        Model.load(tmp_path / "other.npz")
    with pytest.raises(InputError, match="No such file"):
        Model.load(tmp_path / "absent.npz")

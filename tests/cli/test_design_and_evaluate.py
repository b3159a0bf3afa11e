import json
import re

import numpy as np
import pytest
from scipy.stats import ncx2

from streamdet.cli.main import execute
from streamdet.kfda.model import Model
from streamdet.sources.simulator import qpsk_template, simulate

PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("t.npy", qpsk_template(300))
    np.save("zero.npy", np.zeros(64))
    simulate(noise="mixture", snr_db=20, dc=5, samples=100_000)[0].tofile("noise.cf32")
    return tmp_path


def test_design_learns_reports_and_draws(folder, capsys):
    line = "design t.npy -o m.npz --noise noise.cf32 --rate 2M --name $x^$ --plot m.png"
    assert execute(line.split()) == 0
    gain_db = float(re.search(r"this noise: (\S+) dB", capsys.readouterr().err)[1])
    assert gain_db == pytest.approx(8.1, abs=0.3)
    model = Model.load("m.npz")
    assert (model.name, model.rate_hz) == ("$x^$", 2e6)
    assert (folder / "m.png").read_bytes().startswith(PNG)


def test_design_follows_the_paper_when_asked(folder):
    np.save("pulse.npy", np.hanning(32))
    line = "design pulse.npy -o m.npz --preset paper --kernel-variance 2 --alternate --plot m.svg"
    assert execute(line.split()) == 0
    assert Model.load("m.npz").paper.kernel_variance == pytest.approx(2)
    assert "<svg" in (folder / "m.svg").read_text(encoding="utf-8")


def test_evaluate_agrees_with_theory_in_gaussian_noise(folder, capsys):
    line = "evaluate t.npy --noise gaussian --snr -15 --json r.json --plot r.png"
    assert execute(line.split()) == 0
    sweep = json.loads((folder / "r.json").read_text())["sweep"]
    theory = ncx2.sf(-2 * np.log(1e-3), 2, 600 * 10 ** (np.array(sweep["snr_db"]) / 10))
    # Four standard errors of 2,000 trials.
    assert sweep["pd"]["matched filter"] == pytest.approx(theory, abs=0.045)
    assert sweep["pd"]["K-FDA"] == pytest.approx(theory, abs=0.06)
    assert "tuned clipper" in capsys.readouterr().out
    assert (folder / "r.png").read_bytes().startswith(PNG)


def test_evaluate_ranks_detectors_on_a_capture(capsys):
    np.save("t.npy", qpsk_template(64))
    line = "evaluate t.npy --noise noise.cf32 --trials 500 --json -"
    assert execute(line.split()) == 0
    needed = json.loads(capsys.readouterr().out)["sweep"]["required_snr_db"]
    assert needed["K-FDA"] < needed["oracle"] + 0.5
    assert needed["K-FDA"] < needed["QMI"] < needed["matched filter"] - 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("design zero.npy -o m.npz", "all zeros"),
        ("design absent.npy -o m.npz", "does not exist"),
        ("design t.npy -o zero.npy", "exists"),
        ("design t.npy -o t.npy --overwrite", "is an input"),
        ("design t.npy -o noise.cf32 --noise noise.cf32 --overwrite", "is an input"),
        ("design t.npy -o m.npz --plot m.txt", "picture"),
        ("design t.npy -o m.npz --noise zero.npy", "record more"),
        ("design t.npy -o m.npz --noise pink", "class-a"),
        ("detect noise.cf32 --template t.npy --template zero.npy", "zero.npy: the template is all"),
        ("evaluate t.npy --pfa 1e-9", "allow a Pfa"),
        ("evaluate t.npy --real", "complex template"),
        ("evaluate t.npy --trials 1G", "too many"),
        ("evaluate t.npy --preset paper", "fixes its own"),
        ("evaluate t.npy --json zero.npy", "exists"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(folder, capsys, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert execute(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before

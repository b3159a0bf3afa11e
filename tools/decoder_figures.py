"""Packets that real decoders get from a signal with impulses: as it is, limited, and cleaned.

    python tools/decoder_figures.py [--captures ../shared/captures] [--quick]

It needs Debian's rtl-433, multimon-ng and direwolf. One sample in 100 gains a Gaussian impulse of
twice the full scale, and the sum is clipped and rounded as by a converter. The limiter is the best
of 32 blankers and clippers, chosen afterwards; --quick leaves it out.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np

from streamdet.evaluation.packets import limiters
from streamdet.kfda.noise import gaussian
from streamdet.sources.formats import Decoder, encode, parse_datatype

CU8, AUDIO = parse_datatype("cu8"), parse_datatype("ri16_le")


def output_of(*command, data=b""):
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def cleaned(data, datatype):
    words = "clean", "-", "--format", datatype.name, "--to", "-"
    return output_of(sys.executable, "-m", "streamdet", *words, data=data)


def thermometers(rng, count=40):
    """A Nexus sensor at 250 kS/s: 500 µs pulses, 1 or 2 ms apart, and each reading four times."""
    widths = []
    for number in range(count):
        bits = f"{number + 1:08b}1000{200 + number:012b}1111{50:08b}"
        for _ in range(4):
            for bit in bits:
                widths += [125, 500 if bit == "1" else 250]
            widths += [125, 1000]
        widths[-1] = 10_000
    keyed = np.repeat(np.arange(len(widths) + 1) % 2, [20_000, *widths])
    carrier = np.exp(0.5j * np.arange(len(keyed)))
    return 0.2 * keyed * carrier + 0.02 * gaussian(rng, keyed.shape, True)


def rtl_433(*options):
    def decode(data):
        lines = output_of("rtl_433", "-F", "json", *options, "-r", "cu8:-", data=data).splitlines()
        return [str(json.loads(line) | {"time": None}) for line in lines]

    return decode


def frames(baud, rate_hz):
    """Dire Wolf's own test signal: 100 frames in noise that rises until they are lost."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/frames.wav"
        output_of("gen_packets", "-B", str(baud), "-r", str(rate_hz), "-n", "100", "-o", path)
        return read_audio(path)


def read_audio(path):
    with wave.open(str(path)) as file:
        return Decoder(AUDIO).decode(file.readframes(file.getnframes())).copy()


def direwolf(baud, rate_hz):
    def decode(data):
        with tempfile.NamedTemporaryFile(suffix=".wav") as named:
            with wave.open(named.name, "wb") as file:
                file.setparams((1, 2, rate_hz, 0, "NONE", ""))
                file.writeframes(data)
            return re.findall(rb"\d{4} of 0100", output_of("atest", "-B", str(baud), named.name))

    return decode


def multimon(mode, pattern):
    command = "multimon-ng", "-q", "-a", mode, "-t", "raw", "-"
    return lambda data: re.findall(pattern, output_of(*command, data=data))


def cases(rng, captures):
    """Each one's name, samples, format and decoder, which lists the packets that it finds."""
    yield "rtl_433, on-off thermometers", thermometers(rng), CU8, rtl_433("-R", "19")
    afsk = multimon("AFSK1200", rb"\d{4} of 0100")
    yield "multimon-ng, AFSK 1200", frames(1200, 22050), AUDIO, afsk
    yield "direwolf, AFSK 1200", frames(1200, 44100), AUDIO, direwolf(1200, 44100)
    yield "direwolf, 9600 baud", frames(9600, 48000), AUDIO, direwolf(9600, 48000)
    if captures:
        recorded = Decoder(CU8).decode(
            (captures / "doorbell-fsk/g001_868.3M_250k.cu8").read_bytes()
        )
        yield "rtl_433, recorded FSK doorbell", np.tile(recorded, 10), CU8, rtl_433()
        recorded = read_audio(captures / "pocsag-audio/pocsag512.wav")
        pager = multimon("POCSAG512", rb"POCSAG512: Address.*")
        yield "multimon-ng, recorded POCSAG", np.tile(recorded, 10), AUDIO, pager


def measure(rng, samples, datatype, decode, quick):
    def stored(values):
        return bytes(encode(values, datatype)[0])

    hits = (rng.random(len(samples)) < 0.01) * gaussian(rng, samples.shape, datatype.is_complex)
    good, hit = stored(samples), stored(samples + 2 * hits)
    before, after = decode(good), decode(cleaned(good, datatype))
    # A packet that appears in neither of those is a wrong one.
    right = {*before, *after}

    def count(data):
        return sum(packet in right for packet in decode(data))

    limited = () if quick else limiters(Decoder(datatype).decode(hit))
    return {
        "no impulses": len(before),
        "no impulses, clean": len(after),
        "untreated": count(hit),
        "best limiter": max((count(stored(values)) for _, values in limited), default=None),
        "clean": count(cleaned(hit, datatype)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--captures", type=Path)
    parser.add_argument("--quick", action="store_true")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    for name, *case in cases(rng, arguments.captures):
        print(json.dumps({"case": name} | measure(rng, *case, arguments.quick)), flush=True)


if __name__ == "__main__":
    main()

"""Scales the 16-bit WAV files named on stdin to the same peak, and prints `name<TAB>old peak` for each."""

import array
import os
import sys
import wave
from pathlib import Path

PEAK = 30_000

for path in sys.stdin.read().splitlines():
    name = Path(path).relative_to(os.environ["LAUNCHER_INPUTS"])
    with wave.open(path, "rb") as sound:
        if sound.getsampwidth() != 2:
            sys.exit(f"{name} does not have 16-bit samples")
        shape, samples = sound.getparams(), array.array("h", sound.readframes(sound.getnframes()))
    peak = max(map(abs, samples), default=0)
    target = os.environ["LAUNCHER_OUTPUT"] / name
    target.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(target), "wb") as scaled:
        scaled.setparams(shape)
        scaled.writeframes(array.array("h", (sample * PEAK // max(peak, 1) for sample in samples)).tobytes())
    print(name, peak, sep="\t")

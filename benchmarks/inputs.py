"""The generated input of the data benchmarks. It is kept from one run to the next."""

import base64
import string
from collections.abc import Callable
from pathlib import Path

import numpy

from .tools import HOME, SCRATCH

VOCABULARY = 200_000
WORDS_PER_LINE = 12
LINE_BYTES = 100


def generated(name: str, gibibytes: int, next_lines: Callable[[], bytes]) -> Path:
    file = HOME / f"{name}-{gibibytes}.txt"
    if not file.exists():
        with open(SCRATCH / name, "wb") as draft:
            while draft.tell() < gibibytes << 30:
                draft.write(next_lines())
        (SCRATCH / name).rename(file)
    return file


def random_lines(gibibytes: int = 1) -> Path:
    random = numpy.random.default_rng(1)

    def next_lines() -> bytes:
        text = bytearray(base64.b64encode(random.bytes(LINE_BYTES * 3_000)))
        text[LINE_BYTES - 1 :: LINE_BYTES] = b"\n" * (len(text) // LINE_BYTES)
        return bytes(text)

    return generated("lines", gibibytes, next_lines)


def zipf_words() -> Path:
    random = numpy.random.default_rng(2)
    letters = list(string.ascii_lowercase)
    vocabulary = numpy.array(["".join(random.choice(letters, random.integers(3, 11))) for _ in range(VOCABULARY)], "O")
    weights = 1 / numpy.arange(1, VOCABULARY + 1)

    def next_lines() -> bytes:
        lines = random.choice(vocabulary, (10_000, WORDS_PER_LINE), p=weights / weights.sum())
        return "".join(" ".join(line) + "\n" for line in lines.tolist()).encode()

    return generated("words", 1, next_lines)

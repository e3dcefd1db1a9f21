"""Finds the hardest line of some texts: python readability.py FILE...

On a cluster, `syllables.py` is shipped and its package is installed, with no option.
"""

import sys
from pathlib import Path

import syllables

import launcher

if __name__ == "__main__":
    lines = [line for name in sys.argv[1:] for line in Path(name).read_text().splitlines() if line.strip()]
    scores = launcher.map(syllables.per_word, lines)
    score, line = max(zip(scores, lines, strict=True))
    print(f"{score:.2f} syllables for each word: {line}")

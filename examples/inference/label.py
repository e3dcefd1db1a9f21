"""Prints a label for each review whose path is on stdin. Failures are left to the launcher."""

import json
import os
import sys
from pathlib import Path
from urllib.request import urlopen

for line in sys.stdin:
    review = json.loads(Path(line.rstrip("\n")).read_bytes())
    with urlopen(os.environ["service"], data=review["text"].encode(), timeout=30) as reply:
        print(review["id"], reply.read().decode(), sep="\t")

"""Adds to each event its day, which only the name of its folder has."""

import json
import os
import sys
from pathlib import PurePath

day = PurePath(os.environ["LAUNCHER_INPUT_FILE"]).parent.name.removeprefix("day=")
for line in sys.stdin:
    print(json.dumps({**json.loads(line), "day": day}))

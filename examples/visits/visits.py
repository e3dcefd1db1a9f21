"""Joins two inputs that are sorted by user, and prints `user,team,country,visits` for each known user with a hit."""

import csv
import json
import os
import sys
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter

PAUSE_SECONDS = 30 * 60


def records(parent: str) -> Iterator[list[bytes]]:
    with open(os.path.join(os.environ["LAUNCHER_INPUTS"], parent), "rb") as file:
        yield from (line.split(b"\t", 1) for line in file)


users = records("users")
known = next(users, None)
with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="") as output:
    rows = csv.writer(output, lineterminator="\n")
    for user, hits in groupby(records("hits"), key=itemgetter(0)):
        while known and known[0] < user:
            known = next(users, None)
        if known and known[0] == user:
            times = (int(time) for _, time in hits)
            visits = 1 + sum(later - earlier > PAUSE_SECONDS for earlier, later in pairwise(times))
            rows.writerow([user.decode(), *json.loads(known[1]), visits])

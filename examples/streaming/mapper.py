#!/usr/bin/env python3
"""Turns `station year-month tenths` into `station/month<TAB>tenths`."""

import sys

MISSING = "9999"

skipped = 0
for line in sys.stdin:
    station, date, tenths = line.split()
    if tenths == MISSING:
        skipped += 1
    else:
        print(f"{station}/{date[5:]}\t{tenths}")
print(f"reporter:counter:Readings,Missing,{skipped}", file=sys.stderr)

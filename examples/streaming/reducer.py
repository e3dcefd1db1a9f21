#!/usr/bin/env python3
"""Prints `key<TAB>lowest<TAB>mean<TAB>highest`, in degrees."""

import sys
from itertools import groupby
from operator import itemgetter

for key, records in groupby((line.split("\t") for line in sys.stdin), key=itemgetter(0)):
    tenths = [int(value) for _, value in records]
    print(f"{key}\t{min(tenths) / 10}\t{sum(tenths) / len(tenths) / 10:.2f}\t{max(tenths) / 10}")

"""Stands in for training: prints a loss and its settings. The loss is least at a rate of 0.02 and a depth of 7."""

import math
import os

rate = float(os.environ["rate"])
depth = int(os.environ["depth"])
loss = 0.1 + math.log10(rate / 0.02) ** 2 + (depth - 7) ** 2 / 50
print(f"{loss:.4f}", rate, depth, sep="\t")

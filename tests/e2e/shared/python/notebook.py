"""Runs cells in a real Jupyter kernel, and prints what they show."""

import sys

from jupyter_client.manager import start_new_kernel

CELLS = [
    "import collections, pathlib, holding, wordcount",
    "shortest = 2\ndef is_long(pair): return holding.hold(len(pair[0]) >= shortest)",
    "counts = wordcount.count_words('books').filter(is_long).collect(id='j')",
    "words = [word for book in pathlib.Path('books').iterdir() for word in book.read_text().split()]",
    "assert sorted(counts) == sorted(collections.Counter(w for w in words if len(w) >= shortest).items())",
    "print('equal')",
]


def show(message):
    content = message["content"]
    if message["msg_type"] == "stream":
        print(content["text"], end="", file=getattr(sys, content["name"]), flush=True)
    elif message["msg_type"] == "error":
        print(*content["traceback"], sep="\n", file=sys.stderr)


# Whatever is written to the kernel's own stderr would not reach a notebook.
with open("kernel.log", "w") as log:
    manager, client = start_new_kernel(stderr=log)
try:
    for cell in CELLS:
        if client.execute_interactive(cell, output_hook=show)["content"]["status"] != "ok":
            sys.exit(1)
finally:
    manager.shutdown_kernel(now=True)

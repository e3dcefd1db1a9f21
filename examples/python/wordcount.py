"""Counts words: python wordcount.py INPUT OUTPUT"""

import sys

import launcher


def count_words(path: str) -> launcher.Dataset[tuple[str, int]]:
    return launcher.read_lines(path).flat_map(str.split).count_by_value()


if __name__ == "__main__":
    count_words(sys.argv[1]).write(sys.argv[2])

"""A module of the project's own, which needs a package from the index."""

import pyphen

_ENGLISH = pyphen.Pyphen(lang="en_US")


def per_word(sentence: str) -> float:
    words = sentence.split()
    return sum(len(_ENGLISH.positions(word)) + 1 for word in words) / len(words)

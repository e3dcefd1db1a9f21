"""Runs an example with one task held, and prints `equal` if the result is that of plain Python or of DuckDB."""

import importlib
import os
import random
import shutil
import sys
from pathlib import Path

from holding import hold

import launcher

WORDS = ["the", "harbour", "extraordinary", "lighthouse", "of", "a", "remarkably", "quiet", "orchard"]


def sentences(count):
    generator = random.Random(1)
    return [" ".join(generator.choices(WORDS, k=generator.randint(3, 12))) for _ in range(count)]


def readability():
    import syllables

    lines = sentences(50)
    scores = launcher.map(lambda line: hold(syllables.per_word(line)), lines, id="j")
    assert scores == [syllables.per_word(line) for line in lines]


def inference():
    from embed import Embedder

    class HeldEmbedder(Embedder):
        def __call__(self, path):
            return hold(super().__call__(path))

    shutil.copytree(Path(os.environ["TOOLS"], "model"), "model")
    Path("texts").mkdir()
    paths = [Path(f"texts/{number}.txt") for number in range(40)]
    corrupt = [3, 4, 21]
    for number, sentence in enumerate(sentences(len(paths))):
        paths[number].write_bytes(b"\xff\xfe" if number in corrupt else sentence.encode())

    # The cluster has no index, so the packages must come as wheels.
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=os.environ["TOOLS"] + "/wheels")
    options = {"files": ["model", "texts"], "wheels": True, "no_retry": UnicodeDecodeError}
    vectors = launcher.map(HeldEmbedder, paths, batch=8, tolerate=3, **options)
    assert [(item.index, type(item.error)) for item in vectors.skipped] == [(n, UnicodeDecodeError) for n in corrupt]
    embed = Embedder()
    for number, path in enumerate(paths):
        if number not in corrupt:
            assert max(abs(a - b) for a, b in zip(vectors[number], embed(path), strict=True)) < 1e-4


def errors():
    class Refused(LookupError):
        pass

    def refuse(item):
        raise Refused(item["name"])

    def expect(error_type, function, **options):
        try:
            launcher.map(function, [{"name": "ada"}], retries=0, **options)
        except error_type as error:
            return error
        raise AssertionError("nothing was raised")

    error = expect(Refused, refuse)
    assert (error.args, error.__cause__.item) == (("ada",), {"name": "ada"})
    assert 'raise Refused(item["name"])' in str(error.__cause__)
    assert expect(ModuleNotFoundError, lambda _: importlib.import_module("absent"), tolerate=1).name == "absent"


def tpch(query):
    import duckdb
    import tpch

    ours = tpch.QUERIES[query]("s3://data/tpch").map_partitions(hold).collect(id="j")
    for file in Path("tpch").iterdir():
        duckdb.read_parquet(str(file)).create_view(file.stem)
    expected = duckdb.sql(Path(f"{query}.sql").read_text()).fetchall()
    rows = list(zip(*(column.to_pylist() for column in ours.columns), strict=True))

    def rounded(rows):
        """Sums are exact. Only the last bits of an average depend on how it was divided."""
        return [[f"{value:.12g}" if isinstance(value, float) else value for value in row] for row in rows]

    assert expected and rounded(rows) == rounded(expected), (rows, expected)


globals()[sys.argv[1]](*sys.argv[2:])
print("equal")

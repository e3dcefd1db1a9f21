"""Counts words: python python_words.py PySpark|Dask|launcher INPUT OUTPUT"""

import sys
from operator import add


def to_line(pair: tuple[str, int]) -> str:
    return f"{pair[0]}\t{pair[1]}"


def with_spark(path: str, output: str) -> None:
    from pyspark import SparkConf, SparkContext

    context = SparkContext(conf=SparkConf().set("spark.ui.enabled", "false"))
    counts = context.textFile(path).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
    counts.map(to_line).saveAsTextFile(output)


def with_dask(path: str, output: str) -> None:
    from dask import bag

    # Without a block size, one file would be one task. `frequencies` is the bags' fastest way to count.
    counts = bag.read_text(path, blocksize="32MiB").map(str.split).flatten().frequencies()
    counts.map(to_line).to_textfiles(f"{output}/part-*", last_endline=True)


def with_launcher(path: str, output: str) -> None:
    """These are Spark's steps. The example has a faster way."""
    import launcher

    launcher.read_lines(path).flat_map(str.split).map(lambda word: (word, 1)).reduce_by_key(add).write(output)


if __name__ == "__main__":
    {"PySpark": with_spark, "Dask": with_dask, "launcher": with_launcher}[sys.argv[1]](*sys.argv[2:])

"""The verbs of a dataset, against plain Python."""

import collections
import gzip
import operator
import random
from pathlib import Path

import pytest

import launcher

KEYS = [0, 1, 1.0, True, None, "", "a\tb\n", "\x1b", b"a", (1, "x"), (1.0, "x"), frozenset("ab"), 2**70, *range(2, 30)]


def grouped(pairs):
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def joined(left, right, unmatched):
    partners = grouped(right)
    return [(key, value + (partner or 0)) for key, value in left for partner in partners.get(key, unmatched)]


def add_partner(pair):
    return pair[0] + (pair[1] or 0)


# Each verb takes and gives pairs of a key and a number. It has a dataset's form and a list's, with a second input.
VERBS = {
    "map": (lambda d, _: d.map(lambda p: (p[0], p[1] * 2)), lambda a, _: [(k, v * 2) for k, v in a]),
    "filter": (lambda d, _: d.filter(lambda p: p[1] % 3), lambda a, _: [(k, v) for k, v in a if v % 3]),
    "flat_map": (
        lambda d, _: d.flat_map(lambda p: (p for _ in range(p[1] % 3))),
        lambda a, _: [p for p in a for _ in range(p[1] % 3)],
    ),
    "map_partitions": (lambda d, _: d.map_partitions(lambda ps: reversed(list(ps))), lambda a, _: a),
    "key_by": (
        lambda d, _: d.key_by(lambda p: p[1] % 5).map_values(operator.itemgetter(1)),
        lambda a, _: [(v % 5, v) for _, v in a],
    ),
    "union": (lambda d, e: d.union(e), operator.add),
    "reduce_by_key": (
        lambda d, _: d.reduce_by_key(operator.add),
        lambda a, _: [(k, sum(vs)) for k, vs in grouped(a).items()],
    ),
    "group_by_key": (
        lambda d, _: d.group_by_key().map_values(lambda vs: len(vs) + max(vs)),
        lambda a, _: [(k, len(vs) + max(vs)) for k, vs in grouped(a).items()],
    ),
    "join": (lambda d, e: d.join(e).map_values(add_partner), lambda a, b: joined(a, b, [])),
    "left_join": (lambda d, e: d.left_join(e).map_values(add_partner), lambda a, b: joined(a, b, [None])),
    "count_by_value": (
        lambda d, _: d.map(operator.itemgetter(0)).count_by_value(),
        lambda a, _: [(k, len(vs)) for k, vs in grouped(a).items()],
    ),
    "distinct": (lambda d, _: d.distinct(), lambda a, _: list(set(a))),
    "sort_by_key": (lambda d, _: d.sort_by_key(operator.itemgetter(1)), lambda a, _: a),
    "repartition": (lambda d, _: d.repartition(3), lambda a, _: a),
    "fan_out": (lambda d, _: d.fan_out(20), lambda a, _: a),
}


@pytest.mark.parametrize("seed", range(2 * len(VERBS)))
def test_a_random_chain_of_verbs_equals_plain_python(seed):
    generator = random.Random(seed)

    def random_pairs(most):
        return [(generator.choice(KEYS), generator.randint(-9, 9)) for _ in range(generator.choice([0, 3, most, most]))]

    pairs, others = random_pairs(150), random_pairs(40)
    dataset = launcher.parallelize(pairs).parallelism(generator.randint(1, 4))
    other = launcher.parallelize(others)
    names = [list(VERBS)[seed % len(VERBS)], *generator.choices(list(VERBS), k=3)]
    for name in names:
        on_dataset, on_list = VERBS[name]
        dataset, pairs = on_dataset(dataset, other), on_list(pairs, others)
    assert collections.Counter(dataset.collect()) == collections.Counter(pairs), names


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sort_is_in_one_order_over_all_partitions(reverse):
    generator = random.Random(1)
    records = [(generator.choice("abc"), generator.choice([int, float])(generator.gauss(0, 50))) for _ in range(3000)]
    ordered = launcher.parallelize(records).sort_by_key(lambda record: record, reverse=reverse).parallelism(5)
    assert ordered.collect() == sorted(records, reverse=reverse)


def test_shuffles_are_right_when_a_task_s_memory_fills_and_one_key_has_most_values():
    small = {"config": {"taskmanager.memory.process.size": "200m"}}
    pairs = launcher.parallelize([0]).flat_map(lambda _: ((n % 200_000, 1) for n in range(400_000)))
    assert pairs.reduce_by_key(operator.add).filter(lambda pair: pair[1] == 2).count(**small) == 200_000
    hot = launcher.parallelize([0]).flat_map(lambda _: (("hot", bytes([n]) * 2**20) for n in range(20)))
    assert hot.group_by_key().map_values(lambda values: len(set(values))).collect() == [("hot", 20)]


@pytest.mark.parametrize(("record", "message"), [(([1], 1), "a list cannot be a key"), ("ab", "needs pairs")])
def test_a_record_that_cannot_be_shuffled_is_named(record, message):
    records = launcher.parallelize([record])
    for shuffled in (records.reduce_by_key(max), records.group_by_key()):
        with pytest.raises(TypeError, match=message) as caught:
            shuffled.collect()
        assert caught.value.__cause__.item == repr(record)


def test_files_are_read_as_people_save_them(user):
    user.write("in/a.txt", b"\xef\xbb\xbfone\r\n\r\ntwo\x0c\xe2\x80\xa8!")
    user.write("in/b.txt.gz", gzip.compress(b"three\n"))
    user.write("in.csv", b'name;note\r\nada;"two\nlines"\r\n')
    assert launcher.read_lines("in").collect() == ["one", "", "two\x0c\u2028!", "three"]
    assert launcher.read_rows("in.csv").collect() == ['ada;"two\nlines"']
    assert launcher.read_lines("in.csv").format("lines").count() == 3
    assert launcher.read_byte_lines(["in/a.txt"]).collect()[0] == b"\xef\xbb\xbfone\r"
    whole = launcher.read_files(Path("in")).parallelism(1).collect()
    assert [(Path(path).name, content) for path, content in whole] == [
        (file.name, file.read_bytes()) for file in sorted(Path("in").iterdir())
    ]
    assert launcher.read_lines("absent/*").optional().count() == 0
    with pytest.raises(launcher.LauncherError, match=r"(?s)test_datasets.py.*absent"):
        launcher.read_lines("absent/*").count()


def test_a_file_that_is_not_text_is_named_and_can_be_skipped(user):
    user.write("in/good", "a\n")
    user.write("in/latin", b"caf\xe9\n")
    lines = launcher.read_lines("in").retries(0).tolerate(1).collect()
    assert lines == ["a"]
    [skipped] = lines.skipped
    assert skipped.item.endswith("in/latin") and "read_byte_lines" in str(skipped.error)


def test_an_output_has_a_line_for_each_record_and_is_replaced_only_on_request(user):
    launcher.parallelize([("a", 1), b"raw"]).union(launcher.parallelize([2.5])).write("out")
    assert sorted(user.lines_in("out")) == ["2.5", "a\t1", "raw"]
    with pytest.raises(launcher.LauncherError, match="overwrite"):
        launcher.parallelize([1]).write("out")
    launcher.parallelize([1]).parallelism(1).write("out", compression="gzip", overwrite=True)
    assert gzip.decompress(Path("out/part-00000.gz").read_bytes()) == b"1\n"


def test_tasks_can_write_files_and_replace_partitions():
    def save(days, folder):
        for day in days:
            (folder / f"day={day}").mkdir()
            (folder / f"day={day}/data").write_text(str(launcher.current_task().count))

    launcher.parallelize([1, 2]).write_files("table", save)
    launcher.parallelize([2, 3]).parallelism(1).write_partitions("table", save)
    assert [file.read_text() for file in sorted(Path("table").glob("*/data"))] == ["2", "1", "1"]


def test_the_writes_of_one_job_share_its_shuffles(user):
    sums = launcher.parallelize([("a", 1), ("a", 2)]).reduce_by_key(operator.add)
    with launcher.one_job(id="j") as outcome:
        sums.write("sums")
        sums.map_values(operator.neg).write("negated")
        with pytest.raises(launcher.LauncherError, match="one_job"):
            sums.count()
    assert (user.lines_in("sums"), user.lines_in("negated")) == (["a\t3"], ["a\t-3"])
    assert len(launcher.Job(outcome.job).status().stages) == 3

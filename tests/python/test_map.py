"""`map` and `map_batches`."""

import os
import time
from functools import partial
from pathlib import Path

import pytest

import launcher


def test_results_come_in_order_with_the_client_s_values():
    offset = 7
    assert launcher.map(lambda number: number + offset, range(5000)) == list(range(7, 5007))


def test_any_item_and_any_result_arrive_as_they_are():
    items = ["", " a ", "a\tb\n", "@", "\x1b0", "é\ud800", "\ufeffa\r", b"\n\x1b1", None, 2**70, {1: {2}}, [], "a", "a"]
    assert launcher.map(lambda item: item, items) == items


def test_no_items_give_no_results():
    assert launcher.map(abs, []) == []


def test_cheap_calls_share_tasks_unless_each_has_a_timeout():
    def tasks(**options):
        return launcher.map(lambda _: launcher.current_task().count, range(3000), **options)[0]

    assert (tasks(), tasks(timeout=60), tasks(batch=1000)) == (750, 3000, 3)


def test_items_beyond_the_size_of_a_list_travel_beside_it():
    items = [bytes([number]) * (24 << 20) for number in range(3)] + ["small"]
    assert launcher.map(lambda item: (len(item), item[-1]), items) == [(len(item), item[-1]) for item in items]


def test_a_class_is_built_once_for_each_worker_whatever_fails_and_outside_of_the_timeout():
    class Model:
        def __init__(self, factor):
            time.sleep(1.5)
            self.factor = factor
            Path(f"built-{os.getpid()}").touch(exist_ok=False)

        def __call__(self, number):
            return self.factor // number

    results = launcher.map(partial(Model, 12), [1, 0, 2, 0, 3], tolerate=2, backoff=0, timeout=1)
    assert results.succeeded() == [12, 6, 4]
    assert len(list(Path().glob("built-*"))) <= 2


def test_a_class_whose_instances_cannot_be_called_is_a_function():
    assert launcher.map(int, ["1", "2"]) == [1, 2]


def test_an_instance_comes_back_as_one_of_the_client_s_own_class():
    class Point:
        def __init__(self, x):
            self.x = x

        def doubled(self):
            return Point(2 * self.x)

    method = Point.doubled
    [point] = launcher.map(lambda point: point.doubled(), [Point(2)])
    assert (type(point), point.x, Point.doubled) == (Point, 4, method)


def test_a_skipped_item_keeps_its_place_and_its_exception(capsys):
    items = [{"n": number % 40} for number in range(300)]
    results = launcher.map(lambda item: 40 / item["n"], items, batch=16, tolerate="3%", retries=0)
    bad = list(range(0, 300, 40))
    assert [index for index, result in enumerate(results) if isinstance(result, launcher.Skipped)] == bad
    assert [(item.index, item.item, type(item.error)) for item in results.skipped] == [
        (index, {"n": 0}, ZeroDivisionError) for index in bad
    ]
    assert results.succeeded() == [40 / item["n"] for item in items if item["n"]]
    assert "has skipped 8" in capsys.readouterr().err
    assert [item.item for item in launcher.Job(results.job).skipped()] == ["{'n': 0}"] * 8


def test_each_item_of_a_batch_gets_its_own_retries():
    def flaky(number):
        if not Path(f"tried-{number}").exists():
            Path(f"tried-{number}").touch()
            raise ConnectionError
        return number

    assert launcher.map(flaky, range(16), batch=16, retries=1, backoff=0) == list(range(16))


def test_concurrency_limits_the_calls_at_once():
    def alone(_):
        Path("busy").touch(exist_ok=False)
        time.sleep(0.05)
        Path("busy").unlink()

    assert launcher.map(alone, range(8), concurrency=1, retries=0) == [None] * 8


def test_a_function_of_batches_gets_lists_and_must_answer_each_item():
    assert launcher.map_batches(lambda batch: [len(batch)] * len(batch), range(5), batch=2) == [2, 2, 2, 2, 1]
    with pytest.raises(ValueError, match="one result for each item"):
        launcher.map_batches(lambda batch: [], range(5), batch=2, retries=0)


def test_variables_secrets_and_files_reach_a_task_and_its_prints_are_masked(user, capsys):
    user.write("../secrets/db/password", "hunter2!")
    user.write("../elsewhere/table.txt", "content")

    def look(_):
        print("the password is", os.environ["PASSWORD"])
        return os.environ["PLAIN"], len(os.environ["PASSWORD"]), Path("table.txt").read_text()

    options = {"env": {"PLAIN": "${a}"}, "secrets": {"PASSWORD": "db/password"}, "files": "../elsewhere/table.txt"}
    assert launcher.map(look, [0], **options) == [("${a}", 8, "content")]
    assert "[look 0] the password is ******\n" in capsys.readouterr().err


def test_a_counter_counts_each_task_once():
    seen = launcher.counter("seen")

    def count(_):
        seen.add(2)
        assert launcher.current_task().attempt > 0

    launcher.map(count, range(3), backoff=0)
    assert seen.value == 6


def test_what_is_made_per_worker_is_never_sent():
    import threading

    lock = launcher.per_worker(threading.Lock)
    lock()
    assert len(set(launcher.map(lambda _: (os.getpid(), id(lock())), range(10)))) <= 2


def test_defaults_apply_until_a_call_overrides_them():
    launcher.configure(env={"A": "1", "B": "1"}, workers=1)
    assert launcher.map(os.getenv, "AB", env={"B": "2"}) == ["1", "2"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"memroy": "1Gi"}, TypeError, "did you mean `memory`"),
        ({"target": "k9s"}, launcher.LauncherError, "k9s"),
        ({"memory": "lots"}, launcher.LauncherError, "lots"),
        ({"id": "Not An Id"}, launcher.LauncherError, "is no id"),
        ({"resume": "j"}, launcher.LauncherError, "checkpoint.dir"),
        ({"secrets": {"A": "hunter2"}}, ValueError, "NAME/KEY"),
        ({"files": ["absent"]}, launcher.LauncherError, "absent"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_created(options, error, message):
    with pytest.raises(error, match=message):
        launcher.map(abs, [1], **options)
    assert launcher.list_jobs() == []

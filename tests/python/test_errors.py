"""What the client raises when a task fails, or a value cannot be sent."""

import os
import sqlite3
import subprocess
import sys
import threading
import urllib.error
from pathlib import Path

import pytest

import launcher


def raised_by(function, items=(1,), **options):
    with pytest.raises(Exception) as caught:
        launcher.map(function, items, **{"retries": 0} | options)
    return caught.value


def test_an_exception_has_its_type_its_traceback_and_its_item():
    def price(order):
        return order["price"]

    orders = [{"price": number} for number in range(3000)]
    orders[1234] = {"cost": 1}
    error = raised_by(price, orders)
    assert (type(error), error.args) == (KeyError, ("price",))
    origin = error.__cause__
    assert (origin.index, origin.item) == (1234, {"cost": 1})
    assert 'test_errors.py", line' in str(origin) and 'return order["price"]' in str(origin)
    assert launcher.Job(origin.job).status().state == "FAILED"


def test_one_failure_more_than_is_tolerated_is_raised():
    assert type(raised_by(lambda number: 1 / number, [0, 1, 0], tolerate=1)) is ZeroDivisionError


def test_exceptions_that_pickle_badly_keep_their_type_and_their_message():
    class Formats(Exception):
        def __init__(self, code):
            super().__init__(f"code {code}")
            self.code = code

    class NeedsTwo(Exception):
        def __init__(self, left, right):
            super().__init__(left + right)

    class HoldsLock(Exception):
        def __init__(self):
            super().__init__("locked")
            self.lock = threading.Lock()

    def fail(kind):
        raise {
            0: Formats(7),
            1: NeedsTwo("a", "b"),
            2: HoldsLock(),
            3: OSError(2, "gone", "a"),
            4: ValueError("x" * 10**5),
        }[kind]

    errors = [item.error for item in launcher.map(fail, range(5), tolerate=5, retries=0).skipped]
    assert [type(error) for error in errors] == [Formats, NeedsTwo, HoldsLock, FileNotFoundError, ValueError]
    assert [str(error)[:22] for error in errors] == ["code 7", "ab", "locked", "[Errno 2] gone: 'a'", "x" * 22]
    assert errors[0].code == 7


@pytest.mark.parametrize("message", ["wrong: {PASSWORD}", "https://host/a?signature=hunter2!"])
def test_an_exception_with_a_secret_keeps_only_its_type_and_its_masked_text(user, message):
    user.write("../secrets/db/password", "hunter2!")
    secrets = {"PASSWORD": "db/password"} if "{" in message else {}

    def log_in(_):
        raise PermissionError(message.format(**os.environ))

    error = raised_by(log_in, secrets=secrets)
    assert type(error) is PermissionError
    assert message[:6] in str(error) and "hunter2" not in f"{error} {error.__cause__}"


@pytest.mark.parametrize("padding", [900, 1900, 3000, 99_000])
def test_no_part_of_a_long_secret_shows_where_a_message_is_cut(user, padding):
    user.write("../secrets/db/key", "hunter2!" * 300)

    def log_in(_):
        raise PermissionError("x" * padding + os.environ["KEY"] + "x" * padding)

    error = raised_by(log_in, secrets={"KEY": "db/key"})
    assert type(error) is PermissionError
    assert "hunter2" not in f"{error} {error.__cause__} {launcher.Job(error.__cause__.job).status()}"


def test_exceptions_that_are_large_or_hold_a_connection_keep_their_class_and_their_message():
    def fail(kind):
        raise [
            urllib.error.HTTPError("http://host", 404, "gone", {}, sys.stdin),
            subprocess.CalledProcessError(3, "convert", output=b"x" * 10**7),
            UnicodeDecodeError("utf-8", b"\xff" * 10**5, 0, 1, "bad"),
        ][kind]

    web, process, text = (item.error for item in launcher.map(fail, range(3), tolerate=3, retries=0).skipped)
    assert (type(web), web.code, str(web)) == (urllib.error.HTTPError, 404, "HTTP Error 404: gone")
    assert (type(process), process.returncode) == (subprocess.CalledProcessError, 3)
    assert isinstance(text, UnicodeDecodeError) and "byte 0xff" in str(text)


def test_a_function_whose_body_a_call_would_not_run_is_refused():
    async def fetch(_):
        pass

    def generate(*_):
        yield

    assert "asyncio.run" in str(raised_by(fetch))
    with pytest.raises(TypeError, match="yield"):
        launcher.parallelize([1]).filter(generate)
    with pytest.raises(TypeError, match="yield"):
        launcher.parallelize([1]).write_files("out", generate)


def test_a_batch_s_results_are_not_taken_from_a_mapping_s_keys():
    with pytest.raises(TypeError, match="has returned a dict"):
        launcher.map_batches(lambda items: dict.fromkeys(items), "ab", batch=2, retries=0)


def test_a_thread_that_a_failed_attempt_has_left_takes_nothing_from_the_retry(user):
    user.write("lines.txt", "a line\n" * 500_000)

    def count(records):
        if launcher.current_task().attempt == 0:

            def drain():
                while (task := launcher.current_task()) is None or task.attempt == 0:
                    pass
                list(records)

            sys.leftover = threading.Thread(target=drain)
            sys.leftover.start()
            raise ValueError
        sys.leftover.join()
        return [sum(1 for _ in records)]

    assert launcher.read_lines("lines.txt").map_partitions(count).collect(workers=1) == [500_000]


def test_a_crash_an_exit_and_a_hang_are_failures_of_the_job():
    crash = raised_by(lambda code: os._exit(code), [9])
    assert (type(crash), crash.failure.exit_code, crash.failure.input) == (launcher.JobError, 9, "9")
    assert type(raised_by(sys.exit)) is launcher.JobError
    assert "`timeout`" in str(raised_by(lambda _: threading.Event().wait(), timeout=0.2))


def test_stop_iteration_never_ends_a_task_early():
    assert type(raised_by(lambda _: next(iter([])))) is StopIteration
    with pytest.raises(RuntimeError, match="StopIteration"):
        launcher.parallelize([1]).map(lambda _: next(iter([]))).retries(0).collect()


@pytest.mark.parametrize("error", [launcher.PermanentError, NameError, LookupError])
def test_some_errors_are_not_worth_a_retry(error):
    def fail(_):
        Path(f"attempt-{launcher.current_task().attempt}").touch()
        raise error("no")

    assert type(raised_by(fail, retries=3, no_retry=LookupError)) is error
    assert os.listdir() == ["attempt-0"]


def test_no_item_is_skipped_for_a_class_that_cannot_be_built():
    class Model:
        def __init__(self):
            Path("weights.bin").read_bytes()

        def __call__(self, item):
            return item

    assert type(raised_by(Model, tolerate="100%")) is FileNotFoundError


def test_a_result_that_cannot_be_pickled_names_its_item():
    error = raised_by(lambda _: threading.Lock(), ["a"])
    assert (type(error), error.__cause__.item) == (TypeError, "a")


def test_a_task_cannot_start_a_job():
    assert "__main__" in str(raised_by(lambda _: launcher.map(abs, [1])))


def test_a_value_that_cannot_be_pickled_is_named_before_anything_is_created():
    class Store:
        def __init__(self):
            self.itself = [self]
            self.connections = {"main": sqlite3.connect(":memory:")}

    store = Store()

    def helper():
        return store

    def score(_):
        return helper()

    error = raised_by(score)
    assert type(error) is launcher.PicklingError
    assert str(error).startswith("`store.connections['main']`, which `score` uses, is a Connection")
    assert str(raised_by(abs, [1, (2, threading.Lock())])).startswith("`items[1][1]` is a lock")
    assert launcher.list_jobs() == []
    store.connections["main"].close()


def test_a_step_s_error_names_its_record_and_its_file(user):
    user.write("numbers.txt", "1\ntwo\n3\n")
    with pytest.raises(ValueError, match="invalid literal") as caught:
        launcher.read_lines("numbers.txt").flat_map(lambda line: (int(word) for word in [line])).retries(0).count()
    assert caught.value.__cause__.item == "'two'"
    assert "numbers.txt" in str(caught.value.__cause__)

"""Ids and checkpoints, from one process to the next."""

import os

import pytest

# It has all that pickles differently in each process: a class of `__main__`, and sets of texts.
SCRIPT = """
    import dataclasses, enum, pathlib, sys, typing
    import launcher
    import helper

    T = typing.TypeVar("T")
    STOP_WORDS = {"a", "an", "the", "of", "in"}

    class Size(enum.Enum):
        SMALL = 1

    @dataclasses.dataclass
    class Page(typing.Generic[T]):
        name: str
        tags: set

    def work(page):
        with open("calls", "a") as calls:
            calls.write(page.name)
        assert not pathlib.Path(page.name + ".bad").exists() and page.name not in {"x", "y", "z"}
        return Page(page.name * helper.TIMES, page.tags - STOP_WORDS), Size.SMALL

    pages = [Page(name, {"the", "of", "in", "sea"}) for name in sys.argv[1]]
    results = launcher.map(work, pages, retries=0, tolerate=1, **eval(sys.argv[2]))
    print(*(page.name for page, size in results.succeeded() if page.tags == {"sea"} and size is Size.SMALL))
"""
RESUMING = "dict(resume='j', checkpoints='../saved', config={'checkpoint.keep': True})"


@pytest.fixture
def run(user, monkeypatch):
    """Returns a function that gives what the script has printed, and the items that it has worked on."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    user.write("job.py", SCRIPT)
    user.write("helper.py", "TIMES = 1")

    def run(names, options=RESUMING):
        user.write("calls", "")
        printed = user.run("python", "job.py", names, options).stdout.strip()
        with open("calls") as calls:
            return printed, "".join(sorted(calls.read()))

    return run


def test_only_the_items_that_failed_or_are_new_run_again(user, run):
    user.write("b.bad", "")
    assert run("abc") == ("a c", "abc")
    os.remove("b.bad")
    user.write("job.py", "\n    # This moves every line.\n" + SCRIPT)
    assert run("dcba") == ("d c b a", "bd")


def test_a_change_to_the_function_its_values_or_its_modules_runs_all_again(user, run):
    assert run("ab") == ("a b", "ab")
    user.write("helper.py", "TIMES = 2")
    assert run("ab") == ("aa bb", "ab")
    user.write("job.py", SCRIPT.replace('"an", ', ""))
    assert run("ab") == ("aa bb", "ab")
    user.write("job.py", SCRIPT.replace('"an", ', "").replace("helper.TIMES", "helper.TIMES + '!'"))
    assert run("ab") == ("aa! bb!", "ab")


def test_an_id_returns_its_job_s_result_and_refuses_another_job(user, run):
    assert run("ab", "dict(id='j')") == ("a b", "ab")
    assert run("ab", "dict(id='j')") == ("a b", "")
    assert "LauncherError" in user.run("python", "job.py", "ac", "dict(id='j')", exits=1).stderr
    assert run("ac", "dict(id='j', rerun=True)") == ("a c", "ac")


def test_a_fix_to_a_later_stage_keeps_the_earlier_one(user):
    script = """
        import launcher, operator

        def first(number):
            open("calls", "a").write("x")
            return number % 2, number

        sums = launcher.parallelize(range(4)).map(first).reduce_by_key(operator.add)
        print(sorted(sums.map(lambda pair: pair[1] / DIVISOR).retries(0).collect(resume="j", checkpoints="../saved")))
    """
    user.write("job.py", script.replace("DIVISOR", "0"))
    user.run("python", "job.py", exits=1)
    user.write("job.py", script.replace("DIVISOR", "2"))
    assert user.run("python", "job.py").stdout == "[1.0, 2.0]\n"
    assert os.path.getsize("calls") == 4


def test_rerun_repeats_a_finished_job_that_resume_would_return(run):
    options = "dict(resume='j', checkpoints='../saved', rerun={})"
    assert run("ab", options.format(False)) == ("a b", "ab")
    assert run("ab", options.format(False)) == ("a b", "")
    assert run("ab", options.format(True)) == ("a b", "ab")


def test_another_release_of_a_package_runs_all_again(user, run):
    user.write("helper-1.dist-info/RECORD", "helper.py,,\n")
    for version in (1, 2):
        user.write("helper-1.dist-info/METADATA", f"Name: helper\nVersion: {version}\n")
        assert run("ab") == ("a b", "ab")

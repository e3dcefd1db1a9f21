"""The places from which people run Python: a script, a REPL, a terminal and `launcher run`."""

import json
import os
import pty
import signal
from pathlib import Path

import pytest

import launcher

SCRIPT = """
    import dataclasses, sys
    import launcher
    import helper

    @dataclasses.dataclass
    class Square:
        area: int

    print("main runs", *sys.argv[1:], flush=True)
    first = launcher.map(lambda side: Square(helper.square(side)), [1, 2])
    print(first, launcher.map(lambda square: square.area + 1, first))
    launcher.parallelize([("a", 1)]).print()
"""
ENDLESS = """
    import pathlib, time
    import launcher

    def wait(_):
        pathlib.Path("begun").touch()
        time.sleep(600)

    launcher.map(wait, [0], id="j")
"""


@pytest.mark.parametrize("command", [["python"], ["launcher", "run"]])
def test_a_script_s_main_runs_once_and_finds_its_modules(user, command):
    user.write("project/job.py", SCRIPT)
    user.write("project/helper.py", "def square(side): return side * side")
    ended = user.run(*command, "project/job.py", "--flag")
    assert ended.stdout == "main runs --flag\n[Square(area=1), Square(area=4)] [2, 5]\na\t1\n"


def test_a_job_that_goes_well_says_nothing(user):
    assert user.run("python", "-c", "import launcher; launcher.map(abs, [1])").stderr == ""


def test_the_command_line_names_and_configures_a_script_s_jobs(user):
    user.write("job.py", "import launcher\nfor _ in 'ab': print(launcher.parallelize([1]).collect().job)")
    ended = user.run("launcher", "run", "--id", "j", "-p", "3", "-o", "json", "job.py")
    assert "j\n" in ended.stderr and "j-2\n" in ended.stderr
    assert json.loads(ended.stdout)["stages"][0]["tasks"]["total"] == 3
    assert "parallelize at job.py:2" in user.run("launcher", "info", "job.py").stdout


def test_a_script_can_leave_its_job_running(user):
    user.write("job.py", "import launcher\nlauncher.parallelize([1]).write('out')")
    user.run("launcher", "run", "--detached", "--id", "j", "job.py")
    launcher.Job("j").wait()
    assert user.lines_in("out") == ["1"]


def test_a_script_s_task_can_be_replayed_after_a_fix(user):
    user.write("job.py", "import launcher\nlauncher.map(lambda n: 1 / n, [1, 0], retries=0)")
    assert "ZeroDivisionError" in user.run("launcher", "run", "--id", "j", "job.py", exits=1).stderr
    user.write("job.py", "import launcher\nlauncher.map(lambda n: print('got', n), [1, 0])")
    assert "got 0" in user.run("launcher", "replay", "j", "--stage", "lambda", "--task", "1").stderr


def test_a_repl_goes_on_after_a_failure(user):
    lines = ["import launcher", "def f(n): return 1 / n", "", "launcher.map(f, [0], retries=0)", "launcher.map(f, [2])"]
    ended = user.run("python", "-i", stdin="\n".join(lines) + "\n")
    assert (ended.stdout, "ZeroDivisionError" in ended.stderr) == ("[0.5]\n", True)


def test_a_module_that_is_on_no_path_travels_whole(user):
    user.write("hidden/plugin.py", "FACTOR = 3\ndef triple(n): return FACTOR * n")
    script = """
        import importlib.util, sys, launcher
        spec = importlib.util.spec_from_file_location("plugin", "hidden/plugin.py")
        plugin = sys.modules["plugin"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(plugin)
        print(launcher.map(plugin.triple, [2]))
    """
    user.write("job.py", script)
    assert user.run("python", "job.py").stdout == "[6]\n"


def test_threads_can_run_jobs_at_once():
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda n: launcher.map(abs, [-n]), range(3))) == [[0], [1], [2]]


def test_a_terminal_gets_a_bar(user):
    screen, terminal = pty.openpty()
    process = user.start("python", "-c", "import launcher; launcher.map(abs, range(5), id='j')", stderr=terminal)
    process.communicate()
    assert b"\rj [====================] 5/5 items" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("command", [["python"], ["launcher", "run"]])
def test_ctrl_c_cancels_the_job(user, command):
    user.write("job.py", ENDLESS)
    # A shell ignores Ctrl-C in what it starts in the background, as this suite may be.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = user.start(*command, "job.py", start_new_session=True)
    signal.signal(signal.SIGINT, handler)
    user.wait_until(Path("begun").exists)
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert process.returncode in (130, -signal.SIGINT)
    assert launcher.Job("j").status().state == "CANCELED"


def test_a_killed_script_s_job_is_cancelled(user):
    user.write("job.py", ENDLESS)
    process = user.start("python", "job.py")
    user.wait_until(Path("begun").exists)
    process.kill()
    process.communicate()
    with pytest.raises(launcher.JobError, match="cancelled"):
        launcher.Job("j").wait(timeout=60)


def test_a_script_under_launcher_run_goes_on_after_a_request_that_fails_or_that_it_gives_up(user):
    script = """
        import os, signal, time, launcher
        try:
            launcher.map(abs, [-1], env={"A": object()})
        except TypeError:
            print(launcher.map(str, [2, 3]))

        def give_up(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, give_up)
        script = os.getpid()
        try:
            launcher.map(lambda _: (os.kill(script, signal.SIGALRM), time.sleep(600)), [0], id="j")
        except TimeoutError:
            print("gave up")
    """
    user.write("job.py", script)
    assert user.run("launcher", "run", "job.py", exits=1).stdout == "['2', '3']\ngave up\n"
    assert launcher.Job("j").status().state == "CANCELED"

"""The client for job files."""

import pytest

import launcher

JOB = """
    params: {names: [a], greeting: hello}
    stages:
      greet:
        each: ${names}
        retries: 0
        run: |
          echo working >&2
          case $LAUNCHER_ITEM in slow) sleep 600 ;; bad) exit 1 ;; esac
          echo "$greeting $LAUNCHER_ITEM$MARK"
"""


@pytest.fixture(autouse=True)
def job_file(user):
    user.write("job.yaml", JOB)


def test_a_submitted_job_is_waited_for_and_gives_its_status_its_logs_and_its_result():
    params = {"names": ["a b", "c,d"], "greeting": "-- $(hi)"}
    job = launcher.submit("job.yaml", params=params, config={"containerized.taskmanager.env": {"MARK": "!"}})
    status = job.wait()
    assert (status.state, status.stages[0].tasks.finished) == ("FINISHED", 2)
    assert status.submitted_at <= status.ended_at
    assert job.printed() == b"-- $(hi) a b!\n-- $(hi) c,d!\n"
    assert job.logs(stage="greet", task=1) == "[greet 1] working\n"
    assert [listed.id for listed in launcher.list_jobs()] == [job.id]


def test_a_wait_can_time_out_and_a_job_be_cancelled():
    job = launcher.submit("job.yaml", params={"names": "slow"}, id="j")
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.3)
    assert job.status().ended_at is None
    assert launcher.Job("j").cancel().state == "CANCELED"
    with pytest.raises(launcher.JobError, match="cancelled"):
        job.wait()


def test_a_failure_is_raised_and_a_workflow_s_retry_resumes_the_job():
    options = {"id": "j", "resume": "j", "checkpoints": "../saved"}
    with pytest.raises(launcher.JobError) as caught:
        launcher.run("job.yaml", params={"names": "bad"}, **options)
    assert (caught.value.job, caught.value.failure.exit_code) == ("j", 1)
    assert launcher.run("job.yaml", **options).printed() == b"hello a\n"


def test_a_list_in_the_options_arrives_whole(user):
    user.write("it's;a file", "content\n")
    user.write("job.yaml", "stages: {a: {run: cat it*}}")
    assert launcher.run("job.yaml", config={"yarn.ship-files": ["it's;a file"]}).printed() == b"content\n"


def test_a_refusal_has_the_launcher_s_words():
    with pytest.raises(launcher.LauncherError, match="greetnig"):
        launcher.submit("job.yaml", params={"greetnig": "x"})
    with pytest.raises(launcher.LauncherError, match="absent"):
        launcher.Job("absent").status()

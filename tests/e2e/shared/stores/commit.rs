//! Output counts once, and nothing temporary stays, in a store that has no rename.

use super::server::Server;
use crate::support::{Hold, User, eventually};

/// Enough for an upload in parts.
const LARGE: usize = 20_000_000;

fn with_old_output(job: &str) -> (User, Server) {
    let user = User::with_job(job);
    let server = Server::start(&user);
    ["_SUCCESS", "part-00000", "part-00099", "deep/old"]
        .iter()
        .for_each(|name| user.write(&format!("out/{name}"), "old"));
    server.upload(&user, "out");
    (user, server)
}

#[test]
fn retries_speculation_and_a_killed_task_manager_leave_only_the_winners() {
    let user = User::with_job(&format!(
        r"
stages:
  a:
    parallelism: 6
    write: s3://data/out
    run: |
      case $LAUNCHER_TASK.$LAUNCHER_ATTEMPT in
        0.0) echo wrong > $LAUNCHER_OUTPUT/wrong; head -c {LARGE} /dev/zero; exit 1;;
        1.0) head -c {LARGE} /dev/zero; echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600;;
        2.0) head -c {LARGE} /dev/zero; sleep 600;;
        3.*) {{ yes || true; }} | head -c {LARGE};;
        *) echo $LAUNCHER_TASK;;
      esac"
    ));
    let server = Server::start(&user);
    let speculation =
        "-Dexecution.batch.speculative.enabled=true -Dslow-task-detector.execution-time.baseline-ratio=0.9";
    let run = user.start(&format!("run --id j -Dtaskmanager.count=3 {speculation} job.yaml"));
    let victim = user.await_log("j", "held on");
    eventually("an unfinished upload", || (server.unfinished_uploads() > 0).then_some(()));
    user.place.kill_task_manager("j", &victim);
    run.wait().exits(0);
    user.place.await_released("j");

    let parts = (0..6).map(|task| format!("out/part-0000{task}"));
    assert_eq!(server.keys(), ["out/_SUCCESS".to_owned()].into_iter().chain(parts).collect::<Vec<_>>());
    assert_eq!(server.unfinished_uploads(), 0);
    server.download(&user, "out");
    assert!(user.parts("out") == format!("0\n1\n2\n{}4\n5\n", "y\n".repeat(LARGE / 2)).as_bytes());
}

#[test]
fn a_successor_completes_a_commit_that_cancel_cannot_undo() {
    let (user, server) =
        with_old_output("stages: {a: {parallelism: 4, run: 'echo $LAUNCHER_TASK', write: 's3://data/out'}}");
    server.gate.watch_for("x-amz-copy-source", Some(3));
    let run = user.start("run --id j -Doutput.overwrite=true job.yaml");
    server.gate.await_stop();
    assert!(!server.keys().contains(&"out/_SUCCESS".to_owned()));
    let cancel = user.start("cancel j");
    user.place.kill_job_manager("j");
    run.wait().exits(0);
    cancel.wait().exits(0).says("was already FINISHED");
    assert_eq!(user.status("j")["state"], "FINISHED");
    assert_eq!(user.events("j", "jobmanager").len(), 2);
    assert_eq!(
        server.keys(),
        ["_SUCCESS", "part-00000", "part-00001", "part-00002", "part-00003"]
            .map(|name| format!("out/{name}"))
    );
    server.download(&user, "out");
    assert_eq!(user.parts("out"), b"0\n1\n2\n3\n");
}

#[test]
fn a_commit_outlasts_a_store_s_outage() {
    let (user, server) = with_old_output("stages: {a: {run: echo new, write: 's3://data/out'}}");
    server.gate.refuse("x-amz-copy-source");
    let run = user.start("run -Doutput.overwrite=true job.yaml");
    run.await_output("still trying to commit");
    assert!(server.keys().contains(&"out/part-00099".to_owned()));
    server.gate.watch_for("x-amz-copy-source", None);
    run.wait().exits(0);
    assert_eq!(server.keys(), ["out/_SUCCESS", "out/part-00000"]);
}

#[test]
fn a_job_that_is_refused_or_fails_leaves_earlier_output_untouched() {
    let (user, server) = with_old_output(&format!(
        r"
stages:
  a:
    parallelism: 3
    retries: 0
    write: s3://data/out
    run: |
      case $LAUNCHER_TASK in
        0) head -c {LARGE} /dev/zero; sleep 600;;
        1) echo done;;
        2) sleep 2; exit 7;;
      esac"
    ));
    user.write("own-input.yaml", "stages: {a: {read: 'S3A://data//out/part-*', write: 's3://data/out/'}}");
    let before = server.keys();
    user.launcher("run job.yaml").exits(1).says("the output s3://data/out already exists");
    user.launcher("run -Doutput.overwrite=true own-input.yaml").exits(1).says("which the job uses");
    user.launcher("run --id j -Doutput.overwrite=true job.yaml").exits(1).says("exited with code 7");
    user.place.await_released("j");
    assert_eq!((server.keys(), server.unfinished_uploads()), (before, 0));
    server.download(&user, "out");
    assert_eq!(std::fs::read_to_string(user.path("out/part-00000")).unwrap(), "old");
}

#[test]
fn a_resumed_job_takes_its_finished_stage_from_the_bucket() {
    let job = r"
config: {checkpoint.dir: 's3://data/checkpoints'}
stages:
  first: {parallelism: 2, run: 'echo ran >&2; echo $LAUNCHER_TASK > $LAUNCHER_OUTPUT/0/n; seq 3', write: 's3://data/out'}
  second: {from: {first: files}, retries: 0, run: 'cat $LAUNCHER_INPUTS/first/*/typo'}";
    let user = User::with_job(job);
    let server = Server::start(&user);
    user.launcher("run --id j job.yaml").exits(1).says("--resume j");
    user.place.await_released("j");
    user.write("job.yaml", job.replace("typo", "n"));
    user.launcher("run --resume j job.yaml").exits(0).prints("0\n1\n").says("stage first: 2 tasks restored");
    assert!(!user.launcher("logs j").exits(0).stdout().contains("ran"));
    assert_eq!(server.keys(), ["out/_SUCCESS", "out/part-00000", "out/part-00001"]);
    server.download(&user, "out");
    assert_eq!(user.parts("out"), b"1\n2\n3\n1\n2\n3\n");
    user.launcher("run --resume other -Doutput.overwrite=true job.yaml")
        .exits(1)
        .says("there is nothing to resume in s3://data/checkpoints/other");
}

#[test]
fn of_two_jobs_that_write_one_prefix_one_fails_or_both_take_turns() {
    let user = User::new();
    let server = Server::start(&user);
    for (round, overwrite) in [("a", false), ("b", true)] {
        let hold = Hold::new(&user);
        let start = |id: &str, script: &str| {
            let stage = format!("{{parallelism: 2, run: '{script}; echo {id}', write: 's3://data/out'}}");
            user.write(&format!("{id}.yaml"), format!("stages: {{a: {stage}}}"));
            user.start(&format!("run --id {id}-{round} -Doutput.overwrite={overwrite} {id}.yaml"))
        };
        let second = start("second", &hold.script);
        second.await_output("stage a RUNNING");
        // The first job is held in mid-commit until the second waits for it.
        server.gate.refuse("x-amz-copy-source");
        let first = start("first", "true");
        first.await_output("still trying to commit");
        hold.release();
        second.await_output("to end its commit to s3://data/out");
        server.gate.watch_for("x-amz-copy-source", None);

        first.wait().exits(0);
        let second = second.wait();
        server.download(&user, "out");
        if overwrite {
            second.exits(0);
            assert_eq!(user.parts("out"), b"second\nsecond\n");
        } else {
            second.exits(1).says("already exists");
            assert_eq!(user.parts("out"), b"first\nfirst\n");
        }
        assert_eq!(server.keys(), ["out/_SUCCESS", "out/part-00000", "out/part-00001"]);
    }
}

#[test]
fn a_successor_that_finds_staged_files_gone_fails_the_job() {
    let (user, server) = with_old_output("stages: {a: {run: printf new, write: 's3://data/out'}}");
    server.gate.watch_for("x-amz-copy-source", Some(1));
    let run = user.start("run --id j -Doutput.overwrite=true job.yaml");
    server.gate.await_stop();
    server.keys().iter().filter(|key| key.contains(".launcher-")).for_each(|key| server.delete(key));
    user.place.kill_job_manager("j");
    run.wait().exits(1).says("the job's files are gone");
    assert!(!server.keys().contains(&"out/_SUCCESS".to_owned()));
}

#[test]
fn a_prefix_that_cannot_be_written_or_locked_is_found_before_any_task_runs() {
    let user = User::with_job("stages: {a: {run: echo new, write: 's3://data/out'}}");
    let server = Server::start(&user);
    server.gate.answer("PUT /data/out/", "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n", usize::MAX);
    user.launcher("run --id denied job.yaml").exits(1).says("cannot write s3://data/out");
    server.gate.answer(
        "if-none-match: *",
        "HTTP/1.1 200 OK\r\nETag: \"0\"\r\nContent-Length: 0\r\n\r\n",
        usize::MAX,
    );
    user.launcher("run --id careless job.yaml")
        .exits(1)
        .says("ignores the condition")
        .says("AWS_CONDITIONAL_PUT=disabled");
    for id in ["denied", "careless"] {
        assert_eq!(user.transitions(id, "a"), ["WAITING 0", "CANCELED 0"]);
    }

    user.launcher("run -Dcontainerized.taskmanager.env.AWS_CONDITIONAL_PUT=disabled job.yaml").exits(0);
    assert_eq!(server.keys(), ["out/_SUCCESS", "out/part-00000"]);
}

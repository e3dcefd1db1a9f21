//! How Flink jobs fail, which is the same on every target.

use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::flink::job_id;
use crate::support::{User, eventually};

#[test]
fn an_exception_in_main_is_the_reason() {
    let (user, _) = User::with_flink();
    let run = user.launcher("run -o json job.jar -yd $HOME *").exits(1);
    assert_eq!(run.json()["reason"], "java.lang.IllegalArgumentException: no input in [-yd|$HOME|*]");
    user.launcher("run -c Missing job.jar").exits(1).says("ClassNotFoundException: Missing");
}

#[test]
fn an_exception_in_a_task_fails_its_stage() {
    let (user, _) = User::with_flink();
    user.write("in.txt", "poison\n");
    let run = user.launcher("run --id j -yt words.jar job.jar --input in.txt --output out").exits(1);
    run.says("task 0, attempt 0 threw java.lang.IllegalStateException: a poisoned line").says("at Words.of");
    let status = user.status("j");
    assert_eq!(status["reason"], "java.lang.IllegalStateException: a poisoned line");
    let stage = &status["stages"][0];
    assert_eq!((&stage["state"], &stage["tasks"]["failed"]), (&"FAILED".into(), &1.into()));
}

#[test]
fn a_failed_savepoint_leaves_the_job_running_and_a_lost_flink_job_manager_ends_it() {
    let (user, _) = User::with_flink();
    let id = job_id(&user.launcher("run -d -c Tally job.jar 1").exits(0).stdout());
    user.await_tallies(&id, 1);
    user.write("file", "");
    user.launcher(&format!("stop {id}")).exits(1).says("the savepoint failed").says("savepoint-dir");
    user.launcher(&format!("savepoint {id} file/below")).exits(1).says("the savepoint failed");

    let page = user.status(&id)["flink"]["webInterface"].take();
    user.place.kill_task_manager(&id, page.as_str().unwrap().split(':').next().unwrap());
    user.launcher(&format!("status {id} --follow"))
        .exits(1)
        .says("Flink's JobManager was lost; without `high-availability.type`");
    user.place.await_released(&id);
}

#[test]
fn a_failure_while_the_launcher_s_job_manager_is_away_reaches_its_successor() {
    let (user, _) = User::with_flink();
    let id = job_id(&user.launcher("run -d job.jar").exits(0).stdout());
    user.await_log(&id, "Starting standalonejob");
    let job_manager = user.place.processes(&id, "local-jobmanager")[0];
    kill_process(job_manager, Signal::STOP).unwrap();
    eventually("Flink's JobManager to end", || {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
        (!String::from_utf8_lossy(&listing).contains(&format!("--job-id {id}"))).then_some(())
    });
    kill_process(job_manager, Signal::KILL).unwrap();
    user.launcher(&format!("status {id} --follow")).exits(1).says("no input in []");
}

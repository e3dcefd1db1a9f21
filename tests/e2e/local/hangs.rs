//! Whatever stands still, a job ends or recovers within a bound, and says why.

use std::fs::File;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, kill_process};

use crate::support::User;

const NEEDS_SECRET: &str = "stages: {a: {env: {KEY: {secret: api, key: key}}, retries: 0, run: echo $KEY}}";

#[test]
fn a_job_manager_that_stands_still_is_replaced_and_cancel_needs_none() {
    let user = User::with_job(
        "params: {go: null}\nstages: {a: {run: 'echo begun >&2; until [ -e $go ]; do sleep 0.1; done; echo $LAUNCHER_ATTEMPT'}}",
    );
    user.configure("heartbeat.timeout: 3 s\nheartbeat.interval: 200 ms\n");
    for (id, options) in [("replaced", ""), ("cancelled", "-Dheartbeat.timeout=10min")] {
        user.launcher(&format!("run -d --id {id} {options} job.yaml --go {}", user.path("go").display()))
            .exits(0);
        user.await_log(id, "begun");
        kill_process(user.place.processes(id, "local-jobmanager")[0], Signal::STOP).unwrap();
    }
    user.write("go", "");
    let cancel = user.start("cancel cancelled");
    user.launcher("logs replaced --printed --follow").exits(0).prints("0\n");
    assert_eq!(user.events("replaced", "jobmanager").len(), 2);
    cancel.wait().exits(0).says("is cancelled");
    user.place.await_released("cancelled");
}

#[test]
fn a_secret_that_does_not_come_loses_no_task_manager_and_is_named() {
    let user = User::with_job(NEEDS_SECRET);
    user.configure(&format!("local.secrets.dir: {}\nclient.timeout: 4 s\n", user.path("secrets").display()));
    user.configure("heartbeat.timeout: 2 s\nheartbeat.interval: 200 ms\n");
    std::fs::create_dir_all(user.path("secrets/api")).unwrap();
    mkfifoat(CWD, user.path("secrets/api/key"), Mode::RWXU).unwrap();

    let run = user.launcher("run --id j job.yaml").exits(1);
    run.says("waiting for the job's secrets")
        .says("could not read the job's secrets within `client.timeout` (4 s)");
    assert!(user.events("j", "taskmanager").iter().all(|event| event["state"] != "LOST"));
}

#[test]
fn a_failed_read_of_a_secret_is_tried_again() {
    let user = User::with_job(NEEDS_SECRET);
    user.configure(&format!("local.secrets.dir: {}\n", user.path("secrets").display()));
    std::fs::create_dir_all(user.path("secrets/api")).unwrap();
    // Reading the start of this file gives an I/O error.
    std::os::unix::fs::symlink("/proc/self/mem", user.path("secrets/api/key")).unwrap();

    let run = user.start("run job.yaml");
    run.await_output("waiting for the job's secrets");
    user.write("secrets/api/new", "hunter2");
    std::fs::rename(user.path("secrets/api/new"), user.path("secrets/api/key")).unwrap();
    run.wait().exits(0).prints("hunter2\n");
}

#[test]
fn cancel_and_the_timeout_work_while_a_store_gives_no_answer() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let user = User::with_job("stages: {a: {read: 's3://data/in'}}");
    user.configure(&user.place.secret_variables(&[
        ("AWS_ENDPOINT_URL", &format!("http://{}", silent.local_addr().unwrap())),
        ("AWS_ACCESS_KEY_ID", "none"),
        ("AWS_SECRET_ACCESS_KEY", "none"),
    ]));
    user.launcher("run -Djob.timeout=1s job.yaml").exits(1).says("`job.timeout` of 1 s");

    user.launcher("run -d --id j job.yaml").exits(0);
    user.await_status("j", |status| status["reason"] == "listing the job's input");
    user.launcher("cancel j").exits(0);
    let log = std::fs::read_to_string(user.place.folder("j").join("jobmanager.log")).unwrap();
    assert!(log.contains("the job has ended"), "the JobManager did not hear of it: {log}");
}

#[test]
fn a_background_process_that_never_ends_fails_the_job_or_is_killed() {
    let user = User::with_job("stages: {a: {run: 'sleep 600 &'}}");
    user.configure("task.background.timeout: 1500 ms\n");
    user.launcher("run --id j job.yaml")
        .exits(1)
        .says("holds its stdout open, past `task.background.timeout`");
    user.await_log("j", "waiting for a background process");

    user.write("job.yaml", "stages: {a: {run: 'sleep 600 >/dev/null &', write: out}}");
    user.launcher("run job.yaml").exits(1).says("(`sleep`) that may still write to $LAUNCHER_OUTPUT");

    user.write("job.yaml", "stages: {a: {run: 'sleep 600 >/dev/null & echo done'}}");
    user.launcher("run job.yaml").exits(0).prints("done\n");
}

#[test]
fn a_job_inherits_no_open_file_and_no_ignored_signal() {
    let user = User::with_job(
        "params: {go: null}\nstages: {a: {retries: 0, run: 'until [ -e $go ]; do sleep 0.05; done; grep SigIgn /proc/self/status'}}",
    );
    let caller =
        "exec 7>lock; flock 7; trap '' HUP INT CHLD USR1; exec $launcher run -d --id j job.yaml --go $PWD/go";
    user.script(&[], caller).exits(0);
    File::open(user.path("lock")).unwrap().try_lock().unwrap();
    user.write("go", "");
    let ignored = user.launcher("logs j --printed --follow").exits(0).stdout();
    // The C library keeps two signals above these for itself.
    let mask = u64::from_str_radix(ignored.trim_start_matches("SigIgn:").trim(), 16).unwrap();
    assert_eq!(mask & 0x7fff_ffff, 0, "{ignored}");
}

#[test]
fn a_followed_log_ends_when_its_reader_leaves() {
    let user = User::with_job("stages: {a: {run: 'while sleep 0.1; do echo tick >&2; done'}}");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.script(&[], "$launcher logs j --follow | head -1").exits(0).prints("[a 0] tick\n");
    user.launcher("cancel j").exits(0);
}

#[test]
fn a_client_can_be_stopped_while_its_reader_stands_still() {
    let user = User::with_job("stages: {a: {run: seq 1000000}}");
    let script = "mkfifo pipe; $launcher run job.yaml >pipe & exec <pipe; read -r first; kill $!; wait $!";
    user.script(&[], script).exits(130);
}

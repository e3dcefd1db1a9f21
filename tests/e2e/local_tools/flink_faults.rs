//! How Flink jobs fail, which is the same on every target.

use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::flink::job_id;
use crate::support::{User, curl, eventually};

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
    let gate = format!("-Dcontainerized.master.env.GATE={}", user.path("open").display());
    let id = job_id(&user.launcher(&format!("run -d {gate} job.jar")).exits(0).stdout());
    user.await_log(&id, "Starting standalonejob");
    let job_manager = user.place.processes(&id, "local-jobmanager")[0];
    kill_process(job_manager, Signal::STOP).unwrap();
    user.write("open", "");
    eventually("Flink's JobManager to end", || {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
        (!String::from_utf8_lossy(&listing).contains(&format!("--job-id {id}"))).then_some(())
    });
    kill_process(job_manager, Signal::KILL).unwrap();
    user.launcher(&format!("status {id} --follow")).exits(1).says("no input in []");
}

#[test]
fn flink_s_calculator_sizes_the_containers_and_refuses_too_little() {
    let (user, _) = User::with_flink();
    user.write("../conf/config.yaml", "");
    user.write(
        "site/flink-conf.yaml",
        "taskmanager.memory.flink.size: 2g\njobmanager.memory.heap.size: 1g\n",
    );
    let dry_run = |options: &str| {
        let mut command = user.command(&format!("run -t yarn-per-job --dry-run -o json {options} job.jar"));
        command.env("FLINK_CONF_DIR", user.path("site"));
        crate::support::Running::new(command).wait()
    };
    let items = dry_run("").exits(0).json()["items"].take();
    assert_eq!([&items[2]["memoryMiB"], &items[3]["memoryMiB"]], [2560, 1600]);
    dry_run("-ytm 1g").exits(2).says("Flink refuses the memory of its TaskManager");
    user.launcher("run -yjm 300m job.jar").exits(2).says("-yjm: Flink refuses the memory of its JobManager");
}

#[test]
fn a_jvm_that_cannot_start_gives_the_reason() {
    let (user, _) = User::with_flink();
    let run = user.launcher("run -o json -Denv.java.opts.taskmanager=-Xss1 -c Tally job.jar 1").exits(1);
    let reason = run.json()["reason"].take();
    assert!(
        reason.as_str().unwrap().contains("the last exited with code 1 after The Java thread stack size"),
        "{reason}"
    );
}

#[test]
fn flink_s_ports_take_no_connection_from_outside_the_job() {
    let (user, _) = User::with_flink();
    let id = job_id(&user.launcher("run -d -c Tally job.jar 1").exits(0).stdout());
    user.await_tallies(&id, 1);
    let mut ports = 0;
    for line in user.launcher(&format!("logs {id}")).stdout().lines() {
        let marks = [
            "Rest endpoint listening at",
            "Started BLOB server at",
            "Actor system started at",
            "Listening on SocketAddress",
        ];
        let Some((_, place)) = marks.iter().find_map(|mark| line.split_once(mark)) else { continue };
        let port: String =
            place.split_whitespace().next().unwrap().rsplit(':').next().unwrap().replace('.', "");
        let url = format!("https://127.0.0.1:{port}/jobs");
        // The server asks for a certificate, and hangs up when none comes.
        curl(&["--verbose", "--insecure", &url]).says("Request CERT").exits(35);
        ports += 1;
    }
    assert_eq!(ports, 7);
    user.launcher(&format!("cancel {id}")).exits(0);
}

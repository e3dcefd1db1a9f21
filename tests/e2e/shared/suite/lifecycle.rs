//! Submitting, following, joining and ending jobs.

use rustix::process::Signal;
use serde_json::json;

use crate::support::stranger::{Port, assert_only_members_are_served};
use crate::support::{User, assert_includes, eventually};

const ENDLESS: &str = "stages: {a: {run: 'echo begun on $LAUNCHER_TASK_MANAGER >&2; sleep 600'}}";

#[test]
fn a_detached_job_is_followed_to_its_end_and_outlasts_its_cluster() {
    let user = User::with_job("name: Two Steps\nstages: {a: {run: sleep 1; echo hi}, b: {from: {a: hash}}}");
    let submitted = user.launcher("run -d job.yaml").exits(0).stdout();
    let id = submitted.strip_prefix("Job has been submitted with JobID ").unwrap().trim_end();
    assert!(id.starts_with("two-steps-"), "{id}");

    let followed = user.launcher(&format!("status {id} --follow")).exits(0).stdout();
    let stages: Vec<_> =
        followed.lines().filter_map(|line| line.split_once(" stage ")).map(|(_, rest)| rest).collect();
    assert_eq!(stages, ["a WAITING", "b WAITING", "a RUNNING", "a FINISHED", "b RUNNING", "b FINISHED"]);

    user.place.await_released(id);
    let status = user.status(id);
    assert_eq!(
        [&status["name"], &status["state"], &status["reason"]],
        [&json!("Two Steps"), &json!("FINISHED"), &json!(null)]
    );
    let tasks = json!({"total": 1, "running": 0, "finished": 1, "failed": 0, "skipped": 0});
    let stage = json!({"id": 1, "name": "b", "kind": "Result", "parents": [0], "state": "FINISHED", "attempt": 0, "tasks": tasks});
    assert_includes(&status["stages"], &json!([{"kind": "ShuffleMap"}, stage]));
    user.launcher(&format!("logs {id}")).exits(0).prints("hi\n");
    assert_includes(&user.launcher("list -o json").exits(0).json(), &json!([status]));
}

#[test]
fn with_json_stdout_is_one_status_document() {
    let user = User::with_job("stages: {a: {run: echo hi}}");
    assert_eq!(user.launcher("run -o json job.yaml").exits(0).json()["state"], "FINISHED");
    assert_eq!(user.launcher("run -d -o json --id j job.yaml").exits(0).json()["id"], "j");
    assert_eq!(user.launcher("status j --follow -o json").exits(0).json()["state"], "FINISHED");
}

#[test]
fn logs_follow_a_job_and_filter_by_task() {
    let user = User::with_job("stages: {a: {parallelism: 2, run: 'echo one >&2; sleep 1; echo two >&2'}}");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.launcher("logs j --follow --task 1").exits(0).prints("[a 1] one\n[a 1] two\n");
    user.launcher("logs j --stage b").exits(2).says("no stage `b`");
}

#[test]
fn cancel_ends_a_running_job_and_one_that_has_just_been_submitted() {
    let user = User::with_job(ENDLESS);
    let run = user.start("run --id running job.yaml");
    user.await_log("running", "begun");
    user.launcher("run -d --id fresh job.yaml").exits(0);
    for id in ["fresh", "running"] {
        user.launcher(&format!("cancel {id}")).exits(0);
        user.place.await_released(id);
        let status = user.status(id);
        assert_eq!([&status["state"], &status["stages"][0]["state"]], ["CANCELED", "CANCELED"]);
    }
    run.wait().exits(1).says("was cancelled");
    user.launcher("cancel running").exits(0);
    user.launcher("cancel other").exits(3).says("there is no job `other`");
}

#[test]
fn an_interrupt_cancels_a_job_that_is_tied_to_its_client() {
    let user = User::with_job(ENDLESS);
    user.write("writes.yaml", "stages: {a: {run: 'echo begun >&2; sleep 600', write: out}}");
    for (id, rest, signal) in
        [("flag", "-sae job.yaml", Signal::INT), ("output", "writes.yaml", Signal::TERM)]
    {
        let run = user.start(&format!("run --id {id} {rest}"));
        user.await_log(id, "begun");
        run.signal(signal);
        run.wait().exits(130);
        assert_eq!(user.status(id)["state"], "CANCELED");
        user.place.await_released(id);
    }
    assert_eq!(user.names_in(""), ["job.yaml", "writes.yaml"]);
}

#[test]
fn an_id_names_one_run_of_one_job_until_it_is_rerun() {
    let user =
        User::with_job("params: {p: a}\nstages: {a: {run: 'sleep 1; head -c 9 /dev/urandom | od -An -tx1'}}");
    let clients = [(); 3].map(|()| user.start("run --id j job.yaml"));
    let [first, second, third] = clients.map(|client| client.wait().exits(0).stdout());
    assert!(first.len() > 9 && first == second && first == third, "{first}{second}{third}");
    user.launcher("run --id j job.yaml").exits(0).prints(&first).says("--rerun");
    user.launcher("run --id j job.yaml --p b").exits(2).says("belongs to a different job");
    assert_ne!(user.launcher("run --id j --rerun job.yaml").exits(0).stdout(), first);
    assert_eq!(user.events("j", "jobmanager").len(), 1);
}

#[test]
fn a_second_client_collects_the_output_when_the_first_was_killed() {
    let user =
        User::with_job("stages: {a: {run: 'echo begun >&2; sleep 2; echo $LAUNCHER_ATTEMPT', write: out}}");
    let first = user.start("run --id j job.yaml");
    user.await_log("j", "begun");
    first.signal(Signal::KILL);
    user.launcher("run --id j job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"0\n");
}

#[test]
fn reruns_that_arrive_together_leave_exactly_one_job() {
    let user =
        User::with_job("stages: {a: {run: 'sleep 3; head -c 9 /dev/urandom | od -An -tx1', write: out}}");
    user.configure("output.overwrite: true\ntaskmanager.count: 1\n");
    user.launcher("run --id j job.yaml").exits(0);
    for _ in 0..2 {
        let before = user.parts("out");
        let clients = [(); 4].map(|()| user.start("run --id j --rerun job.yaml"));
        clients.into_iter().for_each(|client| _ = client.wait().exits(0));
        assert_ne!(user.parts("out"), before);
        let task_managers = user.events("j", "taskmanager");
        assert!(task_managers.iter().all(|event| event["state"] != "LOST"), "{task_managers:?}");
        assert_eq!(
            (user.events("j", "jobmanager").len(), user.names_in("")),
            (1, vec!["job.yaml".into(), "out".into()])
        );
    }
    user.place.await_released("j");
}

#[test]
fn an_id_is_free_again_after_the_retention() {
    let user = User::with_job("params: {p: a}\nstages: {a: {run: echo $p}}");
    user.launcher("run --id j -Djob.retention=3s job.yaml").exits(0);
    eventually("the record to expire", || (user.launcher("status j").code == Some(3)).then_some(()));
    user.launcher("run --id j job.yaml --p b").exits(0).prints("b\n");
}

#[test]
fn a_dry_run_creates_nothing() {
    let user = User::with_job(ENDLESS);
    let objects = user.launcher("run --dry-run --id j -p 2 job.yaml").exits(0).stdout();
    assert!(objects.contains("name: j-tm-1-2"), "{objects}");
    user.launcher("status j").exits(3);
}

#[test]
fn every_port_refuses_a_peer_without_the_job_s_credentials() {
    let user = User::with_job(ENDLESS);
    user.launcher("run -d --id j job.yaml").exits(0);
    let task_manager = user.await_log("j", "begun on");
    let credentials = user.place.credentials("j");
    assert_only_members_are_served(
        Port::TaskManager,
        || user.place.task_manager_address("j", &task_manager),
        &credentials,
    );
    assert_only_members_are_served(Port::JobManager, || user.place.job_manager_address("j"), &credentials);
    user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 1);
}

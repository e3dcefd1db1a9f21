//! The flags and commands that a user of kubectl reaches for.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::User;

const COUNTS: &str = "
name: counts
params: {last: '3'}
stages: {a: {run: 'seq $last >&2; seq $last', write: out}}";

#[test]
fn a_status_has_parameters_outputs_times_and_counts_as_json_and_as_yaml() {
    let user = User::with_job(COUNTS);
    user.launcher("run --id j job.yaml --last 4").exits(0);
    let status = user.status("j");
    assert_eq!(status["params"], json!({"last": "4"}));
    assert!(status["outputs"].to_string().contains("out"), "{status:#}");
    let stage = &status["stages"][0];
    assert!(stage["startedAt"].is_string() && stage["endedAt"].is_string() && stage["durationMs"].is_u64());
    assert_eq!(stage["usage"]["recordsOut"], 4);
    user.launcher("status j -o yaml").exits(0).shows("\nstate: FINISHED\n");
    user.launcher("list").exits(0).shows("PLACE").shows("counts");
}

#[test]
fn logs_have_a_tail_and_times_and_a_deleted_job_has_neither() {
    let user = User::with_job(COUNTS);
    user.launcher("run --id j job.yaml").exits(0);
    user.launcher("logs j --tail 2").exits(0).prints("[a 0] 2\n[a 0] 3\n");
    let stamped = user.launcher("logs j --tail 1 --timestamps").exits(0).stdout();
    let (time, line) = stamped.split_once(' ').unwrap();
    assert!(time.parse::<jiff::Timestamp>().is_ok() && line == "[a 0] 3\n", "{stamped}");

    user.launcher("delete j").exits(0);
    user.launcher("status j").exits(3);
    assert_eq!(user.parts("out"), b"1\n2\n3\n");
}

#[test]
fn an_interrupted_run_still_prints_its_json() {
    let user = User::with_job("stages: {a: {run: 'echo begun >&2; sleep 600'}}");
    let run = user.start("run --id j -o json job.yaml");
    user.await_log("j", "begun");
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(130).json()["state"], "CANCELED");
}

#[test]
fn a_job_s_help_lists_its_parameters_and_version_names_the_release() {
    let user = User::with_job(COUNTS);
    user.launcher("run job.yaml --help").exits(0).shows("--last");
    user.launcher("version").exits(0).shows(env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_namespace_or_the_short_name_chooses_kubernetes() {
    let user = User::with_job("stages: {a: {run: echo a}}");
    for (flags, namespace) in [("--namespace team-a", json!("team-a")), ("-t k8s", Value::Null)] {
        let objects = user.launcher(&format!("run {flags} --dry-run -o json job.yaml")).exits(0).json();
        let job = objects["items"].as_array().unwrap().iter().find(|object| object["kind"] == "Job").unwrap();
        assert_eq!(job["metadata"]["namespace"], namespace);
    }
}

#[test]
fn info_names_all_the_faults_of_a_resource_at_once() {
    let user = User::new();
    user.write(
        "resource.yaml",
        "
apiVersion: launcher.dev/v1alpha1
kind: LauncherJob
metadata: {name: report}
spec:
  podTemplate: {spec: {hostPID: true}}
  job:
    config: {taskmanager.count: 9}
    stages: {a: {env: {KEY: {secret: admin, key: k}}, resources: {memory: 8g}, run: echo a}}",
    );
    user.write("strict.yaml", "limits: {taskManagers: 4, pod: {memory: 4Gi}}");
    let refused = user.launcher("info --grants strict.yaml resource.yaml").exits(2);
    refused.says("spec.hostPID").says("the Secret `admin`").says("limits.taskManagers").says("limits.pod");
    user.write("wide.yaml", "{secrets: [admin], podFields: [spec.hostPID]}");
    user.launcher("info --grants wide.yaml resource.yaml").exits(0);
}

#[test]
fn a_script_that_an_interpreter_cannot_find_is_to_be_listed_under_files() {
    let user = User::with_job("stages: {a: {retries: 0, run: seq 3 | bash count.sh}}");
    user.write("count.sh", "wc -l\n");
    user.launcher("run job.yaml")
        .exits(1)
        .says("`count.sh` is not in the working directory; list it under `files`");
}

//! Whole commands, and the objects that they would create, compared with the files in `snapshots/`.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test --test local snapshots::` writes them anew.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::User;

/// What differs from one run to the next, and what stands in its place.
const VOLATILE: [(&str, &str); 13] = [
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+Z)?", "[time]"),
    (r"\b[0-9a-f]{32}\b", "[digest]"),
    (r"\b[b-df-hj-km-np-tv-xz2-9]{10}\b", "[run]"),
    (r"\b(in|after) [\d.]+ (ms|s)\b", "$1 [duration]"),
    // Processor time and memory end a row of the summary.
    (r"(?m)  ([\d.]+ (ms|s)|-) +([\d.]+ [KM]iB|-)$", "  [usage]"),
    (r"CPU +", "CPU  "),
    (r#""durationMs": \d+"#, r#""durationMs": "[duration]""#),
    // A brief task may end before either is measured.
    (r#",\s+"(cpuMicros|peakMemory)": \d+"#, ""),
    // A column's width follows its longest value.
    (r"  [\d.]+ (ms|s)( {2,}|\b)", "  [duration]  "),
    (r"TIME +", "TIME  "),
    (r" +\n", "\n"),
    // Whether a client sees a short wait is a matter of timing.
    (r"(?m)^(waiting for|note: stage \S+ took) .*\n", ""),
    (r#""port": "\d+""#, r#""port": "[port]""#),
];

const TWO_STAGES: &str = "
name: count
stages:
  words: {read: words.txt, run: tr ' ' '\\n'}
  count: {from: {words: hash}, sorted: true, run: uniq -c}
";

fn assert_snapshot(user: &User, name: &str, text: &str) {
    let home = user.path("").parent().unwrap().to_str().unwrap().to_owned();
    let mut settings = insta::Settings::clone_current();
    for (pattern, replacement) in VOLATILE {
        settings.add_filter(pattern, replacement);
    }
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text.replace(&home, "[home]")));
}

/// Runs the commands in turn, and compares their exit codes and all that they print.
fn assert_session(user: &User, name: &str, lines: &[&str]) {
    let mut transcript = String::new();
    for line in lines {
        let ended = user.launcher(line);
        let code = ended.code.unwrap();
        transcript += &format!(
            "$ launcher {line}\n--- stdout\n{}--- stderr\n{}--- exit {code}\n\n",
            ended.stdout(),
            ended.stderr
        );
    }
    assert_snapshot(user, name, &transcript);
}

fn user_with(job: &str) -> User {
    let user = User::with_job(job);
    user.write("words.txt", "to be or not to be\n");
    user
}

/// Compares the objects of a dry run. The job's Secret holds the TaskManagers' pods, which are shown in its place.
fn assert_kubernetes_objects(user: &User, name: &str, options: &str) {
    let line = format!(
        "run --dry-run -o json --id j -t k8s-per-job -Dkubernetes.launcher.image.ref=launcher:1 {options}"
    );
    let mut list = user.launcher(&line).exits(0).json();
    for object in list["items"].as_array_mut().unwrap() {
        let kind = object["kind"].clone();
        let Some(files) = object.get_mut("data").and_then(Value::as_object_mut) else { continue };
        for (file, content) in files {
            *content = match file.as_str() {
                "taskmanagers.json" if kind == "Secret" => {
                    serde_json::from_slice(&BASE64_STANDARD.decode(content.as_str().unwrap()).unwrap())
                        .unwrap()
                }
                _ => "[content]".into(),
            };
        }
    }
    assert_snapshot(user, name, &serde_yaml::to_string(&list["items"]).unwrap());
}

#[test]
fn a_job_that_finishes() {
    let lines = [
        "info job.yaml",
        "info -o json job.yaml",
        "run --id j job.yaml",
        "status j",
        "status j -o json",
        "logs j",
        "list",
        "cancel j",
    ];
    assert_session(&user_with(TWO_STAGES), "finishes", &lines);
}

#[test]
fn a_job_that_fails() {
    let user = user_with(
        "stages: {check: {each: [a.csv], run: 'echo half; echo no such column >&2; exit 7', retries: 1}}",
    );
    assert_session(&user, "fails", &["run --id j job.yaml", "status j", "logs j", "logs j --printed"]);
}

#[test]
fn mistakes() {
    let user = user_with(TWO_STAGES);
    user.write("typo.yaml", TWO_STAGES.replace("{words: hash}", "{wrods: hash}"));
    let lines = [
        "run typo.yaml",
        "run -t kube job.yaml",
        "run -t yarn-session job.yaml",
        "run --dry-run --id j -Dparalelism.default=2 -yqu night job.yaml",
        "run -Dheartbeat.timeout=soon job.yaml",
        "run --resume j job.yaml",
        "status missing",
        "savepoint missing",
    ];
    assert_session(&user, "mistakes", &lines);
}

#[test]
fn help() {
    assert_session(&User::new(), "help", &["--help", "run --help"]);
}

#[test]
fn kubernetes_objects_by_default() {
    assert_kubernetes_objects(&user_with(TWO_STAGES), "kubernetes-default", "job.yaml");
}

#[test]
fn kubernetes_objects_with_a_template_secrets_and_a_second_pool() {
    let user = user_with(
        "
stages:
  prepare: {run: 'true', env: {TOKEN: {secret: api, key: token}}}
  train: {after: prepare, run: 'true', image: 'torch:2', resources: {cpu: 4, memory: 8 GiB, gpu: 1}, write: /data/model}
",
    );
    user.write("pod.yaml", "spec: {containers: [{name: launcher, envFrom: [{secretRef: {name: shared}}]}], priorityClassName: batch}");
    user.configure(
        "kubernetes.volume-claims: data:/data
kubernetes.namespace: team
kubernetes.taskmanager.node-selector: pool:batch
kubernetes.taskmanager.tolerations: key:spot,operator:Exists
kubernetes.env.secretKeyRef: env:AWS_SECRET_ACCESS_KEY,secret:aws,key:secret
taskmanager.disk.size: 10 GiB
metrics.port: 0
log.format: json
",
    );
    assert_kubernetes_objects(
        &user,
        "kubernetes-customized",
        "-Dkubernetes.pod-template-file.default=pod.yaml job.yaml",
    );
}

#[test]
fn kubernetes_objects_of_a_flink_job() {
    let options =
        "-Dkubernetes.container.image.ref=flink:2.3 -Djobmanager.memory.process.size=2g local:///opt/job.jar";
    assert_kubernetes_objects(&User::new(), "kubernetes-flink", options);
}

#[test]
fn a_yarn_application() {
    assert_session(
        &user_with(TWO_STAGES),
        "yarn",
        &["run --dry-run --id j -t yarn-per-job -yqu night -ys 2 -p 4 job.yaml"],
    );
}
